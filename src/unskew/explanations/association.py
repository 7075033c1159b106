"""How well a candidate alone predicts the label, and the folds that every score of a scan uses."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, xlogy

from unskew.metrics.groups import Indices

FOLDS = 5
_PRIOR_ROWS = 5  # a value's class shares are shrunk toward those of all rows, as if it had this many more


@dataclass(frozen=True)
class Auroc:
    """A cross-validated AUROC, and the uncorrected p-value of exceeding chance."""

    value: float
    p_value: float


@dataclass(frozen=True)
class FoldedRows:
    """The class, unit and fold of each row, all numbered from 0."""

    labels: Indices
    units: Indices
    folds: Indices

    @classmethod
    def of(cls, labels: Indices, units: Indices, seed: int) -> "FoldedRows":
        """Assign whole units to folds in turn, class by class, so that every fold has every class if it can."""
        _, first_rows, units = np.unique(units, return_index=True, return_inverse=True)
        shuffled = np.random.default_rng(seed).permutation(len(first_rows))
        rarest = np.full(len(first_rows), len(labels) * (labels.max() + 2))  # each unit goes by its rarest class
        np.minimum.at(rarest, units, np.bincount(labels)[labels] * (labels.max() + 1) + labels)
        order = shuffled[rarest[shuffled].argsort(kind="stable")]
        return cls(labels, units, (order.argsort() % FOLDS)[units])

    @property
    def unit_pairs(self) -> int:
        """The number of ordered pairs of different rows that share a unit."""
        sizes = np.bincount(self.units)
        return int((sizes * (sizes - 1)).sum())


def association(values: Indices, rows: FoldedRows) -> Auroc:
    """Score each row by the class shares of its value in the other folds. The AUROC is the mean over the classes."""
    counts = np.zeros((FOLDS, values.max() + 1, rows.labels.max() + 1))
    np.add.at(counts, (rows.folds, values, rows.labels), 1)
    total = counts.sum(axis=0)
    concordant, pairs = np.zeros((2, total.shape[1]))
    for held_out in counts:
        fitted = total - held_out
        prior = fitted.sum(axis=0) / max(fitted.sum(), 1)
        scores = (fitted + _PRIOR_ROWS * prior) / (fitted.sum(axis=1, keepdims=True) + _PRIOR_ROWS)
        negatives = held_out.sum(axis=1, keepdims=True) - held_out
        wins = (np.sign((scores[:, None] - scores[None]).round(12)) + 1) / 2  # value × value × class
        concordant += np.einsum("ak,bk,abk->k", held_out, negatives, wins) / max(held_out.sum(), 1)
        pairs += held_out.sum(axis=0) * negatives.sum(axis=0) / max(held_out.sum(), 1)
    if not (scored := pairs > 0).any():
        return Auroc(0.5, 1)
    value = float(np.mean(concordant[scored] / pairs[scored]))
    return Auroc(value, _independence_p_value(total, _design_effect(values, rows)) if value > 0.5 else 1)


def _independence_p_value(counts: NDArray[np.float64], inflation: float) -> float:
    """Test a table of counts with the smaller of Pearson's χ² and G, since each overstates some sparse tables."""
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = min(((counts - expected) ** 2 / expected).sum(), 2 * xlogy(counts, counts / expected).sum())
    return float(chdtrc((counts.shape[0] - 1) * (counts.shape[1] - 1), statistic / inflation))


def _design_effect(values: Indices, rows: FoldedRows) -> float:
    """Return the factor by which similar rows within a unit inflate the χ² of unrelated columns (Rao and Scott)."""
    if not (pairs := rows.unit_pairs):
        return 1.0
    sizes, class_sizes = np.bincount(rows.units), np.bincount(rows.labels)
    shares, n = np.bincount(values) / len(values), len(values)
    # Both are weighted by one over each value's share, as χ² weights them.
    (_, value), alike = np.unique(np.stack([rows.units, values]), axis=1, return_counts=True)
    agreement = ((alike * (alike - 1)) / shares[value]).sum() / pairs
    plain = ((alike * (alike - 1)).sum() / pairs - shares @ shares) / (1 - shares @ shares)
    correlation = np.clip(max((agreement - 1) / (np.count_nonzero(shares) - 1), plain), 0, 1)
    (_, label), alike = np.unique(np.stack([rows.units, rows.labels]), axis=1, return_counts=True)
    spread = ((alike**2 / class_sizes[label]).sum() - sizes @ sizes / n) / (np.count_nonzero(class_sizes) - 1)
    return float(max(1, 1 + correlation * (spread - 1)))
