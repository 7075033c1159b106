"""The mean of several heatmaps, and whether it has a peak that can be trusted."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

from unskew.metrics.results import Result

GRID = 16  # cells along each side of a heatmap
TILE = 4  # cells along each side of a tile, which is hidden as a whole
WINDOW = 5  # cells along each side of the square around a peak
WINDOW_AREA = (WINDOW / GRID) ** 2
FOCUSED_SHARE = 3 * WINDOW_AREA
STABLE_SHARE = 0.9  # of the resamples, whose peak must lie in the same window
RESAMPLES = 200
MIN_IMAGES = 5

Maps = NDArray[np.float32]


class MeanMap(Result):
    """The mean evidence for a class and against it, in rows from the top. The two maps together sum to 1."""

    label: str
    attributes: dict[str, str]
    n: int
    mean_map: list[list[float]]
    against_map: list[list[float]]
    peak: tuple[float, float] | None  # x and y in [0, 1] from the top left; None if no cell speaks for the class
    peak_share: float  # of all the evidence, that for the class within one cell of the peak
    verdict: Literal["focused", "diffuse", "too-few-images"]

    @property
    def signed(self) -> Maps:
        return np.subtract(self.mean_map, self.against_map, dtype=np.float32)


def as_shares(heatmap: Maps) -> Maps:
    """Scale a signed map so that its absolute values sum to 1. A map of zeros stays as it is."""
    return heatmap / (np.abs(heatmap).sum() or 1)


def mean_map(maps: Maps, label: str, attributes: dict[str, str], units: NDArray[np.intp] | None = None) -> MeanMap:
    """Average N×GRID×GRID signed maps. `units` numbers the rows' patients, which are resampled whole."""
    mean = as_shares(maps.mean(axis=0)).astype(float)
    evidence = mean.clip(min=0)
    row, column = np.unravel_index(evidence.argmax(), evidence.shape)
    share = uniform_filter(evidence, WINDOW, mode="constant")[row, column] * WINDOW**2

    ids = np.unique(np.arange(len(maps)) if units is None else units, return_inverse=True)[1]
    count = ids.max() + 1
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, ids]
    rows, columns = np.unravel_index((weights @ maps.reshape(len(maps), -1)).argmax(axis=1), evidence.shape)
    stable = np.mean(np.maximum(abs(rows - row), abs(columns - column)) <= WINDOW // 2) >= STABLE_SHARE
    focused = stable and share >= FOCUSED_SHARE
    return MeanMap(
        label=label,
        attributes=attributes,
        n=len(maps),
        mean_map=evidence.round(6).tolist(),
        against_map=(evidence - mean).round(6).tolist(),
        peak=((column + 0.5) / GRID, (row + 0.5) / GRID) if evidence.any() else None,
        peak_share=share,
        verdict="too-few-images" if count < MIN_IMAGES else "focused" if focused else "diffuse",
    )
