"""A table with a row for each trial of a system: its groups, and how the models answered it.

Such a *tally* is indexed by `item`. Beside the trial's own columns it has:

- a column for each of `TRIAL_LEVELS`, which names the trial's group at that level;
- `n_answers`, `n_wrong` and `share_wrong`, which count only the answers that were given;
- `evidence`: the models' summed log-odds for the spoken word;
- `failure`: why no model answered, or NaN if one did;
- `counterpart`: the baseline's trial to set it against;
- `lost`: its share of wrong answers minus the baseline's.
"""

from collections.abc import Mapping

import pandas as pd

from dalt_eval.answers.runs import Run
from dalt_eval.base.choices import Level
from dalt_eval.scores.groups import GROUP, standard_groups
from dalt_eval.scores.phonetics import to_ipa
from dalt_eval.trials.columns import OPTIONAL, Status

TRIAL_LEVELS = (*(str(level) for level in Level), "gender", "talker", "consonants", "confusions")
# Trials for which the design gives no talker, gender or consonant form the group "unknown".
UNKNOWN = "unknown"
# A group's loss against the baseline is averaged as if the group had ten more trials without any
# loss, so that a tiny group does not rank worst by chance.
PRIOR_TRIALS = 10


def tally_runs(runs: Mapping[str, Run], baseline_of: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """A table for each system of its trials, with their wrong answers beyond the baseline's.

    For a system that is compared with no other, every wrong answer counts as a loss. Where one
    design gives a trial's talker, gender or consonants and another does not, both get it.
    """
    trials, labels = {}, {}
    for name, run in runs.items():
        trials[name] = run.answers.drop_duplicates("item").set_index("item").sort_index()
        given = trials[name][list(OPTIONAL)]
        labels[name] = given.mask(given == "")
    known = pd.concat(labels.values()).groupby("item").first()

    tallies = {}
    for name, run in runs.items():
        completed = labels[name].fillna(known).fillna("")
        tallies[name] = _with_answers(_with_groups(trials[name].assign(**completed)), run.answers)
    against_baseline = {}
    for name, baseline_name in baseline_of.items():
        baseline = tallies[baseline_name]
        if list(baseline_of.values()).count(baseline_name) == 1:
            baseline = baseline.assign(share_wrong=0.0)
        against_baseline[name] = _with_losses(tallies[name], baseline)
    return against_baseline


def group_losses(tally: pd.DataFrame) -> pd.DataFrame:
    """Sum up the errors in each group of trials, and the loss against the baseline.

    The columns are `label`, `n_unanswered`, `share_wrong`, `loss` and `example`, which is the word
    pair that lost most. The index is the level and the group.
    """
    counts = tally[["n_wrong", "n_answers", "lost"]].assign(n_unanswered=tally["failure"].notna())
    rows = pd.concat(
        counts.assign(
            level=level,
            group=tally[level],
            label=tally.get(f"{level}_label", tally[level]),
            example=tally["words" if level == "confusions" else "pair"],
        )
        for level in TRIAL_LEVELS
    )
    by_example = rows.groupby([*GROUP, "label", "example"])["lost"].sum().reset_index()
    most_lost = by_example.sort_values("lost", ascending=False, kind="stable")
    by_group = rows.groupby(GROUP)
    sums = by_group[list(counts)].sum()
    loss = sums["lost"] / (by_group.size() + PRIOR_TRIALS)
    return (
        most_lost.groupby(GROUP)[["label", "example"]]
        .first()
        .assign(
            n_unanswered=sums["n_unanswered"],
            share_wrong=sums["n_wrong"] / sums["n_answers"],
            # Round the loss, so that gains and losses which cancel give exactly 0.
            loss=loss.round(12),
        )
    )


def _with_groups(trials: pd.DataFrame) -> pd.DataFrame:
    """Add columns for each trial's groups, such as its talker and its consonant contrast.

    Consonants and confusions also get labels in the phonetic alphabet (IPA).
    """
    spoken, offered = trials["target_consonant"], trials["alternative_consonant"]
    ipa = {consonant: to_ipa(consonant) for consonant in {*spoken.unique(), *offered.unique()}}
    first = spoken.where(spoken < offered, offered)
    second = offered.where(spoken < offered, spoken)
    are_known = (spoken != "") & (offered != "")
    # A pair that differs only in tone has no two consonants, so its words name the confusion.
    are_two = are_known & (spoken != offered)
    words = trials["target"] + " → " + trials["alternative"]
    words_confused = trials["target"] + " heard as " + trials["alternative"]
    return trials.assign(
        **standard_groups(trials),
        words=words,
        gender=trials["gender"].replace("", UNKNOWN),
        talker=trials["talker"].replace("", UNKNOWN),
        consonants=(first + "/" + second).where(are_known, UNKNOWN),
        consonants_label=(first.map(ipa) + "/" + second.map(ipa)).where(are_known, UNKNOWN),
        confusions=(spoken + " heard as " + offered).where(are_two, words_confused),
        confusions_label=(spoken.map(ipa) + " → " + offered.map(ipa)).where(are_two, words),
    )


def _with_answers(trials: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    vote = answers["vote"]
    terms = {"n_answers": vote != 0, "n_wrong": vote < 0, "evidence": vote * answers["log_odds"]}
    sums = pd.DataFrame(terms).groupby(answers["item"]).sum()
    cause = trials["status"].replace(Status.OK, "too short or a tie for every model")
    return trials.join(sums).assign(
        failure=cause.where(sums["n_answers"] == 0),
        share_wrong=sums["n_wrong"] / sums["n_answers"],
    )


def _with_losses(own: pd.DataFrame, baseline: pd.DataFrame) -> pd.DataFrame:
    """Match each trial with the baseline's, and add how much more often it was misheard.

    The new columns are `counterpart` and `lost`. A trial that no model answered counts as wholly
    wrong. If the two systems have different recordings, trials are matched by their words.
    """
    key = "item" if own.index.equals(baseline.index) else "words"
    theirs = baseline.fillna({"share_wrong": 1}).reset_index().groupby(key)
    keys = own.reset_index()[key].set_axis(own.index)
    return own.assign(
        counterpart=keys.map(theirs["item"].first()),
        lost=own["share_wrong"].fillna(1) - keys.map(theirs["share_wrong"].mean()),
    )
