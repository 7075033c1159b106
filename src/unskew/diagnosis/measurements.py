"""The measurements of images that can define a slice: their properties, and pixel statistics in a grid of regions."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

from unskew.feedback import track
from unskew.images.cache import Pixels
from unskew.metrics.groups import Mask
from unskew.metrics.intervals import Floats
from unskew.metrics.slices import Axis
from unskew.results import SliceRule

Box = tuple[float, float, float, float]  # left, top, right and bottom, as fractions of the image
STATISTICS = ("mean brightness", "brightest point", "darkest point", "edge strength", "strongest colour")
GRID = 8
MIN_CELL = 4  # pixels. Smaller images get a coarser grid
MAX_CATEGORIES = 12  # the most frequent values of a text property
MARGIN = 0.25  # of the image's side. A mark lies this close to an edge, and reaches this far from its region
MAX_DISTANT_AUROC = 0.8  # with which a measurement elsewhere in the image may tell whether it has the mark
_BATCH_PIXELS = 2**21


class Measurement(NamedTuple):
    name: str
    box: Box | None = None
    category: str | None = None  # for a text property, whose column is 1 where it has this value and 0 elsewhere


@dataclass(frozen=True)
class MeasuredImages:
    """A matrix with one row per image and one column for each of `columns`."""

    columns: list[Measurement]
    values: NDArray[np.float32]

    @classmethod
    def of(cls, properties: pd.DataFrame, pixels: Pixels) -> Self:
        """Join the images' properties, with text as indicator columns, to the statistics of their regions."""
        found: dict[Measurement, pd.Series] = {}
        for name, cells in properties.items():
            if pd.api.types.is_numeric_dtype(cells):
                found[Measurement(str(name))] = cells
            else:
                frequent = cells[cells != ""].value_counts().index[:MAX_CATEGORIES]
                found |= {Measurement(str(name), category=value): cells == value for value in frequent}
        grid = int(np.clip(pixels.size // MIN_CELL, 1, GRID))
        edges = np.arange(grid + 1) * pixels.size // grid
        spans = [(start / pixels.size, end / pixels.size) for start, end in pairwise(edges.tolist())]
        boxes = [(left, top, right, bottom) for top, bottom in spans for left, right in spans]
        local = [Measurement(name, box) for name in STATISTICS for box in boxes]
        parts = []
        with track("Measuring regions", len(pixels)) as advance:
            for rows in np.array_split(np.arange(len(pixels)), len(pixels) * pixels.size**2 // _BATCH_PIXELS + 1):
                parts.append(region_statistics(pixels[rows], edges).reshape(len(rows), len(local)))
                advance(len(rows))
        return cls([*found, *local], np.column_stack([*found.values(), np.concatenate(parts)]).astype(np.float32))

    def prior(self, heatmap: Floats | None) -> Floats:
        """Return a weight per column. Half goes to properties, and half to regions, most where the heatmap is high."""
        boxes = [column.box for column in self.columns if column.box]
        local = np.full(len(boxes), 1 / len(boxes))
        if heatmap is not None:
            heat = np.array([heatmap_share(heatmap, box) for box in boxes]) ** 2
            local = 0.25 * local + 0.75 * heat / heat.sum()
        properties = len(self.columns) - len(boxes)
        return np.r_[np.full(properties, 1 / max(properties, 1)), local]

    def is_isolated(self, column: int, inside: Mask, outside: Mask) -> bool:
        """Return whether two sets of images differ in this column's region, near an edge, and in no distant one."""
        box = self.columns[column].box
        if box is None or (min(box[2:]) > MARGIN and max(box[:2]) < 1 - MARGIN):
            return False
        distant = [bool(other.box and np.abs(np.subtract(other.box, box)).max() > MARGIN) for other in self.columns]
        ranks = rankdata(self.values[inside | outside][:, distant], axis=0)
        aurocs = (ranks[inside[inside | outside]].mean(axis=0) - (inside.sum() + 1) / 2) / outside.sum()
        return bool(np.maximum(aurocs, 1 - aurocs).max() < MAX_DISTANT_AUROC)

    def rule(self, axis: Axis, threshold: float, heatmap: Floats | None) -> SliceRule:
        """Return the condition that the rows beyond `threshold` along `axis` meet."""
        name, box, category = self.columns[axis.column]
        if category is not None:
            return SliceRule(measurement=name, relation="is" if axis.sign > 0 else "is not", value=category)
        return SliceRule(
            measurement=name,
            relation="above" if axis.sign > 0 else "below",
            value=axis.sign * threshold,
            box=box,
            heatmap_share=None if box is None or heatmap is None else heatmap_share(heatmap, box),
        )


def region_statistics(images: NDArray[np.uint8], edges: NDArray[np.intp]) -> NDArray[np.float32]:
    """Return the `STATISTICS` of N×H×W×3 images in the cells between `edges`, as N×5×rows×columns in [0, 1]."""

    def pooled(values: np.ndarray, function: np.ufunc) -> np.ndarray:
        return function.reduceat(function.reduceat(values, edges[:-1], axis=1), edges[:-1], axis=2)

    red, green, blue = np.moveaxis(images, -1, 0).astype(np.float32, order="C") / 255
    gray = (red + green + blue) / 3
    down, across = (np.abs(np.diff(gray, axis=axis, prepend=gray.take([0], axis=axis))) for axis in (1, 2))
    chroma = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    areas = np.outer(np.diff(edges), np.diff(edges))
    statistics = [
        pooled(gray, np.add) / areas,
        pooled(gray, np.maximum),
        pooled(gray, np.minimum),
        pooled(down + across, np.add) / (2 * areas),
        pooled(chroma, np.maximum),
    ]
    return np.stack(statistics, axis=1, dtype=np.float32)


def heatmap_share(heatmap: Floats, box: Box) -> float:
    """Return the share of a heatmap's sum that lies in a box. The box may cut through its cells."""
    left, top, right, bottom = box
    rows, columns = (
        np.diff((np.arange(count + 1) / count).clip(start, end)) * count
        for count, start, end in zip(heatmap.shape, (top, left), (bottom, right), strict=True)
    )
    return float(rows @ heatmap @ columns / heatmap.sum())
