"""Proposing slices from a model's errors on held-out rows."""

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.confirming import p_value
from unskew.metrics.contrasts import MIN_ERRORS, contrast
from unskew.metrics.intervals import Floats
from unskew.metrics.measured_slices import MeasurementSearch
from unskew.metrics.slices import Mask, Outcomes, Region

MAX_PER_CLASS = 3
MAX_SLICES = 10
MIN_CONTRAST = 2.5  # standard errors between a slice's error rate and its class's, on the rows that proposed it
COVARIANCE_BONUS = 1.3  # directions computed from the errors alone overfit them, so prefer the covariance
PROMISING_P_VALUE = 0.01  # a p-value on the rows that proposed the slice, so it is optimistic
MEASUREMENT_BONUS = 1.5  # a direction in feature space can imitate the model's own errors, and it explains less
MIN_MEASURED_CONTRAST = 2.0  # after the penalty for the number of measurements that were tried

Projections = NDArray[np.floating]  # how far each row lies along a direction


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
