"""Slices of a class where a model fails: proposed on some held-out rows, and confirmed on others."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax, xlogy
from scipy.stats import hypergeom, mannwhitneyu

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats, Tally

Marks = NDArray[np.bool_]

FEWEST_ERRORS = 3
MOST_A_CLASS = 3
MOST_SLICES = 10
LEAST_CONTRAST = 2.5  # standard errors between a slice's error rate and its class's, on the rows that proposed it
LURE_FAVOUR = 1.3  # a direction made from errors alone fits them best, but follows their cause less closely


@dataclass(frozen=True)
class Outcomes:
    """A model's view of some rows. `features` are standardised."""

    features: NDArray[np.float32]
    labels: Indices
    logits: NDArray[np.float32]
    units: Indices

    @property
    def predictions(self) -> Indices:
        return self.logits.argmax(axis=1)

    @property
    def confidence(self) -> Floats:
        return softmax(self.logits.astype(float), axis=1).max(axis=1)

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


def propose(fitting: Outcomes) -> list[Region]:
    """The most promising regions, each found among the rows that its class's earlier ones left."""
    regions = []
    for label in np.unique(fitting.labels).tolist():
        rest = fitting.take(fitting.labels == label)
        for _ in range(MOST_A_CLASS):
            region = _best_region(rest, label, fitting)
            if region is None:
                break
            regions.append(region)
            rest = rest.take(region.depth(rest.features) <= 0)
    strongest = sorted(regions, key=lambda region: -region.contrast)[:MOST_SLICES]
    return [region for region in regions if any(region is kept for kept in strongest)]


def cells(regions: list[Region], features: NDArray[np.float32]) -> list[Marks]:
    """The rows, of any label, in each region and in no earlier one of its class."""
    taken: dict[int, Marks] = {}
    found = []
    for region in regions:
        inside, earlier = region.depth(features) > 0, taken.get(region.label, np.zeros(len(features), dtype=bool))
        found.append(inside & ~earlier)
        taken[region.label] = inside | earlier
    return found


def assign(regions: list[Region], features: NDArray[np.float32], labels: Indices) -> Indices:
    """Each row's slice, or -1."""
    slices = np.full(len(labels), -1)
    for place, (region, inside) in enumerate(zip(regions, cells(regions, features), strict=True)):
        slices[inside & (labels == region.label)] = place
    return slices


def confirm(regions: list[Region], fresh: Outcomes) -> list[float]:
    """Each slice's p-value, with Holm's correction for their number."""
    insides = cells(regions, fresh.features)
    chances = np.array([_chance(region.label, inside, fresh) for region, inside in zip(regions, insides, strict=True)])
    order = chances.argsort()
    chances[order] = np.maximum.accumulate(chances[order] * np.arange(len(chances), 0, -1))
    return chances.clip(max=1).tolist()


def _chance(label: int, inside: Marks, rows: Outcomes) -> float:
    """The p-value, on fresh rows, of the claim that the model fails on a slice, and not through random wrong labels.

    The slice must be behind the rest of its class. But so are a class's mislabelled rows, which look like another
    class and thus form a region. So one of three things must hold as well, none of which random label noise gives:
    the region has more errors than the rest when rows of every label are counted; it has more errors than the rest has
    rows of other classes, as when a mark is on one class alone; or the model is less sure of the
    slice's errors than of the region's rows that it rightly gives the same prediction.
    """
    of_class = rows.labels == label
    behind = _more_errors(rows.wrong[of_class], inside[of_class], rows.units[of_class])
    errors = inside & of_class & rows.wrong
    if not errors.any():
        return 1.0
    called = rows.predictions == np.bincount(rows.predictions[errors]).argmax()
    doubted = _less_sure(rows.take(errors & called), rows.take(inside & called & ~rows.wrong))
    overall = _more_errors(rows.wrong, inside, rows.units)
    one_sided = _more_errors(np.where(inside, rows.wrong, ~of_class), inside, rows.units)
    return max(behind, min(1.0, 3 * min(overall, one_sided, doubted)))


def _best_region(rows: Outcomes, label: int, fitting: Outcomes) -> Region | None:
    wrong = rows.wrong
    if wrong.sum() < FEWEST_ERRORS or (~wrong).sum() < FEWEST_ERRORS:
        return None
    lure = _lure(fitting, label, int(np.bincount(rows.predictions[wrong]).argmax()))
    candidates = [(lure, rows.features @ lure)]
    candidates += [_towards(rows, errors) for errors in _kinds_of_error(rows) if errors.sum() >= FEWEST_ERRORS]
    regions = [Region(label, direction, *_cut(depths, wrong)) for direction, depths in candidates]
    best = max(regions, key=lambda region: region.contrast * (LURE_FAVOUR if region is regions[0] else 1))
    inside = best.depth(rows.features) > 0
    is_behind = wrong[inside].sum() > fitting.wrong[fitting.labels == label].mean() * inside.sum()
    return best if best.contrast >= LEAST_CONTRAST and is_behind else None


def _lure(rows: Outcomes, label: int, other: int) -> NDArray[np.float32]:
    """How features change, within each of two classes, as the model leans from the first to the second.

    A shortcut varies within both, while what is peculiar to one class's errors averages out.
    """
    lean = rows.logits[:, other] - rows.logits[:, label]
    classes = [marked for marked in (rows.labels == label, rows.labels == other) if marked.any()]
    return np.sum([(lean[marked] - lean[marked].mean()) @ rows.features[marked] for marked in classes], axis=0)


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


def _cut(depths: NDArray[np.floating], wrong: Marks) -> tuple[float, float]:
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


def _more_errors(wrong: Marks, inside: Marks, units: Indices) -> float:
    """Fisher's one-sided test, with each side's counts shrunk to its effective size where units repeat."""
    if inside.all() or not inside.any():
        return 1.0
    tally = Tally.of(~wrong, inside.astype(np.intp), 2, units)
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
