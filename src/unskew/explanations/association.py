"""How well a candidate alone predicts the label, and the folds that every score of a scan uses."""

from dataclasses import dataclass

import numpy as np

from unskew.metrics.groups import Indices
from unskew.metrics.independence import design_effect, independence_p_value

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
    if value <= 0.5:
        return Auroc(value, 1)
    return Auroc(value, independence_p_value(total, design_effect(values, rows.labels, rows.units)))
