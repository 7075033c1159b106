"""Slices. A slice is the rows of one class that lie on one side of a hyperplane in a model's feature space."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Outcomes:
    """The standardised features, labels, logits and units of some rows."""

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
    def wrong(self) -> Mask:
        return self.labels != self.predictions

    def take(self, rows: Mask) -> "Outcomes":
        return Outcomes(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class Region:
    """One side of a hyperplane in feature space. Its rows of class `label` form a slice."""

    label: int
    direction: NDArray[np.float32]
    threshold: float
    contrast: float

    def depth(self, features: NDArray[np.float32]) -> Floats:
        """Return each row's signed offset from the hyperplane, which is positive inside the region."""
        return features @ self.direction - self.threshold


def region_masks(regions: list[Region], features: NDArray[np.float32]) -> list[Mask]:
    """Return, for each region, the rows of any label that are in it and in no earlier region of the same class."""
    taken: dict[int, Mask] = {}
    found = []
    for region in regions:
        inside, earlier = region.depth(features) > 0, taken.get(region.label, np.zeros(len(features), dtype=bool))
        found.append(inside & ~earlier)
        taken[region.label] = inside | earlier
    return found


def assign(regions: list[Region], features: NDArray[np.float32], labels: Indices) -> Indices:
    """Return each row's slice index, or -1 if it is in none."""
    slices = np.full(len(labels), -1)
    for index, (region, inside) in enumerate(zip(regions, region_masks(regions, features), strict=True)):
        slices[inside & (labels == region.label)] = index
    return slices
