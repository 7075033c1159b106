"""Searching measurements of images for the threshold beyond which a class's errors are most concentrated."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from unskew.metrics.contrasts import contrast
from unskew.metrics.intervals import Floats
from unskew.metrics.slices import Axis, Mask, Outcomes, Region

THRESHOLDS = 32  # per measurement
INDEPENDENT_THRESHOLDS = 4  # neighbouring thresholds select almost the same rows, so they count as about this many
SIGNS = (1, -1)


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
