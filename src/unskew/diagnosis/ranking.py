"""Scoring, flagging and ranking the candidates of a scan (after Drenkow et al. 2025, G-AUDIT).

Association is how well a candidate alone predicts the label. Detectability is how well frozen features predict the
candidate within a class, and one ridge regression per fold serves all candidates.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import stdtr
from scipy.stats import rankdata
from sklearn.linear_model import ridge_regression

from unskew.data.attributes import MAX_LEVELS, OTHER, band_numbers, with_one_spelling
from unskew.data.cells import category, map_distinct, to_numbers
from unskew.data.units import is_id_name, is_unit_name
from unskew.feedback import silenced
from unskew.io.properties import IMAGE_COLUMNS, is_measured
from unskew.metrics.groups import MISSING, Indices
from unskew.metrics.independence import design_effect, independence_p_value
from unskew.metrics.intervals import ALPHA
from unskew.results import ShortcutCandidate

MIN_ROWS = 5  # rarer values are pooled
MAX_VALUES = 50  # and so are all but this many of the most common ones
_BINS, _ROWS_PER_BIN = (3, 8), 100
_MAX_MISSING_MARKERS = 3  # different texts, such as "unknown", in a column of numbers
_MIN_COMMON_SHARE = 0.2
_MIN_ROWS_PER_ID = 20  # a site_id has more rows per value than this, and an image_id or visit_id has fewer
_SENTENCE_WORDS = 8
_TEXT_NAME = re.compile(r"(?:.*[\W_])?(?:notes?|comments?|remarks?|reports?|impressions?|captions?|text)", re.I)
IDENTIFIER, FREE_TEXT = "is an identifier", "is free text"

FOLDS = 5
_PRIOR_ROWS = 5  # a value's class shares are shrunk toward those of all rows, as if it had this many more

Matrix = NDArray[np.floating]

# An image property is detectable by definition, and is often the effect of a column, which is the better attribute.
_PROPERTY_WEIGHT = 0.8
_TARGETS_AT_ONCE = 256  # this bounds the memory that a wide table needs


@dataclass(frozen=True)
class EncodedColumn:
    """A column's values on the scanned rows."""

    values: pd.Series  # as --attribute would group them: categories, or the bands of a number
    codes: Indices  # what the association is computed from. Numbers get finer bins than their bands
    numbers: NDArray[np.float64] | None = None  # only for a continuous column
    missing_markers: tuple[str, ...] = ()  # texts among the numbers, which count as blanks

    def targets(self) -> NDArray[np.bool_]:
        """Return what the features must predict: an indicator per category, or one of exceeding each bin."""
        levels = np.unique(self.codes)
        if self.numbers is None:
            return self.codes[:, None] == (levels[:1] if len(levels) == 2 else levels)
        known = ~np.isnan(self.numbers)
        above = (self.codes[:, None] > np.unique(self.codes[known])[:-1]) & known[:, None]
        return above if known.all() else np.c_[above, ~known]


def standard_cells(cells: pd.Series) -> pd.Series:
    """Spell a column's values as an attribute's are spelled."""
    with silenced():  # the command that takes the column as an attribute gives the note
        return with_one_spelling(map_distinct(cells, lambda cell: category(cell) or MISSING), str(cells.name))


def encode(cells: pd.Series) -> EncodedColumn:
    """Encode `standard_cells`. A column is continuous here exactly if `--attribute` would cut it into bands."""
    distinct = pd.Series(cells[cells != MISSING].unique())
    texts = distinct[np.isnan(to_numbers(distinct))].tolist()
    if len(texts) <= _MAX_MISSING_MARKERS:
        blanked = cells.mask(cells.isin(texts), MISSING).to_frame()
        bands, found = band_numbers(blanked, np.ones(len(cells), dtype=bool), quiet=True)
        for name, numbers in found.items():
            return EncodedColumn(bands[name], _bins(numbers), numbers, tuple(sorted(texts)))
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    values = cells.where(cells.isin(counts.index[counts >= MIN_ROWS][:MAX_VALUES]), OTHER)
    return EncodedColumn(values, pd.factorize(values, sort=True)[0])


def reason_to_skip(cells: pd.Series, encoded: EncodedColumn, units: pd.Series, *, asked_for: bool) -> str | None:
    """Return why a column cannot be scored, as the end of a sentence that starts with its name."""
    name, filled = str(cells.name), cells[cells != MISSING]
    if cells.nunique() == 1:
        return "is blank in every scanned row" if filled.empty else "has the same value in every scanned row"
    if (units != "").all() and cells.nunique() == units.nunique() == len(
        pd.DataFrame({0: cells, 1: units}).value_counts()
    ):
        return "names the unit"
    if not (asked_for or is_measured(name)) and (reason := _identifier_or_text(name, filled, encoded)):
        return reason
    if np.count_nonzero(np.bincount(encoded.codes) >= MIN_ROWS) < 2:
        return f"has no two values with {MIN_ROWS} rows each"
    return None


def determines_label(cells: pd.Series, encoded: EncodedColumn, labels: Indices) -> bool:
    """Return whether each value occurs in one class only, or each class has a range of the numbers to itself."""
    if encoded.numbers is None:
        return bool((pd.Series(labels).groupby(cells.to_numpy()).nunique() == 1).all())
    ranges = pd.Series(encoded.numbers).groupby(labels).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    blanks_in_one_class = len(np.unique(labels[np.isnan(encoded.numbers)])) <= 1
    return bool(blanks_in_one_class and (ranges[1:, 0] > ranges[:-1, 1]).all())


def _identifier_or_text(name: str, filled: pd.Series, encoded: EncodedColumn) -> str | None:
    counts = filled.value_counts()
    if len(counts) <= MAX_LEVELS:
        return None
    if encoded.numbers is not None:
        is_serial = len(counts) == len(filled) and not np.nanmax(encoded.numbers % 1)
        return IDENTIFIER if is_serial else None
    words = pd.Series(counts.index).str.count(r"\S+").mean()
    if words >= _SENTENCE_WORDS or _TEXT_NAME.fullmatch(name):
        return FREE_TEXT
    if len(counts) > len(filled) / 2 or counts[counts >= MIN_ROWS].sum() < _MIN_COMMON_SHARE * len(filled):
        return FREE_TEXT if words >= 3 else IDENTIFIER
    return IDENTIFIER if is_unit_name(name) or (is_id_name(name) and counts.mean() < _MIN_ROWS_PER_ID) else None


def _bins(numbers: NDArray[np.float64]) -> Indices:
    """Cut the numbers at their quantiles, keeping ties together. Blanks get the last bin."""
    count = np.clip(len(numbers) // _ROWS_PER_BIN, *_BINS)
    ranks = pd.Series(numbers).rank()
    bins = ((ranks - 0.5) / ranks.count() * count).fillna(count).to_numpy().astype(np.intp)
    return np.unique(bins, return_inverse=True)[1]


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


def rank_columns(
    cells: pd.DataFrame, columns: Mapping[str, EncodedColumn], features: Matrix, rows: FoldedRows
) -> list[ShortcutCandidate]:
    """Return the flagged candidates and then the others, each with the highest risk first.

    A flag needs both tests to pass with Bonferroni's correction, so the chance of any false flag is at most `ALPHA`.
    """
    visible = (score for targets in _batches(columns) for score in detectability(features, targets, rows))
    candidates = []
    for (name, column), seen in zip(columns.items(), visible, strict=True):
        related = association(column.codes, rows)
        related_p, seen_p = (min(1, score.p_value * len(columns)) if score else 1 for score in (related, seen))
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
    return sorted(candidates, key=lambda one: (not one.flagged, -round(_risk(one), 6), -round(one.association, 6)))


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
