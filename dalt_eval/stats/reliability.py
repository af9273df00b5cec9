"""Split-half reliability of a listening test: would other listeners rank the items alike?"""

from dataclasses import dataclass
from math import comb

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dalt_eval.base.errors import DaltError
from dalt_eval.stats.bootstrap import SEED, TAIL
from dalt_eval.stats.columns import CONSTANT_WITHIN

MIN_ITEMS = 3
MAX_RATINGS = 100
MAX_ITERATIONS = 1_000_000
# Random splits are simulated in blocks, to limit the memory used.
BLOCK_DRAWS = 2**18


@dataclass(frozen=True)
class SplitHalf:
    # The reliability is the mean over the splits of the correlation between the halves, after the
    # Spearman-Brown correction.
    reliability: float
    # `low` and `high` enclose the reliabilities of the middle 95% of the splits.
    low: float
    high: float
    n_items: int
    # An item is left out if it has fewer listeners' answers than a split needs.
    n_items_left_out: int
    ratings_per_item: int
    n_iterations: int


def split_half(
    ratings: pd.DataFrame, ratings_per_item: int = 8, n_iterations: int = 100, seed: int = SEED
) -> SplitHalf:
    """Estimate the listeners' split-half reliability over many random splits.

    Each split draws `ratings_per_item` answers for each item, halves them, and correlates the
    halves' means. `ratings` has the columns `item` and `score` (±1).
    """
    if ratings_per_item not in range(2, MAX_RATINGS + 1, 2):
        raise DaltError(f"The ratings of an item must be an even number from 2 to {MAX_RATINGS}.")
    if not 1 <= n_iterations <= MAX_ITERATIONS:
        raise DaltError(f"The iterations must number from 1 to {MAX_ITERATIONS:,}.")
    index = pd.factorize(ratings["item"], sort=True)[0]
    total = np.bincount(index)
    right = np.bincount(index[ratings["score"].to_numpy() > 0], minlength=len(total))
    is_kept = total >= ratings_per_item
    n_items = int(is_kept.sum())
    if n_items < MIN_ITEMS:
        raise DaltError(
            f"Split-half reliability needs {MIN_ITEMS} items with {ratings_per_item} answers "
            f"each, and has {n_items}. The most answers to one item are {total.max(initial=0)}."
        )
    generator, half = np.random.default_rng(seed), ratings_per_item // 2
    # Items with the same numbers of right and wrong answers are interchangeable. So a random split
    # needs only the count of items for each combination of right answers in its two halves.
    kinds, n_alike = np.unique([right[is_kept], total[is_kept]], axis=1, return_counts=True)
    chances = [_pair_chances(n_right, n, half) for n_right, n in kinds.T]
    block = max(BLOCK_DRAWS // (half + 1) ** 2, 1)
    r = []
    for start in range(0, n_iterations, block):
        size = min(block, n_iterations - start)
        counts = np.zeros((size, (half + 1) ** 2))
        for n, own_chances in zip(n_alike, chances, strict=True):
            counts += generator.multinomial(n, own_chances, size)
        r.append(_correlations(counts / n_items, half))
    corrected = _spearman_brown(np.concatenate(r))
    low, high = np.quantile(corrected, [TAIL, 1 - TAIL])
    return SplitHalf(
        reliability=float(corrected.mean()),
        low=float(low),
        high=float(high),
        n_items=n_items,
        n_items_left_out=len(total) - n_items,
        ratings_per_item=ratings_per_item,
        n_iterations=n_iterations,
    )


def _pair_chances(right: int, total: int, half: int) -> NDArray[np.float64]:
    """The probability of each combination of right answers in the two halves of an item."""
    right, total = int(right), int(total)
    ways = [
        comb(half, a) * comb(half, b) * comb(total - 2 * half, right - a - b)
        if a + b <= right
        else 0
        for a in range(half + 1)
        for b in range(half + 1)
    ]
    all_ways = comb(total, right)
    return np.array([n / all_ways for n in ways])


def _correlations(shares: NDArray[np.float64], half: int) -> NDArray[np.float64]:
    """Pearson's correlation between the two halves of the answers, for each random split.

    `shares` gives the share of items with each combination of right answers in the halves.
    """
    a, b = np.divmod(np.arange((half + 1) ** 2), half + 1)
    a, b = a - (shares @ a)[:, None], b - (shares @ b)[:, None]
    variance_a, variance_b = (shares * a * a).sum(axis=1), (shares * b * b).sum(axis=1)
    if min(variance_a.min(), variance_b.min()) <= CONSTANT_WITHIN:
        raise DaltError(
            "Split-half reliability is undefined: in some half, every item has the same score. "
            "It needs more items on which listeners err."
        )
    return (shares * a * b).sum(axis=1) / np.sqrt(variance_a * variance_b)


def _spearman_brown(r: NDArray[np.float64]) -> NDArray[np.float64]:
    if r.min() + 1 <= CONSTANT_WITHIN:
        raise DaltError("Split-half reliability is undefined: two halves are exact opposites.")
    return 2 * r / (1 + r)
