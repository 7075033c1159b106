"""Slices of a class where a model fails: proposed on some held-out rows, and confirmed on others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import xlogy
from scipy.stats import hypergeom, mannwhitneyu

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats, Tally

Marks = NDArray[np.bool_]

FEWEST_ERRORS = 3
MOST_A_CLASS = 3
MOST_SLICES = 10
LEAST_CONTRAST = 2.5  # standard errors between a slice's error rate and its class's, on the rows that proposed it


@dataclass(frozen=True)
class Outcomes:
    """A model's view of some rows. `features` are standardised; `confidence` is its prediction's probability."""

    features: NDArray[np.float32]
    labels: Indices
    predictions: Indices
    confidence: Floats
    units: Indices

    @property
    def wrong(self) -> Marks:
        return self.labels != self.predictions

    def take(self, rows: Marks) -> "Outcomes":
        return Outcomes(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Region:
    """One side of a plane in feature space. Its rows of class `label` are a slice."""

    label: int
    direction: NDArray[np.float32]
    threshold: float
    contrast: float

    def depth(self, features: NDArray[np.float32]) -> Floats:
        """Above zero inside the region."""
        return features @ self.direction - self.threshold


def propose(fitting: Outcomes, class_means: NDArray[np.float32]) -> list[Region]:
    """The most promising regions, each found among the rows that its class's earlier ones left.

    `class_means` are the training rows' mean features. A shortcut shows in their differences, with little noise.
    """
    regions = []
    for label in np.unique(fitting.labels).tolist():
        rest = fitting.take(fitting.labels == label)
        for _ in range(MOST_A_CLASS):
            region = _best_region(rest, label, class_means)
            if region is None:
                break
            regions.append(region)
            rest = rest.take(region.depth(rest.features) <= 0)
    strongest = sorted(regions, key=lambda region: -region.contrast)[:MOST_SLICES]
    return [region for region in regions if any(region is kept for kept in strongest)]


def assign(regions: list[Region], features: NDArray[np.float32], labels: Indices) -> Indices:
    """Each row's slice, which is the first of its class that holds it, or -1."""
    slices = np.full(len(labels), -1)
    for place, region in reversed(list(enumerate(regions))):
        slices[(labels == region.label) & (region.depth(features) > 0)] = place
    return slices


def chance_of(region: Region, members: Marks, rows: Outcomes) -> float:
    """The p-value, on fresh rows, of the claim that the model fails on a slice, and not through random wrong labels.

    The slice must be behind the rest of its class. But so are a class's mislabelled rows, which look like another
    class and thus form a region. So one of two things must hold as well, neither of which random label noise gives:
    the region has more errors than the rest when rows of every label are counted; or the model is less sure of the
    slice's errors than of the region's rows that it rightly gives the same prediction.
    """
    inside, of_class = region.depth(rows.features) > 0, rows.labels == region.label
    behind = _more_errors(rows.take(of_class), members[of_class])
    errors = members & rows.wrong
    if not errors.any():
        return 1.0
    called = rows.predictions == np.bincount(rows.predictions[errors]).argmax()
    doubted = _less_sure(rows.take(errors & called), rows.take(inside & called & ~rows.wrong))
    return max(behind, min(1.0, 2 * _more_errors(rows, inside), 2 * doubted))


def holm(chances: list[float]) -> list[float]:
    """p-values corrected for their number."""
    order = np.argsort(chances)
    corrected = np.empty(len(chances))
    corrected[order] = np.maximum.accumulate(np.array(chances)[order] * np.arange(len(chances), 0, -1))
    return corrected.clip(max=1).tolist()


def _best_region(rows: Outcomes, label: int, class_means: NDArray[np.float32]) -> Region | None:
    wrong = rows.wrong
    if wrong.sum() < FEWEST_ERRORS or (~wrong).sum() < FEWEST_ERRORS:
        return None
    mistaken_for = np.bincount(rows.predictions[wrong]).argmax()
    between_classes = class_means[mistaken_for] - class_means[label]
    candidates = [(between_classes, rows.features @ between_classes)]
    candidates += [_towards(rows, errors) for errors in _kinds_of_error(rows) if errors.sum() >= FEWEST_ERRORS]
    regions = [Region(label, direction, *_cut(depths, wrong)) for direction, depths in candidates]
    best = max(regions, key=lambda region: region.contrast)
    return best if best.contrast >= LEAST_CONTRAST else None


def _kinds_of_error(rows: Outcomes) -> list[Marks]:
    """All the errors, and the two sides of their main axis, since a class may fail in more than one way."""
    centred = rows.features[rows.wrong] - rows.features[rows.wrong].mean(axis=0)
    side = np.zeros_like(rows.wrong)
    side[rows.wrong] = centred @ np.linalg.svd(centred[:1000], full_matrices=False)[2][0] > 0
    return [rows.wrong, side, rows.wrong & ~side]


def _towards(rows: Outcomes, errors: Marks) -> tuple[NDArray[np.float32], Floats]:
    """From the right rows' mean to these errors'. Each row's depth leaves that row out, as a fresh row's would."""
    right = ~rows.wrong
    means = [rows.features[marked].mean(axis=0) for marked in (errors, right)]
    depths = rows.features @ (means[0] - means[1])
    for sign, marked, mean in zip((1, -1), (errors, right), means, strict=True):
        own = rows.features[marked]
        depths[marked] -= sign * (own * (own - mean)).sum(axis=1) / (len(own) - 1)
    return means[0] - means[1], depths


def _cut(depths: Floats, wrong: Marks) -> tuple[float, float]:
    """The threshold above which errors are most clearly commoner, by the likelihood ratio, and that ratio as a z."""
    order = np.argsort(-depths, kind="stable")
    inside, errors = np.arange(1, len(order)), np.cumsum(wrong[order])[:-1]
    outside, others = len(order) - inside, wrong.sum() - errors
    gain = _likelihood(errors, inside) + _likelihood(others, outside) - _likelihood(wrong.sum(), len(order))
    gain[(errors / inside <= others / outside) | (errors < FEWEST_ERRORS)] = 0
    best = int(gain.argmax())
    return float(depths[order[best : best + 2]].mean()), float(np.sqrt(2 * max(0, gain[best])))


def _likelihood(errors: np.ndarray, rows: np.ndarray | int) -> Floats:
    return xlogy(errors, errors / rows) + xlogy(rows - errors, 1 - errors / rows)


def _more_errors(rows: Outcomes, inside: Marks) -> float:
    """Fisher's one-sided test, with each side's counts shrunk to its effective size where units repeat."""
    if inside.all() or not inside.any():
        return 1.0
    tally = Tally.of(~rows.wrong, inside.astype(np.intp), 2, rows.units)
    sizes = np.maximum(1, np.round(tally.effective_size()))
    errors = np.round(sizes * (1 - tally.accuracy))
    return float(hypergeom.sf(errors[1] - 1, sizes.sum(), errors.sum(), sizes[1]))


def _less_sure(first: Outcomes, second: Outcomes) -> float:
    """Mann and Whitney's one-sided test on each unit's mean confidence."""
    if not len(first.labels) or not len(second.labels):
        return 1.0
    places = [np.unique(rows.units, return_inverse=True)[1] for rows in (first, second)]
    means = [
        np.bincount(at, rows.confidence) / np.bincount(at) for at, rows in zip(places, (first, second), strict=True)
    ]
    return float(np.nan_to_num(mannwhitneyu(*means, alternative="less").pvalue, nan=1.0))
