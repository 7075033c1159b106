"""The mean of several heatmaps, and whether it has a peak that can be trusted."""

from typing import Literal

import numpy as np
import scipy  # it imports ndimage on first use
from numpy.typing import NDArray

from unskew.metrics.groups import Indices
from unskew.metrics.results import Result

GRID = 16  # cells along each side of a heatmap
TILE = 4  # cells along each side of a tile, which is hidden as a whole
WINDOW = 5  # cells along each side of the square around a peak
WINDOW_AREA = (WINDOW / GRID) ** 2
FOCUSED_SHARE = 2.5 * WINDOW_AREA
MIN_HEIGHT = 0.5  # in log-odds. A model responds a little to any visible mark, even one that it does not rely on
STABLE_SHARE = 0.9  # of the resamples, whose peak must lie in the same square
RESAMPLES = 200
MIN_UNITS = 5

Maps = NDArray[np.float32]
Point = tuple[float, float]  # x and y in [0, 1], from the top left


class MeanMap(Result):
    """By how much hiding each place lowers a class's log-odds (`mean_map`) or raises it, in rows from the top."""

    label: str
    attributes: dict[str, str]
    n: int
    mean_map: list[list[float]]
    against_map: list[list[float]]
    peak: Point
    peak_share: float
    verdict: Literal["focused", "diffuse", "too-few-images"]  # about `peak`
    against_peak: Point | None  # None unless the evidence against the class has a clear peak

    @property
    def signed(self) -> Maps:
        return np.subtract(self.mean_map, self.against_map, dtype=np.float32)


def as_shares(heatmap: Maps) -> Maps:
    """Scale a signed map so that its absolute values sum to 1. A map of zeros stays as it is."""
    return heatmap / (np.abs(heatmap).sum() or 1)


def share_around(heatmap: Maps, point: Point) -> float:
    """Return the share of a signed map's evidence that speaks for the class, in the square around a point."""
    columns, rows = (abs(np.arange(GRID) - int(GRID * position)) <= WINDOW // 2 for position in point)
    return float(as_shares(heatmap).clip(min=0)[np.ix_(rows, columns)].sum())


def mean_map(
    maps: Maps, label: str, attributes: dict[str, str], units: Indices | None = None, weights: Maps | None = None
) -> MeanMap:
    """Average N×GRID×GRID signed maps. `units` numbers the rows' patients, which are resampled whole."""
    maps = maps if weights is None else maps * (weights / weights.mean())[:, None, None]
    ids = np.unique(np.arange(len(maps)) if units is None else units, return_inverse=True)[1]
    count = ids.max() + 1
    mean = maps.mean(axis=0)
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, ids]
    resampled = np.tensordot(draws, maps, axes=1)
    peak, focused = _peak(mean, resampled)
    against_peak, against_focused = _peak(-mean, -resampled)
    return MeanMap(
        label=label,
        attributes=attributes,
        n=len(maps),
        mean_map=mean.astype(float).clip(min=0).round(8).tolist(),
        against_map=(-mean).astype(float).clip(min=0).round(8).tolist(),
        peak=peak,
        peak_share=share_around(mean, peak),
        verdict="too-few-images" if count < MIN_UNITS else "focused" if focused else "diffuse",
        against_peak=against_peak if against_focused and count >= MIN_UNITS else None,
    )


def _peak(mean: Maps, resampled: Maps) -> tuple[Point, bool]:
    """Return the highest place, and whether it is high, holds much of the evidence and stays there in the resamples."""
    row, column = _highest_cells(mean)
    peak = float(column + 0.5) / GRID, float(row + 0.5) / GRID
    rows, columns = _highest_cells(resampled)
    distances = np.maximum(abs(rows - row), abs(columns - column))
    is_stable = np.mean(distances <= WINDOW // 2) >= STABLE_SHARE
    is_high = _smoothed(mean)[row, column] >= MIN_HEIGHT
    is_focused = share_around(mean, peak) >= FOCUSED_SHARE
    return peak, bool(is_stable and is_high and is_focused)


def _highest_cells(maps: Maps) -> tuple[Indices, Indices]:
    """Return the row and the column of the highest place in each of the …×GRID×GRID maps."""
    cells = _smoothed(maps).reshape(*maps.shape[:-2], -1).argmax(axis=-1)
    return np.divmod(cells, GRID)


def _smoothed(maps: Maps) -> Maps:
    """Average over 3×3 cells, which is the flat top that a small mark leaves.

    Near an edge, that top reaches the edge. Padding with zeros keeps the peak from drifting there, off the mark.
    """
    return scipy.ndimage.uniform_filter(maps, 3, mode="constant", axes=(-2, -1))
