"""What a comparison shows, in sentences: how large a difference is, and where the damage lies."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from dalt_eval.base.errors import counted
from dalt_eval.base.pages import number
from dalt_eval.report.verdict import verdict
from dalt_eval.scores.breakdown import Breakdown
from dalt_eval.scores.tallies import UNKNOWN
from dalt_eval.trials.columns import Status

# A sentence of the findings names at most eight groups, such as features or talkers.
MAX_NAMED = 8


def findings(found: Breakdown) -> dict[str, list[str]]:
    """Each system's findings as sentences, of which the first follows on from the system's name."""
    return {
        name: list(_about(found, name, own))
        for name, own in found.table.groupby("system", sort=False)
    }


def _about(found: Breakdown, name: str, table: pd.DataFrame) -> Iterator[str]:
    overall = next(table.itertuples())
    # A system is alone if no other system is compared with it.
    is_alone = found.pairings.get(name) == []
    yield verdict(found, name)
    contrasts = table[table["level"] == "confusions"].sort_values(
        "loss", ascending=False, kind="stable"
    )
    yield from _unanswered(found.tallies[name], contrasts)
    if name not in found.tested:
        return
    features = table[table["level"] == "feature"]
    is_worse = overall.high < 0 or (features["high"] < 0).any()
    if len(features) > 1 and is_alone:
        yield from _weakest_features(features)
    elif len(features) > 1 and is_worse:
        yield _largest_drop(features)
    worst = _lowest(contrasts, -contrasts["loss"]).query("loss > 0")
    if is_alone or is_worse or worst["n_unanswered"].any():
        yield from _worst_contrasts(worst)
    yield from _talkers(table[(table["level"] == "talker") & (table["group"] != UNKNOWN)])


def _unanswered(tally: pd.DataFrame, contrasts: pd.DataFrame) -> Iterator[str]:
    """Describe the trials in which no model chose a word, with the causes.

    Consonant contrasts in which that happened in every trial are named.
    """
    without_choice = tally[tally["failure"].notna()]
    has_audio = without_choice["status"] == Status.OK
    failures, n_undecided = without_choice["failure"][~has_audio], has_audio.sum()
    all_trials = counted(len(tally), "trial")
    if len(failures):
        causes = "; ".join(f"{n:,} {cause}" for cause, n in failures.value_counts().items())
        yield (
            f"It failed outright in {len(failures):,} of {all_trials}, "
            f"which count as chance: {causes}."
        )
    if n_undecided:
        yield (
            f"In {n_undecided:,} of {all_trials} it gave audio, but every model scored the two "
            "words alike or found the clip too short. Such trials count as chance."
        )
    wiped_out = contrasts[contrasts["n_unanswered"] == contrasts["n_trials"]]
    if len(wiped_out) and len(without_choice) < len(tally):
        noun = "contrast" if len(wiped_out) == 1 else "contrasts"
        yield f"No model chose a word in any trial of the {noun} {_listed(wiped_out['label'])}."


def _worst_contrasts(worst: pd.DataFrame) -> Iterator[str]:
    """Name the consonant contrasts in which a system lost most against its baseline.

    A contrast in which no model ever chose a word is left out, since it has its own sentence.
    """
    worst = worst[worst["n_unanswered"] < worst["n_trials"]]
    noun = "contrast" if worst["n_unanswered"].any() else "confusion"
    if len(worst) == 1:
        row = next(worst.itertuples())
        example = "" if row.example == row.label else f", as in {row.example}"
        yield f"Its worst {noun} is {row.label}{example}{_unanswered_count(row)}."
    elif len(worst) > 1:
        labels = [row.label + _unanswered_count(row) for row in worst.itertuples()]
        yield f"Its worst {noun}s, with equal losses, are {_listed(labels)}."


def _unanswered_count(row: Any) -> str:
    if not row.n_unanswered:
        return ""
    return f" (no model chose a word in {row.n_unanswered:,} of {row.n_trials:,} trials)"


def _weakest_features(features: pd.DataFrame) -> Iterator[str]:
    weakest = _lowest(features, features["score"])
    if len(weakest) < len(features):
        subject = "feature is" if len(weakest) == 1 else "features are"
        score = number(weakest["score"].iloc[0], ".2f")
        yield f"Its weakest {subject} {_listed(weakest['group'])} ({score})."


def _largest_drop(features: pd.DataFrame) -> str:
    """A sentence on the features whose score fell most, and on whether that is significant."""
    largest = _lowest(features, features["difference"])
    is_drop_significant = largest["high"] < 0
    first = next(largest.itertuples())
    if is_drop_significant.all():
        judgement = "significant"
    elif is_drop_significant.any():
        judgement = f"significant in {_listed(largest['group'][is_drop_significant])}"
    elif len(largest) == 1 and pd.isna(first.low):
        judgement = f"on {counted(first.n_pairs, 'word pair')}: too few for an interval"
    elif largest["low"].isna().all():
        judgement = "on too few word pairs for an interval"
    else:
        judgement = "not significant"
    drop = number(first.difference, "+.2f")
    text = f"Its largest drop is in {_listed(largest['group'])} ({drop}, {judgement})"

    significant = features[features["high"] < 0]
    if len(significant) and not is_drop_significant.any():
        runner_up = _lowest(significant, significant["difference"])
        drop = number(runner_up["difference"].iloc[0], "+.2f")
        text += f"; the largest significant one is in {_listed(runner_up['group'])} ({drop})"
    return f"{text}."


def _talkers(talkers: pd.DataFrame) -> Iterator[str]:
    """A sentence on the range of the talkers' scores, if two of their intervals do not overlap."""
    if talkers["score_high"].min() < talkers["score_low"].max():
        talkers = talkers.dropna(subset="score_low")
        low = _score_and_names(_lowest(talkers, talkers["score"]))
        high = _score_and_names(_lowest(talkers, -talkers["score"]))
        yield f"By talker, its score ranges from {low} to {high}."


def _score_and_names(tied: pd.DataFrame) -> str:
    return f"{number(tied['score'].iloc[0], '.2f')} ({_listed(tied['group'])})"


def _lowest(rows: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """All the rows that tie for the lowest value, up to floating-point error."""
    return rows[values <= values.min() + 1e-9]


def _listed(names: Iterable[str]) -> str:
    """Join names as in "a, b and c"."""
    names = list(names)
    if len(names) > MAX_NAMED:
        names = [*names[: MAX_NAMED - 1], f"{len(names) - MAX_NAMED + 1:,} more"]
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"
