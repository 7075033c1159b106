"""Scoring, flagging and ranking the candidates of a scan (after Drenkow et al. 2025, G-AUDIT).

Association is how well a candidate alone predicts the label. Detectability is how well frozen features predict the
candidate within a class, and one ridge regression per fold serves all candidates.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtr
from scipy.stats import rankdata
from sklearn.linear_model import ridge_regression

from unskew.diagnosis.columns import EncodedColumn, determines_label
from unskew.io.properties import IMAGE_COLUMNS, is_measured
from unskew.metrics.groups import Indices
from unskew.metrics.independence import design_effect, independence_p_value
from unskew.metrics.intervals import ALPHA
from unskew.results import ShortcutCandidate

FOLDS = 5
_PRIOR_ROWS = 5  # a value's class shares are shrunk toward those of all rows, as if it had this many more

Matrix = NDArray[np.floating]

# An image property is detectable by definition, and is often the effect of a column, which is the better attribute.
_PROPERTY_WEIGHT = 0.8
_TARGETS_AT_ONCE = 256  # this bounds the memory that a wide table needs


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
    inputs = (features - features.mean(axis=0)) / spread.clip(min=1e-2 * features.std(axis=0) + 1e-30)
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


def score_columns(
    cells: pd.DataFrame, columns: Mapping[str, EncodedColumn], features: Matrix, rows: FoldedRows, labels: int = 1
) -> list[ShortcutCandidate]:
    """Score each column against one of this many `labels`.

    A flag needs both tests to pass with Bonferroni's correction, so the chance of any false flag is at most `ALPHA`.
    """
    tests = len(columns) * labels
    visible = (score for targets in _batches(columns) for score in detectability(features, targets, rows))
    candidates = []
    for (name, column), seen in zip(columns.items(), visible, strict=True):
        related = association(column.codes, rows)
        related_p, seen_p = (min(1, score.p_value * tests) if score else 1 for score in (related, seen))
        determines = related_p <= ALPHA and determines_label(cells[name], column, rows.labels)
        candidates.append(
            ShortcutCandidate(
                name=name,
                association=related.value,
                detectability=seen.value if seen else None,
                # A table's column that determines the label may be the label's source. A file's property cannot be.
                flagged=is_measured(name) if determines else max(related_p, seen_p) <= ALPHA,
                association_p_value=related_p,
                detectability_p_value=seen_p if seen else None,
                determines_label=determines,
            )
        )
    return candidates


def ranked(candidates: list[ShortcutCandidate]) -> list[ShortcutCandidate]:
    """Return the flagged candidates and then the others, each with the highest risk first. A column comes once."""

    def order(candidate: ShortcutCandidate) -> tuple[bool, float, float]:
        return not candidate.flagged, -round(_risk(candidate), 6), -round(candidate.association, 6)

    by_name: dict[str, ShortcutCandidate] = {}
    for candidate in sorted(candidates, key=order):
        by_name.setdefault(candidate.name, candidate)
    return list(by_name.values())


def _risk(candidate: ShortcutCandidate) -> float:
    """Multiply the two AUROCs' gains over chance, each scaled to run from 0 to 1."""
    seen = 1 if candidate.determines_label else candidate.detectability or 0
    weight = _PROPERTY_WEIGHT if candidate.name in IMAGE_COLUMNS and not candidate.determines_label else 1
    return weight * max(0, 2 * candidate.association - 1) * max(0, 2 * seen - 1)


def _batches(columns: Mapping[str, EncodedColumn]) -> Iterator[list[NDArray[np.bool_]]]:
    batch = []
    for column in columns.values():
        batch.append(column.targets())
        if sum(targets.shape[1] for targets in batch) >= _TARGETS_AT_ONCE:
            yield batch
            batch = []
    yield batch
