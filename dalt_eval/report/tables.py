"""A comparison as tables of text, for a terminal and for Markdown."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from dalt_eval.base.choices import Metric
from dalt_eval.base.errors import counted
from dalt_eval.scores.breakdown import Breakdown, parse_levels
from dalt_eval.scores.groups import ESTIMATE, SCORES
from dalt_eval.scores.loading import printable
from dalt_eval.scores.published_systems import CREDIT
from dalt_eval.scores.series import noise_label
from dalt_eval.stats.bootstrap import MIN_PAIRS
from dalt_eval.stats.intervals import with_interval, with_intervals

DEFAULT_LEVELS = ("test_type", "feature", "gender")
SYSTEMS_A_TABLE = 2  # a table of groups has this many systems beside the baseline
MAX_DIGITS = 6
MARKS = "†‡§¶"  # footnote marks for the notes on human estimates
METRIC_NAMES = {
    Metric.HARD_VOTING: "hard voting",
    Metric.SOFT_VOTING: "soft voting",
    Metric.LOG_LIKELIHOOD_RATIO: "log-likelihood ratio",
}

type Levels = str | Sequence[str] | None


def is_significant(row: Any) -> bool:
    """Whether the interval of a row's difference excludes 0."""
    return bool(row.low > 0 or row.high < 0)


def digits_to_show(row: Any) -> int:
    """Three decimals for a difference, or more if an end of its interval would pass for 0."""
    digits = 3
    for end in (row.low, row.high):
        while end != 0 and round(end, digits) == 0 and digits < MAX_DIGITS:
            digits += 1
    return digits


def n_trials(found: Breakdown) -> str:
    """The number of trials in words. It is a range if the systems have voices of their own."""
    fewest, most = found.overall["n_trials"].agg(["min", "max"])
    trials = counted(most, "trial")
    return f"{fewest:,} to {trials}" if fewest < most else trials


def describe(found: Breakdown) -> str:
    """A title for a comparison's tables."""
    models = counted(len(found.models), "ASR model")
    title = f"Intelligibility by {METRIC_NAMES[found.metric]} of {models} on {n_trials(found)}"
    return f"{title} (approximate)" if found.is_approximate else title


def explain(found: Breakdown) -> list[str]:
    """The sentences that a reader of the tables needs."""
    is_ratio = found.metric == Metric.LOG_LIKELIHOOD_RATIO
    sentences = [
        "0 is chance; the unit is nats." if is_ratio else "0 is chance; 0.80 is 90% correct.",
        f"Brackets hold 95% bootstrap intervals over word pairs (if there are {MIN_PAIRS} or "
        "more), for these talkers.",
    ]
    if found.baselines:
        sentences.append(
            f"Differences are paired, {describe_baselines(found)}; * marks one whose 95% interval "
            "excludes 0, uncorrected for multiple comparisons."
        )
    return sentences


def describe_baselines(found: Breakdown) -> str:
    """What the differences are taken from, such as "from plain at the same SNR"."""
    if len(found.baselines) == 1:
        return f"from {found.baselines[0]}"
    conditions = [found.conditions[name] for name in found.baselines]
    series = {condition.series for condition in conditions}
    subject = series.pop() if len(series) == 1 else ""
    shared = []
    if len({condition.noise for condition in conditions} - {""}) > 1:
        shared.append("noise")
    if len({condition.snr_db for condition in conditions}) > 1:
        shared.append("SNR")
    if len({(condition.noise, condition.snr_db) for condition in conditions}) < len(conditions):
        shared.append(conditions[0].setting)
    return f"from {subject or 'the first system'} at the same {' and '.join(shared)}"


def estimate_marks(found: Breakdown) -> dict[str, str]:
    """A footnote mark for each different note on the systems' human estimates."""
    notes = sorted(set(found.overall["estimate_note"]) - {""})
    return dict(zip(notes, itertools.cycle(MARKS)))


def footnotes(found: Breakdown) -> list[str]:
    return [f"{mark}The score is {note}." for note, mark in estimate_marks(found).items()]


def chosen_levels(found: Breakdown, by: Levels, default: Sequence[str]) -> list[str]:
    """The levels to show: those of `by` that have rows, or else the divided ones of `default`."""
    if by is None:
        return [level for level in default if level in found.divided_levels]
    return [level for level in parse_levels(by) if level != "all" and len(found.rows(level))]


def by_group(found: Breakdown, level: str) -> Iterator[tuple[Any, list[Any]]]:
    """For each group: a row that describes it, and each system's row (None if it has none)."""
    rows = {(row.group, row.system): row for row in found.rows(level).itertuples()}
    for head in found.groups(level).itertuples():
        yield head, [rows.get((head.group, name)) for name in found.names]


def own_columns(found: Breakdown) -> dict[str, list[str]]:
    """The joined columns as text. Numbers get as many decimals as four significant digits need."""
    texts = {}
    for name, column in found.overall[list(found.joined)].items():
        if pd.api.types.is_numeric_dtype(column):
            short = [np.format_float_positional(v, 4, fractional=False) for v in column.dropna()]
            digits = max((len(text.partition(".")[2]) for text in short), default=0)
            column = column.map(f"{{:.{digits}f}}".format, na_action="ignore")
        texts[str(name)] = list(column.astype(object).fillna(""))
    return texts


def overall_table(found: Breakdown) -> pd.DataFrame:
    """A row of text for each system. Systems that are paired stand together, baseline first."""
    overall, conditions = found.overall, found.conditions.values()
    table = pd.DataFrame({"system": found.names})
    noises = {condition.noise for condition in conditions} - {""}
    if len(noises) > 1:
        table["noise"] = [noise_label(condition) for condition in conditions]
    elif noises:
        table["SNR"] = [noise_label(condition, with_kind=False) for condition in conditions]
    table["score"] = with_intervals(overall[SCORES])
    if found.baselines:
        table["difference"] = [_overall_difference(found, row) for row in overall.itertuples()]
    if found.estimate_sources:
        marks = overall["estimate_note"].map(estimate_marks(found) | {"": ""})
        table["human estimate"] = with_intervals(overall[ESTIMATE]) + marks
    table = pd.concat([table, pd.DataFrame(own_columns(found))], axis=1)
    return table.set_axis(found.names).loc[found.names_by_pairing].reset_index(drop=True)


def published_table(found: Breakdown) -> pd.DataFrame:
    """The study's scores for clean speech and B2 to B5 as text; empty if they do not apply."""
    published = found.published
    table = pd.DataFrame({"published system": published["name"]})
    if published["score"].notna().any():
        table["same models"] = published["score"].map("{:.3f}".format)
    return table.assign(listeners=published["listeners"].map("{:.3f}".format))


def group_tables(found: Breakdown, by: Levels = None) -> list[pd.DataFrame]:
    """Tables of text with a row for each group of the levels `by`."""
    levels = chosen_levels(found, by, DEFAULT_LEVELS)
    groups = [row for level in levels if level != "confusions" for row in by_group(found, level)]
    tables = []
    if groups:
        for baseline, others in found.pairings.items():
            for batch in list(itertools.batched(others, SYSTEMS_A_TABLE)) or [()]:
                tables.append(_group_table(found, groups, baseline, batch))
    if "confusions" in levels:
        tables.append(_confusion_table(found))
    return tables


def to_markdown(
    found: Breakdown,
    by: Levels,
    *,
    warnings: Sequence[str],
    notes: Sequence[str],
    signatures: Sequence[str],
) -> str:
    blocks = [_markdown_text(describe(found) + "."), _markdown_table(overall_table(found))]
    if len(found.published):
        blocks += [f"{CREDIT}:", _markdown_table(published_table(found))]
    blocks += [_markdown_table(table) for table in group_tables(found, by)]
    blocks.append(_markdown_text(" ".join([*explain(found), *footnotes(found), *warnings])))
    blocks.append("\n".join(f"Note: {_markdown_text(note)}  " for note in notes))
    blocks.append("\n".join(f"    {printable(line)}" for line in signatures))
    return "\n\n".join(blocks) + "\n"


def _overall_difference(found: Breakdown, row: Any) -> str:
    if row.system != row.baseline:
        return _difference(row)
    return "baseline" if row.system in found.baselines else "not paired"


def _difference(row: Any) -> str:
    text = with_interval(row.difference, row.low, row.high, digits_to_show(row), sign="+")
    return f"{text}*" if is_significant(row) else text


def _label(head: Any) -> str:
    if head.level in ("consonants", "confusions") and head.example != head.label:
        return printable(f"{head.label} ({head.example})")
    return printable(head.label)


def _group_table(
    found: Breakdown, groups: Sequence[tuple[Any, list[Any]]], baseline: str, others: Sequence[str]
) -> pd.DataFrame:
    """The baseline's score in each group, and then each other system's with its difference."""
    headings = ["group", "pairs", baseline]
    for name in others:
        headings += [name, "difference"]
    body = []
    for head, rows in groups:
        by_system = dict(zip(found.names, rows, strict=True))
        cells = [_label(head), str(head.n_pairs)]
        row = by_system[baseline]
        if row is None:
            cells.append("")
        elif others:
            cells.append(f"{row.score:z.3f}")
        else:
            cells.append(with_interval(row.score, row.score_low, row.score_high))
        for name in others:
            row = by_system[name]
            cells += ["", ""] if row is None else [f"{row.score:z.3f}", _difference(row)]
        body.append(cells)
    return pd.DataFrame(body, columns=headings)


def _confusion_table(found: Breakdown) -> pd.DataFrame:
    def cell(row: Any) -> str:
        parts = []
        if row and pd.notna(row.share_wrong):
            parts.append(f"{row.share_wrong:.0%}")
        if row and row.n_unanswered:
            parts.append(f"{row.n_unanswered:,} unanswered")
        return ", ".join(parts)

    body = [
        [_label(head), str(head.n_trials), *(cell(row) for row in rows)]
        for head, rows in by_group(found, "confusions")
    ]
    return pd.DataFrame(body, columns=["wrong answers: spoken → heard", "trials", *found.names])


def _markdown_table(table: pd.DataFrame) -> str:
    rows = [[_markdown_text(cell) for cell in row] for row in [table.columns, *table.to_numpy()]]
    rows.insert(1, ["---", *("--:" for _ in table.columns[1:])])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _markdown_text(text: str) -> str:
    """Escape Markdown's special characters, except in a number with its interval."""
    if re.fullmatch(rf"[-+\d.]+ \[[-+\d., ]+\][*{MARKS}]?", text):
        return text
    return re.sub(r"[\\`*_\[\]<>|&~$@]", r"\\\g<0>", printable(text))
