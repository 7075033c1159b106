"""Slices. A slice is the rows of one class on one side of a hyperplane in feature space, or of a measured threshold."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats

Mask = NDArray[np.bool_]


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
