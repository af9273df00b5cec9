"""A comparison as tables to read, and as JSON and Markdown."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import counted
from dalt_eval.scores.breakdown import ESTIMATES, Breakdown, parse_levels
from dalt_eval.scores.comparable import printable
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.stats.intervals import with_interval

if TYPE_CHECKING:
    from dalt_eval.report.comparison import Comparison

JSON_VERSION = 1
DEFAULT_LEVELS = ("test_type", "feature", "gender")
SYSTEMS_A_TABLE = 2  # beside the baseline, so that a table fits a terminal
METRIC_NAMES = {
    Metric.HARD_VOTING: "hard voting",
    Metric.SOFT_VOTING: "soft voting",
    Metric.LOG_LIKELIHOOD_RATIO: "log-likelihood ratio",
}

type Levels = str | Sequence[str] | None


def is_significant(row: Any) -> bool:
    """Whether the interval of a row's difference excludes 0."""
    return bool(row.low > 0 or row.high < 0)


def n_trials(found: Breakdown) -> str:
    """Systems with voices of their own may have different numbers."""
    fewest, most = found.overall["n_trials"].agg(["min", "max"])
    return f"{fewest:,} to " * int(fewest < most) + counted(most, "trial")


def describe(found: Breakdown) -> str:
    return (
        f"Intelligibility by {METRIC_NAMES[found.metric]} of "
        f"{counted(len(found.results[0].run.plan.models), 'ASR model')} on "
        f"{n_trials(found)}{' (approximate)' * found.is_approximate}"
    )


def explain(found: Breakdown) -> list[str]:
    """The sentences that a reader of the tables needs."""
    is_ratio = found.metric == Metric.LOG_LIKELIHOOD_RATIO
    sentences = [
        "0 is chance; the unit is nats." if is_ratio else "0 is chance; 0.80 is 90% correct.",
        "Brackets: 95% bootstrap intervals over word pairs, for these talkers; "
        f"none under {MIN_PAIRS} pairs.",
    ]
    if len(found.names) > 1:
        sentences.append(
            f"Differences are paired, from {found.names[0]}; * marks a significant one, whose "
            "interval excludes 0, uncorrected for multiple comparisons."
        )
    return sentences


def chosen_levels(found: Breakdown, by: Levels, default: Sequence[str]) -> list[str]:
    if by is None:
        return [level for level in default if level in found.divided_levels]
    return [level for level in parse_levels(by) if level != "all" and len(found.rows(level))]


def by_group(found: Breakdown, level: str) -> Iterator[tuple[Any, list[Any]]]:
    """Each group's row of `Breakdown.groups`, then each system's row, or None if it has none."""
    rows = {(row.group, row.system): row for row in found.rows(level).itertuples()}
    for head in found.groups(level).itertuples():
        yield head, [rows.get((head.group, name)) for name in found.names]


def own_columns(found: Breakdown) -> dict[str, list[str]]:
    """The joined columns as text. Numbers get the decimals that four digits need."""
    texts = {}
    for name, column in found.overall[list(found.joined)].items():
        if pd.api.types.is_numeric_dtype(column):
            short = [np.format_float_positional(v, 4, fractional=False) for v in column.dropna()]
            digits = max((len(text.partition(".")[2]) for text in short), default=0)
            column = column.map(f"{{:.{digits}f}}".format, na_action="ignore")
        texts[str(name)] = list(column.astype(object).fillna(""))
    return texts


def overall_table(found: Breakdown) -> pd.DataFrame:
    rows = list(found.overall.itertuples())
    table = pd.DataFrame({"system": found.names})
    table["score"] = [with_interval(row.score, row.score_low, row.score_high) for row in rows]
    if len(rows) > 1:
        table["difference"] = ["", *map(_difference, rows[1:])]
    if any(result.mapping for result in found.results):
        table["human estimate"] = [
            with_interval(value, low, high) + (f" ({note})" if note else "")
            for value, low, high, note in found.overall[ESTIMATES].to_numpy()
        ]
    return pd.concat([table, pd.DataFrame(own_columns(found))], axis=1)


def readable_tables(found: Breakdown, by: Levels = None) -> list[pd.DataFrame]:
    """Tables of text: the overall one, then the groups."""
    levels = chosen_levels(found, by, DEFAULT_LEVELS)
    groups = [row for level in levels if level != "confusions" for row in by_group(found, level)]
    confusions = [_confusion_table(found)] if "confusions" in levels else []
    return [overall_table(found), *(_group_tables(found, groups) if groups else ()), *confusions]


def to_json(comparison: "Comparison") -> str:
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


def to_markdown(comparison: "Comparison", by: Levels = None) -> str:
    blocks = [_markdown_text(describe(comparison) + ".")]
    for table in readable_tables(comparison, by):
        rows = [list(map(_markdown_text, row)) for row in [table.columns, *table.to_numpy()]]
        rows.insert(1, ["---", *["--:"] * (table.shape[1] - 1)])
        blocks.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    blocks.append(_markdown_text(" ".join([*explain(comparison), *comparison.warnings])))
    blocks.append("\n".join(f"Note: {_markdown_text(note)}  " for note in comparison.notes))
    blocks.append("\n".join(f"    {printable(line)}" for line in comparison.signatures))
    return "\n\n".join(blocks) + "\n"


def _difference(row: Any) -> str:
    return with_interval(row.difference, row.low, row.high, sign="+") + "*" * is_significant(row)


def _label(head: Any) -> str:
    needs_example = head.level in ("consonants", "confusions") and head.example != head.label
    return printable(head.label + f" ({head.example})" * needs_example)


def _group_tables(found: Breakdown, groups: list[tuple[Any, list[Any]]]) -> Iterator[pd.DataFrame]:
    def cells(row: Any, is_first: bool) -> list[str]:
        if len(found.names) == 1:
            return [with_interval(row.score, row.score_low, row.score_high)]
        return ([f"{row.score:z.3f}", _difference(row)] if row else ["", ""])[: 2 - is_first]

    others = range(1, len(found.names))
    for batch in list(itertools.batched(others, SYSTEMS_A_TABLE)) or [()]:
        headings = ["group", "pairs", found.names[0]]
        headings += [heading for i in batch for heading in (found.names[i], "difference")]
        body = [
            [
                _label(head),
                str(head.n_pairs),
                *(c for i in (0, *batch) for c in cells(rows[i], not i)),
            ]
            for head, rows in groups
        ]
        yield pd.DataFrame(body, columns=headings)


def _confusion_table(found: Breakdown) -> pd.DataFrame:
    def share(row: Any) -> str:
        parts = []
        if row and pd.notna(row.share_wrong):
            parts.append(f"{row.share_wrong:.0%}")
        if row and row.n_unanswered:
            parts.append(f"{row.n_unanswered:,} unanswered")
        return ", ".join(parts)

    body = [
        [_label(head), str(head.n_trials), *map(share, rows)]
        for head, rows in by_group(found, "confusions")
    ]
    return pd.DataFrame(body, columns=["wrong answers: spoken → heard", "trials", *found.names])


def _markdown_text(text: str) -> str:
    """A number with its interval is left alone, so that the source reads well."""
    if re.fullmatch(r"[-+\d.]+ \[[-+\d., ]+\]\*?", text):
        return text
    return re.sub(r"[\\`*_\[\]<>|&~$@]", r"\\\g<0>", printable(text))
