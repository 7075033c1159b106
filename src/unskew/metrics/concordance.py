"""The probability that scores rise with another variable, and its uncertainty when rows share units.

With a variable of two values this is the AUROC. Everything is computed from ranks, in O(N log N).
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, ndtri, stdtrit

from unskew.metrics.groups import Indices, Mask
from unskew.metrics.intervals import ALPHA, Floats
from unskew.metrics.results import Interval

Sums = NDArray[Any]  # per unit


@dataclass(frozen=True)
class Concordance:
    """The share of pairs of rows that the scores put in the variable's order, with tied scores counting half."""

    value: float
    error: float  # the jackknife standard error over units; NaN if one unit is in every pair
    sides: tuple[int, int]  # the number of units with a high and with a low value of the variable
    effective_units: float  # of the smaller side; less than its units if a few of them hold most rows

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.effective_units - 1, 1)


class RankedScores:
    """One set of scores, sorted once so that it can be compared with many variables."""

    def __init__(self, scores: Floats, units: Indices | None) -> None:
        self.order = np.argsort(scores, kind="stable")
        self.scores = scores[self.order]
        self.units = np.arange(len(scores)) if units is None else np.unique(units[self.order], return_inverse=True)[1]
        self.unit_sizes = np.bincount(self.units)
        self._overall = _Blocks(np.zeros_like(self.order), self.scores)

    @cached_property
    def largest_tie(self) -> int:
        """The largest number of rows that share one score."""
        return int((self._overall.tie_end - self._overall.tie_start).max())

    @cached_property
    def rank_variance(self) -> float:
        """The variance of the ranks on a scale from 0 to 1. It is 1/12 without ties."""
        return float(np.var(self._overall.net_rank / (2 * len(self.order))))

    def shifts(self, codes: Indices) -> Floats:
        """Return the concordance of each code against all other rows, or NaN where either side has no rows."""
        sizes = np.bincount(codes)
        with np.errstate(invalid="ignore"):
            return 0.5 + np.bincount(codes[self.order], self._overall.net_rank) / (2.0 * sizes * (len(codes) - sizes))

    def of_mask(self, mask: Mask) -> Concordance:
        """Compare the rows in `mask` with the others. Both sides must have rows."""
        mask = mask[self.order]
        high = np.bincount(self.units, mask)
        low = self.unit_sizes - high
        net = np.bincount(self.units, self._overall.net_concordant(mask))
        inner_net: Sums | float = 0.0
        if (inner_pairs := high * low).any():
            rows = self._by_unit
            inner_net = np.bincount(self.units[rows], self._within_units.net_concordant(mask[rows])) / 2
        pairs = high * low.sum() + low * high.sum()
        sides = int(np.count_nonzero(high)), int(np.count_nonzero(low))
        effective = min(_effective_count(high), _effective_count(low))
        return Concordance(*_jackknife(net, pairs, inner_net, inner_pairs), sides, effective)

    def of_numbers(self, numbers: Floats) -> Concordance:
        """Compare all pairs of rows whose numbers differ. There must be such a pair."""
        _, codes, counts = np.unique(numbers[self.order], return_inverse=True, return_counts=True)
        net = np.bincount(self.units, _net_concordant(codes, self.scores, np.zeros_like(codes)))
        pairs = np.bincount(self.units, len(codes) - counts[codes])
        inner_net: Sums = np.zeros_like(net)
        inner_pairs: Sums = inner_net
        if self.unit_sizes.max() > 1:
            rows = self._by_unit
            units = self.units[rows]
            inner_net = np.bincount(units, _net_concordant(codes[rows], self.scores[rows], units)) / 2
            cells, sizes = np.unique(self.units * len(counts) + codes, return_counts=True)
            inner_pairs = (self.unit_sizes**2.0 - np.bincount(cells // len(counts), sizes**2.0)) / 2
        # The sides are the two halves of the units, unless most units hold only the commonest number.
        smaller = min(len(net) // 2, len(np.unique(self.units[codes != counts.argmax()])))
        effective = min(smaller, _effective_count(pairs))
        return Concordance(*_jackknife(net, pairs, inner_net, inner_pairs), (smaller, len(net) - smaller), effective)

    def auroc(self, is_positive: Mask) -> tuple[float, Interval] | tuple[None, None]:
        """Return the AUROC, with DeLong's interval if each unit has one row, and otherwise a jackknife over units."""
        if is_positive.all() or not is_positive.any():
            return None, None
        found, mask = self.of_mask(is_positive), is_positive[self.order]
        if min(found.sides) < 2:
            return found.value, (0.0, 1.0)
        if self.unit_sizes.max() > 1:
            half_width = stdtrit(found.degrees_of_freedom, 1 - ALPHA / 2) * found.error
        else:
            net = self._overall.net_concordant(mask)
            variance = sum(np.var(net[side] / (2 * (~side).sum()), ddof=1) / side.sum() for side in (mask, ~mask))
            half_width = ndtri(1 - ALPHA / 2) * np.sqrt(variance)
        return found.value, bounded_interval(found.value, half_width, found.sides, ALPHA)

    @cached_property
    def _by_unit(self) -> Indices:
        return np.argsort(self.units, kind="stable")

    @cached_property
    def _within_units(self) -> "_Blocks":
        return _Blocks(self.units[self._by_unit], self.scores[self._by_unit])


def bounded_interval(value: float, half_width: float, sides: tuple[int, int], alpha: float) -> Interval:
    """Return value ± half_width, widened so that it never claims more than perfect separation of the units would."""
    bound = separation_bound(*sides, alpha)
    return max(0.0, min(float(value - half_width), bound)), min(1.0, max(float(value + half_width), 1 - bound))


def separation_p_value(m: int, n: int) -> float:
    """Return the two-sided chance that m units and n units separate perfectly if their scores are alike."""
    return float(2 * (m + n + 1) * np.exp(betaln(m + 1, n + 1)))


@lru_cache(maxsize=4096)
def separation_bound(m: int, n: int, alpha: float) -> float:
    """Return the lower confidence limit of the concordance when m units all outscore n units.

    If one side's distribution function is the k-th power of the other's (a Lehmann alternative), the concordance is
    k / (k + 1), and separation has the probability (n / k) B(n / k, m + 1). At k = 1 that is the exact rank test.
    """
    low, high = 0.0, 1.0
    for _ in range(40):
        middle = (low + high) / 2
        inverse_k = (1 - middle) / middle
        log_chance = max(np.log(a * inverse_k) + betaln(a * inverse_k, b + 1) for a, b in ((m, n), (n, m)))
        low, high = (middle, high) if log_chance < np.log(alpha / 2) else (low, middle)
    return low


def _jackknife(net: Sums, pairs: Sums, inner_net: Sums | float, inner_pairs: Sums) -> tuple[float, float]:
    """Return the concordance and its error. A unit's `net` and `pairs` count the pairs inside it twice."""
    all_net, all_pairs = net.sum() / 2, pairs.sum() / 2
    with np.errstate(invalid="ignore"):
        without = (all_net - net + inner_net) / (all_pairs - pairs + inner_pairs) / 2
    return float(0.5 + all_net / all_pairs / 2), float(np.sqrt((len(net) - 1) * without.var()))


def _effective_count(sizes: Sums) -> float:
    """Return the number of equal units that would give a mean the same variance (Kish)."""
    return float(sizes.sum() ** 2 / (sizes @ sizes))


class _Blocks:
    """Rows that are compared only within their block. Each block is contiguous and sorted by score."""

    def __init__(self, blocks: Indices, scores: Floats) -> None:
        new_block = blocks[1:] != blocks[:-1]
        self.start, self.end = _runs(new_block)
        self.tie_start, self.tie_end = _runs(new_block | (scores[1:] != scores[:-1]))
        self.net_rank = (self.tie_start - self.start) - (self.end - self.tie_end)  # rows below, less rows above

    def net_concordant(self, mask: Mask) -> Indices:
        """Return each row's concordant pairs less its discordant pairs, with the rows on the other side of `mask`."""
        seen = np.concatenate([[0], np.cumsum(mask)])
        among_masked = (seen[self.tie_start] - seen[self.start]) - (seen[self.end] - seen[self.tie_end])
        return self.net_rank * mask - among_masked


def _runs(changes: Mask) -> tuple[Indices, Indices]:
    """Return the start and the end of each row's run, given whether each row differs from the next."""
    edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def _net_concordant(codes: Indices, scores: Floats, blocks: Indices) -> Indices:
    """Extend `_Blocks.net_concordant` to ordered codes, by counting each pair at the highest bit where it differs."""
    net, rows = np.zeros_like(codes), np.arange(len(codes))
    for bit in reversed(range(int(codes.max()).bit_length())):
        mask = (codes[rows] >> bit & 1).astype(bool)
        net[rows] += _Blocks(blocks, scores[rows]).net_concordant(mask)
        split = np.argsort(mask, kind="stable")  # keeps each half of a block contiguous and sorted
        rows, blocks = rows[split], (2 * blocks + mask)[split]
    return net
