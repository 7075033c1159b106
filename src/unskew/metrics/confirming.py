"""Significance tests, on held-out rows, of whether a model fails on a slice."""

import numpy as np
from scipy.stats import binom, hypergeom, mannwhitneyu

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Tally, holm
from unskew.metrics.slices import Mask, Outcomes, Region, region_masks

MIN_SHARE_RATIO = 2  # the required ratio of class shares; fitting the head to the training rows causes smaller changes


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
