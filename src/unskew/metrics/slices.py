"""Slices: proposing them from a model's errors, and testing them on held-out rows.

A slice is the rows of one class on one side of a hyperplane in feature space, or of a measured threshold.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, xlogy
from scipy.stats import binom, hypergeom, mannwhitneyu, rankdata

from unskew.metrics.groups import Indices, Mask
from unskew.metrics.intervals import Floats, Tally, holm

THRESHOLDS = 32  # per measurement
INDEPENDENT_THRESHOLDS = 4  # neighbouring thresholds select almost the same rows, so they count as about this many
SIGNS = (1, -1)

MAX_PER_CLASS = 3
MAX_SLICES = 10
MIN_CONTRAST = 2.5  # standard errors between a slice's error rate and its class's, on the rows that proposed it
COVARIANCE_BONUS = 1.3  # directions computed from the errors alone overfit them, so prefer the covariance
PROMISING_P_VALUE = 0.01  # a p-value on the rows that proposed the slice, so it is optimistic
MEASUREMENT_BONUS = 1.5  # a direction in feature space can imitate the model's own errors, and it explains less
MIN_MEASURED_CONTRAST = 2.0  # after the penalty for the number of measurements that were tried

Projections = NDArray[np.floating]  # how far each row lies along a direction

MIN_SHARE_RATIO = 2  # the required ratio of class shares; fitting the head to the training rows causes smaller changes

MIN_ERRORS = 3


@dataclass(frozen=True)
class Outcomes:
    """The standardised features, labels, logits and units of some rows, and any measurements of their images."""

    features: NDArray[np.float32]
    labels: Indices
    logits: NDArray[np.float32]
    units: Indices
    measurements: NDArray[np.float32] | None = None  # rows × measurements

    @property
    def predictions(self) -> Indices:
        return self.logits.argmax(axis=1)

    @property
    def confidence(self) -> Floats:
        return softmax(self.logits.astype(float), axis=1).max(axis=1)

    @property
    def wrong(self) -> Mask:
        return self.labels != self.predictions

    def take(self, rows: Mask) -> "Outcomes":
        return Outcomes(*(values[rows] for values in vars(self).values() if values is not None))


class Axis(NamedTuple):
    """The direction in which one measurement rises (`sign` is 1) or falls (-1)."""

    column: int
    sign: int


@dataclass(frozen=True)
class Region:
    """The rows beyond a threshold along a direction. Its rows of class `label` form a slice."""

    label: int
    direction: NDArray[np.float32] | Axis
    threshold: float
    contrast: float
    is_mark: bool = False  # whether it is defined by one isolated spot of the images, which goes with the label

    def signed_distance(self, rows: Outcomes) -> Floats:
        """Return each row's signed offset from the threshold, which is positive inside the region."""
        if not isinstance(self.direction, Axis):
            return rows.features @ self.direction - self.threshold
        assert rows.measurements is not None
        return self.direction.sign * rows.measurements[:, self.direction.column].astype(float) - self.threshold


def region_masks(regions: list[Region], rows: Outcomes) -> list[Mask]:
    """Return, for each region, the rows of any label that are in it and in no earlier region of the same class."""
    taken: dict[int, Mask] = {}
    found = []
    for region in regions:
        inside, earlier = (
            region.signed_distance(rows) > 0,
            taken.get(region.label, np.zeros(len(rows.labels), dtype=bool)),
        )
        found.append(inside & ~earlier)
        taken[region.label] = inside | earlier
    return found


def assign(regions: list[Region], rows: Outcomes) -> Indices:
    """Return each row's slice index, or -1 if it is in none."""
    slices = np.full(len(rows.labels), -1)
    for index, (region, inside) in enumerate(zip(regions, region_masks(regions, rows), strict=True)):
        slices[inside & (rows.labels == region.label)] = index
    return slices


class MeasurementSearch:
    """All candidate slices, as arrays of the shape signs × measurements × thresholds.

    `prior` has a positive weight for each measurement. One with a higher weight needs less evidence to be chosen.
    Of the rows outside `fitting`, such as training rows, only the labels and measurements are used.
    """

    def __init__(self, rows: Outcomes, fitting: Mask, prior: Floats) -> None:
        assert rows.measurements is not None
        self.labels, self.predictions, self.wrong = rows.labels, rows.predictions[fitting], rows.wrong[fitting]
        self.prior = prior / prior.sum()
        self.thresholds = np.stack([_thresholds(values) for values in rows.measurements.T])
        pairs = zip(self.thresholds, rows.measurements.T, strict=True)
        self.all_bins = np.column_stack([np.searchsorted(*pair).astype(np.uint8) for pair in pairs])
        self.bins = self.all_bins[fitting]
        self.all_sizes, self.sizes = _count(self.all_bins), _count(self.bins)

    def best_region(self, label: int, among: Mask, columns: Mask | None = None) -> Region:
        """Return the best slice among these fitting rows and columns. A low prior reduces its contrast."""
        wrong = among & self.wrong
        evidence = contrast(_count(self.bins[wrong]), _count(self.bins[among]), wrong.sum(), among.sum()) ** 2
        scores = evidence + 2 * np.log(self._probabilities(label))
        if columns is not None:
            scores[:, ~columns] = -np.inf
        side, column, index = np.unravel_index(scores.argmax(), scores.shape)
        sign, threshold = SIGNS[side], float(self.thresholds[column, index])
        return Region(label, Axis(int(column), sign), sign * threshold, float(np.sqrt(max(0, scores.max()))))

    def _probabilities(self, label: int) -> Floats:
        """Return each candidate's prior probability of being a slice of this class.

        A shortcut goes with the label and with the prediction, in rows of every class. Half of the probability goes
        to the measurements that do so most, each at its best threshold, and the other half is spread over all.
        """
        strengths = _separation(self.all_bins, self.all_sizes, self.labels == label)
        strengths += _separation(self.bins, self.sizes, self.predictions == label)
        best = strengths.max(axis=2) + 2 * np.log(self.prior)
        by_rank = 1 / rankdata(-best).reshape(best.shape) ** 2
        is_best = np.arange(THRESHOLDS) == strengths.argmax(axis=2, keepdims=True)
        spread = self.prior[:, None] / (len(SIGNS) * INDEPENDENT_THRESHOLDS)
        return (is_best * by_rank[..., None] / by_rank.sum() + spread) / 2


def _separation(bins: NDArray[np.uint8], sizes: NDArray[np.intp], own: Mask) -> Floats:
    """Return the squared contrast with which each candidate selects the rows outside `own`."""
    return contrast(sizes - _count(bins[own]), sizes, int(np.sum(~own)), len(own)) ** 2


def _count(bins: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return how many rows are above, and how many below, each threshold. `bins` counts the thresholds below a row."""
    columns, width = bins.shape[1], THRESHOLDS + 1
    counts = np.bincount((bins + width * np.arange(columns)).ravel(), minlength=columns * width)
    below = counts.reshape(columns, width).cumsum(axis=1)[:, :-1]
    return np.stack([len(bins) - below, below])


def _thresholds(values: NDArray[np.float32]) -> Floats:
    """Return the middle of the widest gap in each equal part of the sorted values, padded with infinity."""
    ordered = np.sort(values).astype(float)
    gaps = np.diff(ordered)
    parts = [part for part in np.array_split(np.arange(len(gaps)), THRESHOLDS) if gaps[part].any()]
    found = [ordered[widest := part[gaps[part].argmax()]] + gaps[widest] / 2 for part in parts]
    return np.r_[found, np.full(THRESHOLDS - len(found), np.inf)]


def propose(fitting: Outcomes, search: MeasurementSearch | None = None) -> list[Region]:
    """Return the most promising regions. Each is searched for among the rows outside its class's earlier regions.

    With `search`, which must have these fitting rows, a region may also be a threshold on one measurement.
    """
    regions = []
    for label in np.unique(fitting.labels).tolist():
        rest = fitting.labels == label
        for _ in range(MAX_PER_CLASS):
            region = _best_region(fitting, rest, label, search)
            if region is None:
                break
            regions.append(region)
            rest &= region.signed_distance(fitting) <= 0
    strongest = sorted(regions, key=lambda region: -region.contrast)[:MAX_SLICES]
    return [region for region in regions if any(region is kept for kept in strongest)]


def _best_region(fitting: Outcomes, among: Mask, label: int, search: MeasurementSearch | None) -> Region | None:
    rows = fitting.take(among)
    wrong = rows.wrong
    if wrong.sum() < MIN_ERRORS or (~wrong).sum() < MIN_ERRORS:
        return None
    covariance = _covariance_direction(fitting, label, int(np.bincount(rows.predictions[wrong]).argmax()))
    candidates = [(covariance, rows.features @ covariance)]
    candidates += [_error_direction(rows, errors) for errors in _error_clusters(rows) if errors.sum() >= MIN_ERRORS]
    regions = [
        _threshold_region(label, direction, projections, wrong, fitting) for direction, projections in candidates
    ]
    best = max(regions, key=lambda region: region.contrast * (COVARIANCE_BONUS if region is regions[0] else 1))
    choices = [best] if best.contrast >= MIN_CONTRAST else []
    if search and (measured := search.best_region(label, among)).contrast >= MIN_MEASURED_CONTRAST:
        choices.insert(0 if measured.contrast * MEASUREMENT_BONUS >= best.contrast else 1, measured)
    class_error_rate = fitting.wrong[fitting.labels == label].mean()
    for region in choices:
        inside = region.signed_distance(rows) > 0
        if wrong[inside].sum() > class_error_rate * inside.sum():
            return region
    return None


def _covariance_direction(rows: Outcomes, label: int, other: int) -> NDArray[np.float32]:
    """Return the covariance of the features with the logit difference of two classes, summed over both classes.

    A shortcut varies within both classes, while anything specific to one class's errors averages out.
    """
    logit_gap = rows.logits[:, other] - rows.logits[:, label]
    classes = [mask for mask in (rows.labels == label, rows.labels == other) if mask.any()]
    return np.sum([(logit_gap[mask] - logit_gap[mask].mean()) @ rows.features[mask] for mask in classes], axis=0)


def _error_clusters(rows: Outcomes) -> list[Mask]:
    """Return masks of all errors and of each side of their principal axis, since a class may fail in several ways."""
    centred = rows.features[rows.wrong] - rows.features[rows.wrong].mean(axis=0)
    side = np.zeros_like(rows.wrong)
    side[rows.wrong] = centred @ np.linalg.svd(centred[:1000], full_matrices=False)[2][0] > 0
    return [rows.wrong, side, rows.wrong & ~side]


def _error_direction(rows: Outcomes, errors: Mask) -> tuple[NDArray[np.float32], Projections]:
    """Return the direction from the correct rows' mean to the errors' mean, and leave-one-out projections on it."""
    right = ~rows.wrong
    means = [rows.features[mask].mean(axis=0) for mask in (errors, right)]
    projections = rows.features @ (means[0] - means[1])
    for sign, mask, mean in zip((1, -1), (errors, right), means, strict=True):
        own = rows.features[mask]
        projections[mask] -= sign * (own * (own - mean)).sum(axis=1) / (len(own) - 1)
    return means[0] - means[1], projections


def _threshold_region(
    label: int, direction: NDArray[np.float32], projections: Projections, wrong: Mask, fitting: Outcomes
) -> Region:
    """Return the region where the class's errors are most concentrated. `projections` and `wrong` cover its rows.

    If the region holds only the errors, it looks like label noise. The threshold then moves to where errors are also
    more frequent among rows of every label, such as the edge of an artifact that only the class's other rows have.
    """
    ordered = np.sort(projections)
    cuts = (ordered[:-1] + ordered[1:]) / 2
    others = fitting.labels != label
    all_projections = fitting.features @ direction
    own = _contrasts(projections, wrong, cuts)
    joint = np.minimum(
        own, _contrasts(np.r_[projections, all_projections[others]], np.r_[wrong, fitting.wrong[others]], cuts)
    )
    best = cuts[own.argmax()]
    if joint.max() > MIN_CONTRAST and p_value(label, all_projections > best, fitting) > PROMISING_P_VALUE:
        best = cuts[joint.argmax()]
    return Region(label, direction, float(best), float(own.max()))


def _contrasts(projections: Projections, wrong: Mask, cuts: Projections) -> Floats:
    """Return, for each cut, a likelihood-ratio z-score for errors being more frequent above it than below it."""
    order = projections.argsort()
    below = np.searchsorted(projections[order], cuts, side="right")
    errors = wrong.sum() - np.r_[0, np.cumsum(wrong[order])][below]
    return contrast(errors, len(order) - below, wrong.sum(), len(order))


def confirm(regions: list[Region], held_out: Outcomes, training: Outcomes | None = None) -> list[float]:
    """Return each slice's p-value, with Holm's correction for the number of slices.

    Pass `training` only if the features were not learned from its labels, because training moves mislabelled rows.
    """
    shares: list[float | None] = [None] * len(regions)
    if training is not None:
        shares = [
            (np.sum(training.labels[inside] == region.label) + 1) / (inside.sum() + 2)
            for region, inside in zip(regions, region_masks(regions, training), strict=True)
        ]
    parts = zip(regions, region_masks(regions, held_out), shares, strict=True)
    p_values = np.array(
        [p_value(region.label, inside, held_out, share, is_mark=region.is_mark) for region, inside, share in parts]
    )
    return holm(p_values).tolist()


def p_value(
    label: int, inside: Mask, rows: Outcomes, training_share: float | None = None, *, is_mark: bool = False
) -> float:
    """Return the p-value of the claim that the model fails on a slice for a reason other than random label noise.

    The slice must have more errors than the rest of its class. Mislabelled rows pass that test too, because they look
    like another class and so form a region. Unless the region is a mark, one of the following must also hold:

    - the region has a higher error rate than the other rows, counting rows of every label;
    - its error rate exceeds the share of other classes outside it, as when an artifact appears on one class only;
    - the model is less confident of the slice's errors than of the region's correct rows with the same prediction;
    - the class's share of the region is far above `training_share`, as when a shortcut holds only in training.
    """
    of_class = rows.labels == label
    within_class = _more_errors(rows.wrong[of_class], inside[of_class], rows.units[of_class])
    errors = inside & of_class & rows.wrong
    if not errors.any():
        return 1.0
    if is_mark:
        return within_class
    same_prediction = rows.predictions == np.bincount(rows.predictions[errors]).argmax()
    less_confident = _less_confident(
        rows.take(errors & same_prediction), rows.take(inside & same_prediction & ~rows.wrong)
    )
    overall = _more_errors(rows.wrong, inside, rows.units)
    one_sided = _more_errors(np.where(inside, rows.wrong, ~of_class), inside, rows.units)
    reasons = [overall, one_sided, less_confident]
    if training_share is not None:
        reasons.append(_share_exceeds(of_class[inside], min(1.0, MIN_SHARE_RATIO * training_share), rows.units[inside]))
    return max(within_class, min(1.0, len(reasons) * min(reasons)))


def _share_exceeds(selected: Mask, share: float, units: Indices) -> float:
    """Return the one-sided binomial p-value that more than `share` of the rows are selected, at the effective size."""
    size = max(1, round(Tally.of(selected, np.zeros_like(units), 1, units).effective_size()[0]))
    return float(binom.sf(round(size * selected.mean()) - 1, size, share))


def _more_errors(wrong: Mask, inside: Mask, units: Indices) -> float:
    """Return Fisher's one-sided p-value, with each side's counts scaled down to its effective sample size."""
    if inside.all() or not inside.any():
        return 1.0
    tally = Tally.of(~wrong, inside.astype(np.intp), 2, units)
    sizes = np.maximum(1, np.round(tally.effective_size()))
    errors = np.round(sizes * (1 - tally.accuracy))
    return float(hypergeom.sf(errors[1] - 1, sizes.sum(), errors.sum(), sizes[1]))


def _less_confident(first: Outcomes, second: Outcomes) -> float:
    """Return the one-sided Mann-Whitney p-value that `first` has lower mean confidences per unit than `second`."""
    if not len(first.labels) or not len(second.labels):
        return 1.0
    unit_indices = [np.unique(rows.units, return_inverse=True)[1] for rows in (first, second)]
    means = [
        np.bincount(at, rows.confidence) / np.bincount(at)
        for at, rows in zip(unit_indices, (first, second), strict=True)
    ]
    return float(np.nan_to_num(mannwhitneyu(*means, alternative="less").pvalue, nan=1.0))


def contrast(errors: np.ndarray, rows: np.ndarray | int, all_errors: int, all_rows: int) -> Floats:
    """Return a likelihood-ratio z-score for each part, which is 0 unless its error rate exceeds that of the rest."""
    others, inside, outside = all_errors - errors, np.maximum(rows, 1), np.maximum(all_rows - rows, 1)
    gain = _log_likelihood(errors, inside) + _log_likelihood(others, outside) - _log_likelihood(all_errors, all_rows)
    gain[(errors / inside <= others / outside) | (errors < MIN_ERRORS)] = 0
    return np.sqrt(2 * gain.clip(min=0))


def _log_likelihood(errors: np.ndarray | int, rows: np.ndarray | int) -> Floats:
    return xlogy(errors, errors / rows) + xlogy(rows - errors, 1 - errors / rows)
