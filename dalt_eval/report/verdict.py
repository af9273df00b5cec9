"""How a system stands to its baseline, in sentences, and how far that finding can be trusted."""

from statistics import NormalDist
from typing import Any

import pandas as pd

from dalt_eval.base.errors import counted
from dalt_eval.base.pages import number
from dalt_eval.report.tables import digits_to_show, is_significant
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.groups import MODEL
from dalt_eval.scores.tallies import UNKNOWN
from dalt_eval.stats.bootstrap import POWER, TAIL


def verdict(found: Breakdown, name: str) -> str:
    """The headline on one system. Its first sentence goes on from the system's name."""
    table = found.table[found.table["system"] == name]
    overall = next(table.itertuples())
    if name == overall.baseline:
        score = number(overall.score) + _bounds(overall.score_low, overall.score_high, ".3f")
        if name not in found.baselines:
            return f"scores {score}."
        if len(found.pairings) == 1:
            return f"is the baseline, and scores {score}."
        return f"is the baseline of {' and '.join(found.pairings[name])}, and scores {score}."

    sentences = [_against_baseline(overall)]
    if pd.notna(overall.low):
        sentences += _what_the_interval_leaves_open(overall)
        for level in (MODEL, "talker"):
            parts = table[(table["level"] == level) & (table["group"] != UNKNOWN)]
            sentences += _disagreement(overall, parts.dropna(subset="low"), level)
    return " ".join(sentences)


def _bounds(low: float, high: float, form: str) -> str:
    return f" (95% interval {number(low, form)} to {number(high, form)})" if pd.notna(low) else ""


def _against_baseline(row: Any) -> str:
    if pd.isna(row.low):
        relation = "on too few word pairs to be told from"
    elif is_significant(row):
        relation = f"significantly {'above' if row.difference > 0 else 'below'}"
    else:
        relation = "not significantly different from"
    form = f"+.{digits_to_show(row)}f"
    difference = number(row.difference, form) + _bounds(row.low, row.high, form)
    return f"scores {number(row.score)}, {relation} {row.baseline}: the difference is {difference}."


def _what_the_interval_leaves_open(row: Any) -> list[str]:
    """For a difference that is not significant: any reason for an end at 0, and the power."""
    if is_significant(row):
        return []
    sentences = []
    if row.n_pairs_differing == 0:
        sentences.append(
            "The interval is exactly 0 because the two score alike on every word pair."
        )
    elif row.low == 0 or row.high == 0:
        sentences.append(
            f"The interval ends at exactly 0 because the two differ on only "
            f"{int(row.n_pairs_differing):,} of {counted(row.n_pairs, 'word pair')}, "
            "too few to rule out chance."
        )
    if pd.notna(row.smallest_detectable):
        sentences.append(
            "The smallest difference that this test could have shown is about "
            f"{row.smallest_detectable:.3f} (with {POWER:.0%} power)."
        )
    return sentences


def _disagreement(overall: Any, parts: pd.DataFrame, noun: str) -> list[str]:
    """A sentence if the models, or the talkers, do not bear out the overall finding.

    They disagree with a significant difference if one goes the other way, or if a model shows less
    than half of it. One talker has too few trials for that second test. They disagree with a
    difference that is not significant if one of them shows a clear difference on its own.
    """
    if len(parts) < 2:
        return []
    reason = _weaker_parts(overall, parts, noun) if is_significant(overall) else _clear_parts(parts)
    if not reason:
        return []
    ordered = list(parts.sort_values("difference").itertuples())
    ends = [f"{number(row.difference, '+.3f')} ({row.label})" for row in (ordered[0], ordered[-1])]
    return [
        f"The {noun}s disagree: the difference ranges from {ends[0]} to {ends[1]}, and {reason}."
    ]


def _weaker_parts(overall: Any, parts: pd.DataFrame, noun: str) -> str:
    """A clause that counts the models or talkers which fall short of a significant difference."""
    shares = parts["difference"] / overall.difference
    n_opposite, n_weak = int((shares < 0).sum()), int((shares < 0.5).sum())
    if n_opposite:
        verb = "goes" if n_opposite == 1 else "go"
        return f"{n_opposite} of the {len(parts)} {verb} the other way"
    if n_weak and noun == MODEL:
        verb = "shows" if n_weak == 1 else "show"
        return f"{n_weak} of the {len(parts)} {verb} less than half of the overall one"
    return ""


def _clear_parts(parts: pd.DataFrame) -> str:
    """A clause that names the differences which stay significant under a Bonferroni correction."""
    normal = NormalDist()
    widening = normal.inv_cdf(1 - TAIL / len(parts)) / normal.inv_cdf(1 - TAIL)
    difference = parts["difference"]
    low = difference - widening * (difference - parts["low"])
    high = difference + widening * (parts["high"] - difference)
    clear = parts["label"][(low > 0) | (high < 0)]
    return f"it is significant for {' and '.join(clear)}" if len(clear) else ""
