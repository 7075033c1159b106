"""Confidence intervals for accuracies that remain valid for small groups and for correlated rows of one unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtri, stdtrit

from unskew.metrics.groups import Indices

Floats = NDArray[np.float64]
ALPHA = 0.05


@dataclass(frozen=True)
class Tally:
    """The per-group counts and statistics from which intervals are computed."""

    rows: Indices
    units: Indices
    accuracy: Floats  # NaN for a group without rows
    variance: Floats  # of the accuracy, robust to correlation within a unit
    min_size: Floats  # (Σm)²/Σm² for unit sizes m: the effective size if all rows of a unit were copies

    @classmethod
    def of(cls, correct: NDArray[np.bool_] | Floats, ids: Indices, count: int, units: Indices | None = None) -> Self:
        """Count the rows of `count` groups. Without `units`, every row is its own unit."""
        rows = np.bincount(ids, minlength=count)
        accuracy = _ratio(np.bincount(ids, correct, count), rows)
        if units is None:
            return cls(rows, rows, accuracy, _ratio(accuracy * (1 - accuracy), rows), rows.astype(float))
        cells, cell_of_row = np.unique(units * count + ids, return_inverse=True)
        residuals = np.bincount(cell_of_row, correct - accuracy[ids])
        unit_counts = np.bincount(cells % count, minlength=count)
        squares = np.bincount(cells % count, residuals**2, count)
        variance = _ratio(squares * unit_counts, rows**2.0 * (unit_counts - 1))
        min_size = _ratio(rows**2.0, np.bincount(cells % count, np.bincount(cell_of_row) ** 2, count))
        return cls(rows, unit_counts, accuracy, variance, min_size)

    def effective_size(self, alpha: float = ALPHA, spread: Floats | None = None) -> Floats:
        """Return the number of independent rows that would estimate each group's accuracy as precisely.

        `spread` is the variance of one row's value. Give it if the values are not all 0 or 1.
        """
        spread = self.accuracy * (1 - self.accuracy) if spread is None else spread
        size = np.where(self.variance > 1e-15, _ratio(spread, self.variance), self.units)
        # The variance is itself estimated from few units. A single unit gets the same penalty as two.
        penalty = (ndtri(1 - alpha / 2) / stdtrit(np.maximum(self.units - 1, 1), 1 - alpha / 2)) ** 2
        return np.maximum(np.clip(size, self.units, self.rows) * penalty, self.min_size)

    def wilson(self, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        """Return each group's Wilson score interval."""
        p, shrinkage = self.accuracy, _ratio(ndtri(1 - alpha / 2) ** 2, self.effective_size(alpha))
        centre = (p + shrinkage / 2) / (1 + shrinkage)
        half = np.sqrt(shrinkage * p * (1 - p) + shrinkage**2 / 4) / (1 + shrinkage)
        return np.where(p == 0, 0, centre - half), np.where(p == 1, 1, centre + half)

    def clopper_pearson(self, alpha: float = ALPHA) -> tuple[Floats, Floats]:
        """Return each group's exact interval. It is wider than Wilson's, which undercovers with very few errors."""
        size = self.effective_size(alpha)
        right, wrong = size * self.accuracy, size * (1 - self.accuracy)
        low = np.where(right == 0, 0, betaincinv(right, wrong + 1, alpha / 2))
        return low, np.where(wrong == 0, 1, betaincinv(right + 1, wrong, 1 - alpha / 2))


def worst_interval(tally: Tally) -> tuple[float, float]:
    """Return the lowest lower bound and the lowest upper bound, the latter corrected for the number of groups."""
    present = np.count_nonzero(tally.rows)
    return float(np.nanmin(tally.wilson()[0])), float(np.nanmin(tally.wilson(ALPHA / present)[1]))


def weighted_mean(tally: Tally, weights: Floats, inflation: float = 1.0) -> tuple[float, tuple[float, float]]:
    """Return a weighted mean of the groups' accuracies, with their Wilson bounds combined in quadrature (MOVER)."""
    used = weights > 0
    weights, accuracy = weights[used] / weights.sum(), tally.accuracy[used]
    low, high = (bound[used] for bound in tally.wilson())
    mean = min(1.0, float(weights @ accuracy))
    below, above = (inflation * float(np.linalg.norm(weights * side)) for side in (accuracy - low, high - accuracy))
    return mean, (max(0.0, mean - below), min(1.0, mean + above))


def shared_unit_inflation(
    tally: Tally, weights: Floats, correct: NDArray[np.bool_], ids: Indices, units: Indices | None
) -> float:
    """Return the factor that widens a weighted mean's interval when a unit has rows in several groups."""
    if units is None:
        return 1.0
    residuals = (correct - tally.accuracy[ids]) * weights[ids] / tally.rows[ids]
    apart = np.sum(np.bincount(np.unique(units * len(weights) + ids, return_inverse=True)[1], residuals) ** 2)
    together = np.sum(np.bincount(units, residuals) ** 2)
    return float(np.sqrt(max(1.0, together / apart))) if apart > 1e-15 else 1.0


def holm(p_values: Floats) -> Floats:
    """Return the p-values with Holm's correction for their number."""
    order = np.argsort(p_values)
    steps = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(steps, 1)[np.argsort(order)]


def holm_levels(p_values: Floats, alpha: float = ALPHA) -> Floats:
    """Return the level at which Holm's method judges each test. An interval at that level agrees with its test.

    The level rises after each significant test, and stays where it is from the first one that is not.
    """
    significant = np.count_nonzero(holm(p_values) < alpha)
    ranks = p_values.argsort(kind="stable").argsort()
    return alpha / (len(p_values) - np.minimum(ranks, significant))


def _ratio(top: NDArray[np.number] | float, bottom: NDArray[np.number]) -> Floats:
    return np.divide(top, bottom, out=np.full(bottom.shape, np.nan), where=bottom > 0)
