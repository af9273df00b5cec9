"""How far raters agree, with each other and with themselves: one tidy table of statistics."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import add

import numpy as np
import pandas as pd

from dalt_eval.base.errors import DaltError, counted
from dalt_eval.stats import agreement as stats
from dalt_eval.stats import bca, weighted
from dalt_eval.stats.agreement import Cost
from dalt_eval.stats.bca import Floats
from dalt_eval.stats.weighted import Ratio
from dalt_eval.voice.ratings import Ratings
from dalt_eval.voice.scales import SCALES

BETWEEN, FIRST, RETEST = "all raters", "first ratings", "retest"
MAX_NAMED_RATERS = 30  # with more raters, no statistics are given for single raters or pairs
MAX_CATEGORIES = 11
COLUMNS = ["scale", "scope", "statistic", "value", "low", "high", "band", "n", "suits", "note"]
PROPORTION, PEARSON, FISHER = "proportion of agreement", "Pearson r", "Fisher ICC"
SEM = "standard error of measurement"
ONE_WAY = ("ICC(1,1)", "ICC(1,k)")
TWO_WAY = ("ICC(2,1)", "ICC(2,k)", "ICC(3,1)", "ICC(3,k)")


def kappa_name(author: str, cost: Cost = Cost.LINEAR) -> str:
    return f"{author} kappa ({cost})"


@dataclass(frozen=True)
class _Finding:
    """An agreement statistic's values in all bootstrap samples, from which its interval follows."""

    ratio: Ratio
    n: int
    note: str = ""
    # The explanation that is printed if the statistic cannot be computed.
    reason: str = "the scores do not vary enough"


type _Findings = dict[str, _Finding]


def agreement_table(ratings: Ratings) -> pd.DataFrame:
    """Compute every rater agreement statistic for each scale, and pooled over CAPE-V or GRBAS."""
    speakers = ratings.recordings["speaker"]
    weights = bca.resampling_weights(speakers.mask(speakers == "", "/" + speakers.index))
    rows = []
    pools: dict[str, dict[tuple[str, str], list[_Finding]]] = defaultdict(lambda: defaultdict(list))
    for scale in ratings.scales:
        suited = _suited(ratings, scale)
        for scope, findings in _scopes(ratings, scale, weights):
            for statistic, finding in findings.items():
                key = (scope, statistic)
                rows.append(_row(scale, key, finding, suited.get(key, "")))
                if scale in SCALES and np.isfinite(finding.ratio.denominator[0]) and finding.n:
                    pools[SCALES[scale].instrument][key].append(finding)
        rows += _dispersion(ratings, scale)
    for instrument, pool in pools.items():
        for key, found in pool.items():
            if len(found) > 1:
                pooled = _Finding(reduce(add, [f.ratio for f in found]), max(f.n for f in found))
                pooled = replace(pooled, note=f"over {len(found)} scales")
                rows.append(_row(f"{instrument} pooled", key, pooled, ""))
    table = pd.DataFrame(rows, columns=COLUMNS)
    if not table.loc[table["scope"] != "dispersion", "n"].any():
        raise DaltError(
            "Agreement needs two or more recordings that were each scored twice or more. "
            "Give each rater's own scores, in a column a rater or with a `rater` column."
        )
    return table


def disputed_recordings(ratings: Ratings) -> pd.DataFrame:
    """Each scale's recordings that have two raters or more, the most disputed first."""
    parts = []
    for scale in ratings.scales:
        scores = ratings.by_rater(scale).astype(float)
        summary = {
            "scale": scale,
            "sd": scores.std(axis=1),
            "lowest": scores.min(axis=1),
            "highest": scores.max(axis=1),
            "n_raters": scores.count(axis=1),
        }
        parts.append(pd.DataFrame(summary).sort_values("sd", ascending=False, kind="stable"))
    return pd.concat(parts).dropna(subset="sd").reset_index()


def design_advice(ratings: Ratings) -> str:
    if ratings.are_slots:
        return (
            "The raters' columns are slots that different listeners filled, so the one-way ICC "
            "and Fleiss's kappa suit this design. The other statistics describe slots, not people."
        )
    if with_gaps := [scale for scale in ratings.scales if np.isnan(_first(ratings, scale)).any()]:
        return (
            f"Not every rater scored every recording on {', '.join(with_gaps)}, so ICC(1) and "
            "Fleiss's kappa are quoted there. --all adds ICC(2), from the scores without gaps."
        )
    return (
        "The same people rated every recording, so ICC(2) and Hubert's kappa suit this design. If "
        "different people filled a rater's column, pass --slots."
    )


def _first(ratings: Ratings, scale: str) -> Floats:
    """The first ratings on a scale, as rated recordings by raters, with NaN for a gap."""
    return ratings.by_rater(scale, trial=1).dropna(how="all").to_numpy(float)


def _suited(ratings: Ratings, scale: str) -> dict[tuple[str, str], str]:
    """The agreement statistics that suit a study's design, each with what it describes."""
    first = _first(ratings, scale)
    is_crossed = not ratings.are_slots and np.isfinite(first).all()
    case = 2 if is_crossed else 1
    single = FIRST if _has_repeats(ratings, scale) else BETWEEN
    suited = {
        (single, f"ICC({case},1)"): "one rater",
        (single, SEM): "one rating's error",
        (BETWEEN, f"ICC({case},k)"): "the raters' mean",
    }
    levels = np.unique(first[np.isfinite(first)])
    is_fine = scale in SCALES and SCALES[scale].highest > MAX_CATEGORIES
    if is_fine or len(levels) > MAX_CATEGORIES or (levels % 1).any():
        return suited | {
            (RETEST, "ICC(2,1)"): "a rater's repeat",
            (RETEST, SEM): "a repeat's error",
        }
    return suited | {
        (single, kappa_name("Hubert" if is_crossed else "Fleiss")): "one rating's category",
        (RETEST, kappa_name("Cohen")): "a rater's repeat",
    }


def _has_repeats(ratings: Ratings, scale: str) -> bool:
    return bool(((ratings.scores["scale"] == scale) & (ratings.scores["trial"] > 1)).any())


def _scopes(ratings: Ratings, scale: str, weights: Floats) -> Iterator[tuple[str, _Findings]]:
    averaged, first = ratings.by_rater(scale), ratings.by_rater(scale, trial=1)
    is_followed = len(first.columns) <= MAX_NAMED_RATERS
    has_repeats = _has_repeats(ratings, scale)
    between = _between(averaged, weights)
    for statistic, finding in between.items():
        if has_repeats and (statistic == PROPORTION or Cost.UNWEIGHTED in statistic):
            note = f"averaged repeats seldom match exactly: see the scope '{FIRST}'"
            between[statistic] = replace(finding, note=note)
    yield BETWEEN, between
    if has_repeats:
        yield FIRST, _between(first, weights)
    if is_followed:
        yield from _raters(first, averaged, weights)
    if has_repeats:
        once, again = first.to_numpy(float), ratings.by_rater(scale, 2).reindex_like(first)
        rows, columns = np.nonzero(again.notna().to_numpy())
        scores = np.column_stack([once[rows, columns], again.to_numpy(float)[rows, columns]])
        yield RETEST, _retest(scores, weights[:, rows])
        for column in np.unique(columns) if is_followed else []:
            own = columns == column
            yield f"{RETEST} {first.columns[column]}", _retest(scores[own], weights[:, rows[own]])


def _between(table: pd.DataFrame, weights: Floats) -> _Findings:
    is_shared = (table.count(axis=1) > 1).to_numpy()
    scores, shared = table.to_numpy(float)[is_shared], weights[:, is_shared]
    if len(scores) < 2:
        reason = "needs two raters' own scores for each of two recordings"
        return _undefined(ONE_WAY, reason, weights)
    ratios = stats.one_way_iccs(scores, shared) | {FISHER: stats.fisher_icc(scores, shared)}
    ratios |= {kappa_name("Fleiss", c): k for c, k in stats.fleiss(scores, shared).items()}
    ratios[PROPORTION] = Ratio.of(1 - stats.observed_cost(scores, shared, Cost.UNWEIGHTED))
    ratios[SEM] = Ratio.of(stats.measurement_error(scores, shared))
    ratios |= _against_others(scores, stats.others_mean(scores), shared)
    return _found(ratios, len(scores)) | _same_raters(table, weights)


def _same_raters(table: pd.DataFrame, weights: Floats) -> _Findings:
    """The statistics that need the same raters throughout, on the largest table without gaps."""
    busiest = table[table.count().sort_values(ascending=False, kind="stable").index]
    has_all = np.logical_and.accumulate(busiest.notna().to_numpy(), axis=1)
    n_complete = has_all.sum(axis=0)
    sizes = np.where(n_complete > 1, n_complete * np.arange(1, len(n_complete) + 1), 0)
    n_raters = 2 + int(np.argmax(sizes[1:]))
    raters, is_complete = busiest.columns[:n_raters], has_all[:, n_raters - 1]
    scores, kept = table[raters].to_numpy(float)[is_complete], weights[:, is_complete]
    by_pairs = [PEARSON, *(kappa_name(name, cost) for name in ("Hubert", "Light") for cost in Cost)]
    if 2 * scores.size < table.count().sum():
        reason = "needs the same raters throughout, and no such group holds half of the scores"
        return _undefined([*TWO_WAY, *by_pairs], reason, weights)
    note = ""
    if scores.size < table.count().sum():
        note = f"raters {', '.join(raters)}, on the {counted(len(scores), 'recording')} they share"
    findings = _found(stats.two_way_iccs(scores, kept), len(scores), note)
    if n_raters > MAX_NAMED_RATERS:
        return findings | _undefined(by_pairs, f"over {MAX_NAMED_RATERS} raters", weights)
    pairs = [_pair(x, y, kept) for x, y in combinations(scores.T, 2)]
    ratios = {PEARSON: _mean_of([pair[PEARSON] for pair in pairs])}
    for cost in Cost:
        kappas = [pair[kappa_name("Cohen", cost)] for pair in pairs]
        ratios[kappa_name("Hubert", cost)] = reduce(add, kappas)
        ratios[kappa_name("Light", cost)] = _mean_of(kappas)
        if n_raters == 2:
            ratios[kappa_name("Cohen", cost)] = kappas[0]
    return findings | _found(ratios, len(scores), note)


def _raters(
    first: pd.DataFrame, averaged: pd.DataFrame, weights: Floats
) -> Iterator[tuple[str, _Findings]]:
    """Agreement of each pair of raters on first ratings, and each rater's mean over their pairs.

    In that mean a pair counts by the recordings that it shares.
    """
    pairs = defaultdict(list)
    for a, b in combinations(first.columns, 2):
        both = first[[a, b]].notna().all(axis=1).to_numpy()
        if both.sum() > 1:
            x, y = first[[a, b]].to_numpy(float)[both].T
            ratios = _pair(x, y, weights[:, both])
            for rater in (a, b):
                pairs[rater].append((ratios, len(x)))
            yield f"pair {a} & {b}", _found(ratios, len(x))
    scores = averaged.to_numpy(float)
    others = stats.others_mean(scores)
    for column, rater in enumerate(averaged.columns):
        if pairs[rater]:
            own, sizes = zip(*pairs[rater], strict=True)
            ratios = {name: _mean_of([pair[name] for pair in own], sizes) for name in own[0]}
            ratios |= _against_others(scores[:, [column]], others[:, [column]], weights)
            yield f"rater {rater}", _found(ratios, int(np.isfinite(others[:, column]).sum()))


def _against_others(scores: Floats, others: Floats, weights: Floats) -> dict[str, Ratio]:
    rows, columns = np.nonzero(np.isfinite(others))
    x, y, each = scores[rows, columns], others[rows, columns], weights[:, rows]
    return {
        "MAE against the others' mean": Ratio.of(weighted.mean(np.abs(x - y), each)),
        "r against the others' mean": weighted.pearson(x, y, each),
    }


def _pair(x: Floats, y: Floats, weights: Floats) -> dict[str, Ratio]:
    return {
        PROPORTION: Ratio.of(weighted.mean(1 - Cost.UNWEIGHTED.between(x, y), weights)),
        PEARSON: weighted.pearson(x, y, weights),
        **{kappa_name("Cohen", cost): k for cost, k in stats.cohen(x, y, weights).items()},
        FISHER: stats.fisher_icc(np.column_stack([x, y]), weights),
    }


def _retest(scores: Floats, weights: Floats) -> _Findings:
    if len(scores) < 2:
        return _undefined([kappa_name("Cohen"), "ICC(2,1)"], "needs two repeats", weights)
    ratios = _pair(scores[:, 0], scores[:, 1], weights)
    ratios |= stats.one_way_iccs(scores, weights) | stats.two_way_iccs(scores, weights)
    ratios[SEM] = Ratio.of(stats.measurement_error(scores, weights))
    return _found(ratios, len(scores))


def _mean_of(ratios: list[Ratio], sizes: Sequence[int] | None = None) -> Ratio:
    """The mean of the ratios, leaving out those that are undefined."""
    values = np.ma.masked_invalid([ratio.values for ratio in ratios])
    return Ratio.of(np.ma.average(values, axis=0, weights=sizes).filled(np.nan))


def _found(ratios: dict[str, Ratio], n: int, note: str = "") -> _Findings:
    return {statistic: _Finding(ratio, n, note) for statistic, ratio in ratios.items()}


def _undefined(statistics: Sequence[str], reason: str, weights: Floats) -> _Findings:
    nothing = Ratio.of(np.full(len(weights), np.nan))
    return dict.fromkeys(statistics, _Finding(nothing, 0, reason=reason))


def _row(scale: str, key: tuple[str, str], finding: _Finding, suits: str) -> tuple:
    scope, statistic = key
    value, low, high = bca.estimate(finding.ratio.values)
    note = finding.note
    if np.isnan(value):
        note = f"undefined: {finding.reason}"
    elif finding.n < bca.MIN_UNITS or np.isnan(low):
        low, high = np.nan, np.nan
        note = "; ".join(filter(None, [note, "too few recordings, or too alike, for an interval"]))
    band = stats.verbal_band(statistic, value, low, high)
    return scale, scope, statistic, value, low, high, band, finding.n, suits, note


def _dispersion(ratings: Ratings, scale: str) -> list[tuple]:
    """Rows on how far the raters' scores spread. Agreement A is 1 − SD / largest SD."""
    consensus = ratings.consensus(scale).dropna()
    values = [
        ("mean rating", consensus.mean(), len(consensus), ""),
        ("SD of the consensus", consensus.std(), len(consensus), ""),
    ]
    for over, is_all in (("rater means", False), ("all ratings", True)):
        if len(sd := ratings.dispersion(scale, over_all_ratings=is_all).dropna()):
            mean_agreement = 1 - sd.mean() / sd.max() if sd.max() else 1.0
            values += [
                (f"mean SD ({over})", sd.mean(), len(sd), ""),
                (f"largest SD ({over})", sd.max(), len(sd), f"recording {sd.idxmax()}"),
                (f"mean agreement A ({over})", mean_agreement, len(sd), ""),
            ]
    return [
        (scale, "dispersion", name, value, np.nan, np.nan, "", n, "", note)
        for name, value, n, note in values
        if np.isfinite(value)
    ]
