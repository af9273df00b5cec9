"""What a comparison shows, in sentences: how large a difference is, and where the damage lies."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from dalt_eval.base.errors import counted
from dalt_eval.base.pages import number
from dalt_eval.report.tables import is_significant
from dalt_eval.scores.breakdown import UNKNOWN, Breakdown


def findings(found: Breakdown) -> dict[str, list[str]]:
    """By system. The first sentence goes on from the system's name."""
    return {
        name: list(_about(found, name, own))
        for name, own in found.table.groupby("system", sort=False)
    }


def _about(found: Breakdown, name: str, table: pd.DataFrame) -> Iterator[str]:
    overall, is_alone = next(table.itertuples()), len(found.names) == 1
    if name == overall.baseline:
        bounds = _bounds(overall.score_low, overall.score_high, ".3f")
        yield "is the baseline, and " * (not is_alone) + f"scores {number(overall.score)}{bounds}."
    else:
        yield _verdict(overall)
    if len(failed := found.tallies[name]["failure"].dropna()):
        causes = "; ".join(f"{n:,} {cause}" for cause, n in failed.value_counts().items())
        yield (
            f"It failed outright in {len(failed):,} of {counted(overall.n_trials, 'trial')}, "
            f"which count as chance: {causes}."
        )
    if name not in found.tested:
        return
    features = table[table["level"] == "feature"]
    is_worse = overall.high < 0 or (features["high"] < 0).any()
    if len(features) > 1 and is_alone:
        if features["score"].nunique() > 1:
            weakest = features.loc[features["score"].idxmin()]
            yield f"Its weakest feature is {weakest['group']} ({number(weakest['score'], '.2f')})."
    elif len(features) > 1 and is_worse:
        yield _largest_drop(features)
    lost = table[(table["level"] == "confusions") & (table["loss"] > 0)]
    if len(lost) and (is_alone or is_worse):
        worst = lost.loc[lost["loss"].idxmax()]
        example = f", as in {worst['example']}" * (worst["example"] != worst["label"])
        yield f"Its worst confusion is {worst['label']}{example}."
    yield from _talkers(table[(table["level"] == "talker") & (table["group"] != UNKNOWN)])


def _bounds(low: float, high: float, form: str) -> str:
    return f" (95% interval {number(low, form)} to {number(high, form)})" if pd.notna(low) else ""


def _verdict(row: Any) -> str:
    if pd.isna(row.low):
        verdict = "on too few word pairs to be told from"
    elif is_significant(row):
        verdict = f"significantly {'above' if row.difference > 0 else 'below'}"
    else:
        verdict = "not significantly different from"
    gap = number(row.difference, "+.3f") + _bounds(row.low, row.high, "+.3f")
    return f"scores {number(row.score)}, {verdict} {row.baseline}: the difference is {gap}."


def _largest_drop(features: pd.DataFrame) -> str:
    """The largest is named even if it has no interval."""
    rows = list(features.sort_values("difference").itertuples())
    largest, significant = rows[0], next((row for row in rows if row.high < 0), None)
    text = f"Its largest drop is in {largest.group} ({number(largest.difference, '+.2f')}"
    if largest is significant:
        return f"{text}, significant)."
    if pd.isna(largest.low):
        text += f", on {counted(largest.n_pairs, 'word pair')}: too few for an interval)"
    else:
        text += ", not significant)"
    if significant:
        text += f"; the largest significant one is in {significant.group}"
        text += f" ({number(significant.difference, '+.2f')})"
    return f"{text}."


def _talkers(rows: pd.DataFrame) -> Iterator[str]:
    """Of those with intervals, and only if two intervals lie apart."""
    if rows["score_high"].min() < rows["score_low"].max():
        ranked = rows.dropna(subset="score_low").sort_values("score").iloc[[0, -1]]
        ends = (f"{number(row.score, '.2f')} ({row.group})" for row in ranked.itertuples())
        yield f"By talker, its score ranges from {' to '.join(ends)}."
