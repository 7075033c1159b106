"""How well frozen features predict each candidate within a class. One ridge regression per fold serves them all."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtr
from scipy.stats import rankdata
from sklearn.linear_model import ridge_regression

from unskew.explanations.association import FOLDS, Auroc, FoldedRows
from unskew.metrics.groups import Indices

Matrix = NDArray[np.floating]


def detectability(features: Matrix, targets: Sequence[NDArray[np.bool_]], rows: FoldedRows) -> list[Auroc | None]:
    """Return an AUROC for each candidate, whose target is an N×values matrix of indicators.

    Only pairs of rows of one class are compared, so a candidate gains nothing from following the label. The result is
    None for a candidate that varies within no class, and if there are too few units.
    """
    if not targets:
        return []
    stacked = np.hstack(targets).astype(np.float32)
    predictions = _out_of_fold(features, stacked, rows)
    ranks = np.empty(predictions.shape)  # between -0.5 and 0.5 within each class
    for label in np.unique(rows.labels):
        members = rows.labels == label
        ranks[members] = (rankdata(predictions[members], axis=0) - 0.5) / members.sum() - 0.5
    ends = np.cumsum([target.shape[1] for target in targets])[:-1]
    parts = (np.hsplit(matrix, ends) for matrix in (_centred(stacked.astype(float), rows.labels), ranks))
    return [_auroc(target, rank, rows) for target, rank in zip(*parts, strict=True)]


def _out_of_fold(features: Matrix, targets: Matrix, rows: FoldedRows) -> Matrix:
    """Predict each fold's targets from the other folds, after subtracting the class means of those folds."""
    spread = _centred(features, rows.labels).std(axis=0)
    inputs = (features - features.mean(axis=0)) / spread.clip(min=1e-4 * spread.max() + 1e-30)
    penalty = inputs.shape[1]  # the best one if the standardised features explain half of a target's variance
    predictions = np.zeros_like(targets)
    for fold in range(FOLDS):
        fitted = rows.folds != fold
        if fitted.any() and not fitted.all():
            x, y = _centred(inputs, rows.labels, fitted), _centred(targets, rows.labels, fitted)
            predictions[~fitted] = (
                x[~fitted] @ ridge_regression(x[fitted], y[fitted], penalty).reshape(y.shape[1], -1).T
            )
    return predictions


def _auroc(targets: Matrix, ranks: Matrix, rows: FoldedRows) -> Auroc | None:
    """Compute the AUROC from centred indicators and ranks, and test it as if the units' ranks were random."""
    pairs = (targets**2).sum()
    cells, sizes = np.unique(np.stack([rows.labels, rows.units]), axis=1, return_counts=True)
    classes, units = len(np.unique(cells[0])), sizes.sum() ** 2 / (sizes @ sizes)  # the effective number of units
    if pairs < 1e-9 or units < classes + 1:
        return None
    excess = (targets * ranks).sum()
    target_products, rank_products = targets.T @ targets, ranks.T @ ranks
    variance = (target_products * rank_products).sum() / len(ranks)
    unit_sizes = np.bincount(rows.units)
    if unit_pairs := unit_sizes @ (unit_sizes - 1):  # ordered pairs of different rows that share a unit
        unit_targets, unit_ranks = _sums(targets, rows.units), _sums(ranks, rows.units)
        shared = (unit_targets.T @ unit_targets - target_products) * (unit_ranks.T @ unit_ranks - rank_products)
        variance += max(0, shared.sum() / unit_pairs)
    # Each pair of folds contributes twice, once with each fold held out, which can double the variance.
    error = np.sqrt(2 * variance * units / (units - classes))
    p_value = stdtr(units - classes, -excess / error) if error else 1
    return Auroc(float(np.clip(0.5 + excess / pairs, 0, 1)), float(p_value))


def _centred(matrix: Matrix, labels: Indices, fitted: NDArray[np.bool_] | None = None) -> Matrix:
    """Subtract each class's mean over the `fitted` rows, or over all rows."""
    weights = np.ones(len(labels)) if fitted is None else fitted.astype(float)
    means = _sums(matrix, labels, weights) / np.bincount(labels, weights).clip(min=1)[:, None]
    return matrix - means.astype(matrix.dtype)[labels]


def _sums(matrix: Matrix, ids: Indices, weights: Matrix | None = None) -> Matrix:
    weights = np.ones(len(ids)) if weights is None else weights
    return sparse.csr_array((weights, (ids, np.arange(len(ids))))) @ matrix
