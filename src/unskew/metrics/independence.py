"""The χ² test of whether a column is independent of the label, and the rows that follow a dependence."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats

SIGNIFICANCE = 0.001


def expected_counts(counts: Floats) -> Floats:
    """Return the table of counts that has the same margins, and independent rows and columns."""
    return np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()


def chi_squared(counts: Floats) -> float:
    expected = expected_counts(counts)
    return float(((counts - expected) ** 2 / expected).sum())


def independence_p_value(counts: Floats, inflation: float = 1) -> float:
    """Test a table of counts with the smaller of Pearson's χ² and G, since each overstates some sparse tables."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    statistic = min(chi_squared(counts), 2 * xlogy(counts, counts / expected_counts(counts)).sum())
    freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    return float(chdtrc(freedom, statistic / inflation)) if freedom else 1.0


def design_effect(values: Indices, labels: Indices, units: Indices) -> float:
    """Return the factor by which similar rows within a unit inflate the χ² of unrelated columns (Rao and Scott)."""
    sizes, class_sizes = np.bincount(units), np.bincount(labels)
    if not (pairs := sizes @ (sizes - 1)):
        return 1.0
    shares, n = np.bincount(values) / len(values), len(values)
    # Both are weighted by one over each value's share, as χ² weights them.
    (_, value), alike = np.unique(np.stack([units, values]), axis=1, return_counts=True)
    agreement = ((alike * (alike - 1)) / shares[value]).sum() / pairs
    plain = ((alike * (alike - 1)).sum() / pairs - shares @ shares) / (1 - shares @ shares)
    correlation = np.clip(max((agreement - 1) / (np.count_nonzero(shares) - 1), plain), 0, 1)
    (_, label), alike = np.unique(np.stack([units, labels]), axis=1, return_counts=True)
    spread = ((alike**2 / class_sizes[label]).sum() - sizes @ sizes / n) / (np.count_nonzero(class_sizes) - 1)
    return float(max(1, 1 + correlation * (spread - 1)))


def aligned_rows(groups: Groups) -> NDArray[np.bool_] | None:
    """Return which rows are in groups larger than independence predicts, or None if chance explains the sizes."""
    sizes = groups.sizes.reshape(len(groups.classes), -1).astype(float)
    aligned = (sizes > expected_counts(sizes)).ravel()[groups.ids]
    return None if aligned.all() or independence_p_value(sizes) > SIGNIFICANCE else aligned
