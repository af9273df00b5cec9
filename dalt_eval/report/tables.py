"""A comparison as tables to read, and as JSON, Markdown and LaTeX."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import DaltError, counted
from dalt_eval.report.comparison import LEVELS, Comparison
from dalt_eval.scores.comparable import printable
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.stats.intervals import with_interval, with_intervals

JSON_VERSION = 1
DEFAULT_LEVELS = ("test_type", "feature", "gender")
SYSTEMS_A_TABLE = 2  # beside the baseline, so that a table fits a page
METRIC_NAMES = {
    Metric.HARD_VOTING: "hard voting",
    Metric.SOFT_VOTING: "soft voting",
    Metric.LOG_LIKELIHOOD_RATIO: "log-likelihood ratio",
}
LATEX_ESCAPES = (
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[*-',"}  # else an argument of \\, or half a ligature
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {'"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
)


def is_clear(row: Any) -> bool:
    """Whether the interval of a row's difference excludes 0."""
    return bool(row.low > 0 or row.high < 0)


def describe(comparison: Comparison) -> str:
    first = comparison.results[0]
    return (
        f"Intelligibility by {METRIC_NAMES[comparison.metric]} of "
        f"{counted(len(first.run.plan.models), 'ASR model')} on "
        f"{counted(len(comparison.trials), 'trial')}{' (approximate)' * comparison.is_approximate}"
    )


def explain(comparison: Comparison) -> list[str]:
    """The sentences that a reader of the tables needs."""
    is_ratio = comparison.metric == Metric.LOG_LIKELIHOOD_RATIO
    sentences = [
        "0 is chance; the unit is nats." if is_ratio else "0 is chance; 0.80 is 90% correct.",
        "Brackets: 95% bootstrap intervals over word pairs, for these talkers; "
        f"none under {MIN_PAIRS} pairs.",
    ]
    if len(comparison.names) > 1:
        sentences.append(
            f"Differences are paired, from {comparison.names[0]}; * marks an interval that "
            "excludes 0, uncorrected for multiple comparisons."
        )
    return [*sentences, *comparison.warnings]


def readable_tables(
    comparison: Comparison, by: Sequence[str] = DEFAULT_LEVELS
) -> list[pd.DataFrame]:
    """Tables of text: the overall one, then the groups. Only labels hold users' words."""
    levels = [level.lower().replace("-", "_") for level in by]
    if unknown := [level for level in levels if level not in LEVELS]:
        raise DaltError(f"Cannot group by {unknown[0]!r}. Choose from {', '.join(LEVELS)}.")
    return [_overall_table(comparison), *_group_tables(comparison, set(levels) - {"all"})]


def to_json(comparison: Comparison) -> str:
    rows = comparison.table.drop(columns=["baseline", "metric", "signature"])
    document = {
        "version": JSON_VERSION,
        "baseline": comparison.names[0],
        "metric": comparison.metric,
        "approximate": comparison.is_approximate,
        "warnings": comparison.warnings,
        "systems": [
            {"system": r.name, "score": r.score, "signature": r.signature, "notes": r.notes}
            for r in comparison.results
        ],
        "rows": rows.astype(object).where(rows.notna(), None).to_dict("records"),
    }
    return json.dumps(document, indent=2, allow_nan=False)


def to_markdown(comparison: Comparison, by: Sequence[str] = DEFAULT_LEVELS) -> str:
    blocks = [_markdown_text(describe(comparison) + ".")]
    for table in readable_tables(comparison, by):
        rows = [list(map(_markdown_text, table.columns)), ["---", *["--:"] * (table.shape[1] - 1)]]
        rows += [[_markdown_text(label), *numbers] for label, *numbers in table.to_numpy()]
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks.append(_markdown_text(" ".join(explain(comparison))))
    blocks.append("\n".join(f"Note: {_markdown_text(note)}  " for note in comparison.notes))
    blocks.append("\n".join(f"    {printable(line)}" for line in comparison.signatures))
    return "\n\n".join(blocks) + "\n"


def to_latex(comparison: Comparison, by: Sequence[str] = DEFAULT_LEVELS) -> str:
    """Floats for the booktabs package. The notes and the signature are comments."""
    caption = _latex_text(" ".join([describe(comparison) + ".", *explain(comparison)]))
    comments = [r"Needs \usepackage{booktabs}.", *comparison.notes, *comparison.signatures]
    lines = [f"% {printable(comment).replace('^^', '^ ^')}" for comment in comments]
    for number, table in enumerate(readable_tables(comparison, by), start=1):
        heading = caption if number == 1 else f"By group: {caption}"
        lines += ["", r"\begin{table*}", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
        lines += [rf"\caption{{{heading}}}\label{{tab:dalt-{number}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (table.shape[1] - 1)}}}"]
        lines += [r"\toprule", " & ".join(map(_latex_text, table.columns)) + r" \\", r"\midrule"]
        for label, *numbers in table.to_numpy():
            cells = [_latex_text(label), *map(_latex_number, numbers)]
            lines.append(" & ".join(cells) + r" \\")
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def _difference(row: Any) -> str:
    return with_interval(row.difference, row.low, row.high, sign="+") + "*" * is_clear(row)


def _overall_table(comparison: Comparison) -> pd.DataFrame:
    rows = list(comparison.overall.itertuples())
    table = pd.DataFrame({"system": comparison.names})
    table["score"] = [with_interval(row.score, row.score_low, row.score_high) for row in rows]
    if len(rows) > 1:
        table["difference"] = ["", *map(_difference, rows[1:])]
    if any(result.mapping for result in comparison.results):
        table["human estimate"] = [
            with_interval(row.estimated_human_intelligibility, row.estimate_low, row.estimate_high)
            + (f" ({row.estimate_note})" if row.estimate_note else "")
            for row in rows
        ]
    return table


def _group_tables(comparison: Comparison, levels: set[str]) -> Iterator[pd.DataFrame]:
    chosen = comparison.table[comparison.table["level"].isin(levels)]
    if chosen.empty:
        return
    (name, first), *others = chosen.groupby("system", sort=False)
    for batch in list(itertools.batched(others, SYSTEMS_A_TABLE)) or [()]:
        columns = [("group", first["group"].map(printable)), ("pairs", first["n_pairs"].map(str))]
        if not others:
            columns.append((name, with_intervals(first[["score", "score_low", "score_high"]])))
        else:
            columns.append((name, first["score"].map("{:z.3f}".format)))
        for other, rows in batch:
            columns.append((other, rows["score"].map("{:z.3f}".format)))
            columns.append(("difference", map(_difference, rows.itertuples())))
        headings, cells = zip(*columns, strict=True)
        yield pd.DataFrame(zip(*cells, strict=True), columns=list(headings))


def _markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@]", r"\\\g<0>", printable(text))


def _latex_text(text: str) -> str:
    """Marks that are harmless where they stand are left alone, so that the source reads well."""
    special = r"""[&%$#_{}\\~^<>|"`]|^\s*[\[*]|([-',])(?=\1)"""
    return re.sub(special, lambda match: LATEX_ESCAPES[match[0].strip()], printable(text))


def _latex_number(cell: str) -> str:
    return re.sub(r"[-+](?=\d)", r"$\g<0>$", cell).replace("*", r"\rlap{*}")
