"""Finding slices, which are subsets of a class with many errors, on half of the rows and testing them on the rest."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.associations import as_attribute
from unskew.data.dataset import Data
from unskew.data.splitting import assign_splits
from unskew.diagnosis.measurements import MeasuredImages
from unskew.io.attributes import NUMBER
from unskew.metrics.groups import Indices, Mask
from unskew.metrics.independence import independence_p_value
from unskew.metrics.intervals import ALPHA, Floats, Tally
from unskew.metrics.slices import Axis, MeasurementSearch, Outcomes, Region, assign, confirm, contrast, propose
from unskew.results import ColumnMatch, Slice

MAX_MATCHES = 3
MIN_OVERLAP = 0.9  # the intersection over the union of two slices that count as the same
# A mark is a small artefact, such as a side marker. This is the lowest z-score of its association with the label.
MIN_MARK_CONTRAST = 5  # by chance, the strongest of all image statistics reaches about 4

_FALSE_ALARM_RATE = 0.01
_MIN_CORRELATION = 0.3  # between having the value and being in the set


@dataclass(frozen=True)
class SearchData:
    """Every row of a data set, with a model's outcomes. Only the logits of the `searched` rows are ever read."""

    dataset: Data
    classes: list[str]
    rows: Outcomes
    searched: Mask
    training: Mask | None = None  # the model's training rows; set only if the encoder was not trained on them
    measured: MeasuredImages | None = None  # statistics of each image and of its parts, such as brightness

    @property
    def usable(self) -> Mask:
        """A mask of the rows whose labels may be read: all but the test rows, unless those are the searched ones."""
        return self.searched | ~self.dataset.rows["split"].isin(["test", "masked"]).to_numpy()


@dataclass(frozen=True)
class FoundSlice:
    result: Slice
    region: Region
    members: Mask  # among all rows of the data set


def confirming_half(units: Indices, labels: Indices, searched: Mask, seed: int) -> Mask:
    """Choose the half of the searched rows that tests the slices, keeping units whole."""
    confirming = np.zeros_like(searched)
    confirming[searched] = assign_splits(units[searched], labels[searched], [1, 1], seed) == 1
    return confirming


def find_slices(
    data: SearchData, confirming: Mask, heatmap: Floats | None = None, searches: int = 1
) -> list[FoundSlice]:
    """Return the slices, without names. Their p-values are corrected for this many `searches`, one per finding.

    The search prefers the areas of the image that `heatmap` highlights.
    """
    dataset, measured, rows = data.dataset, data.measured, data.rows
    proposing = data.usable & ~confirming
    search = (
        MeasurementSearch(rows.take(proposing), data.searched[proposing], measured.prior(heatmap)) if measured else None
    )
    regions = propose(rows.take(data.searched & proposing), search)
    regions = [_as_mark(data, region, proposing, search) if search else region for region in regions]
    p_values = confirm(regions, rows.take(confirming), None if data.training is None else rows.take(data.training))
    assigned, correct, found = assign(regions, rows), ~rows.wrong, []
    for index, (region, p_value) in enumerate(zip(regions, p_values, strict=True)):
        members, of_class = assigned == index, rows.labels == region.label
        if not (members & confirming).any():
            continue
        own, whole = (
            Tally.of(correct[some], np.zeros(some.sum(), dtype=np.intp), 1, rows.units[some])
            for some in (members & confirming, of_class & confirming)
        )
        axis = region.direction
        result = Slice(
            id="",
            label=data.classes[region.label],
            n=own.rows[0],
            accuracy=own.accuracy[0],
            interval=tuple(bound[0] for bound in own.wilson()),
            class_n=whole.rows[0],
            class_accuracy=whole.accuracy[0],
            class_interval=tuple(bound[0] for bound in whole.wilson()),
            confirmed=p_value * searches <= ALPHA,
            p_value=min(1, p_value * searches),
            train_n=members[dataset.where("train")].sum(),
            matches=_matches(dataset.others[of_class & data.usable], members[of_class & data.usable]),
            rule=measured.rule(axis, region.threshold, heatmap) if measured and isinstance(axis, Axis) else None,
        )
        found.append(FoundSlice(result, region, members))
    return found


def _as_mark(data: SearchData, region: Region, proposing: Mask, search: MeasurementSearch) -> Region:
    """Flag the region if it is a mark. A property such as sharpness is replaced by a mark with the same rows."""
    assert data.measured is not None
    is_local, mark = np.array([column.box is not None for column in data.measured.columns]), region
    if isinstance(region.direction, Axis) and not is_local[region.direction.column]:
        of_class = data.rows.labels == region.label
        mark = search.best_region(region.label, of_class[proposing & data.searched], is_local)
        first, second = (one.signed_distance(data.rows)[of_class & proposing] > 0 for one in (region, mark))
        if np.sum(first & second) < MIN_OVERLAP * np.sum(first | second):
            return region
    return replace(mark, is_mark=True) if _is_mark(data, mark, proposing) else region


def _is_mark(data: SearchData, region: Region, proposing: Mask) -> bool:
    """Return whether a spot near the images' edge predicts the label, and most errors of a class show it.

    Wrong labels do not cause that, because a mislabelled image resembles another class in more than one spot.
    """
    if data.measured is None or not isinstance(region.direction, Axis):
        return False
    inside = region.signed_distance(data.rows) > 0
    own, others = proposing & (data.rows.labels == region.label), proposing & (data.rows.labels != region.label)
    errors = own & data.searched & data.rows.wrong
    association = contrast(others[inside].sum(keepdims=True), proposing[inside].sum(), others.sum(), proposing.sum())
    return bool(
        association[0] >= MIN_MARK_CONTRAST
        and 2 * np.sum(errors & inside) > max(errors.sum(), np.sum(own & data.searched & inside))
        and data.measured.is_isolated(region.direction.column, own & inside, own & ~inside)
    )


def _matches(columns: pd.DataFrame, members: Mask) -> list[ColumnMatch]:
    # The raw numbers of a continuous attribute would repeat the column of its bands.
    columns = columns.loc[:, [not name.startswith(NUMBER) for name in columns.columns]]
    return matching_columns(columns, members)[:MAX_MATCHES]


def matching_columns(columns: pd.DataFrame, members: NDArray[np.bool_]) -> list[ColumnMatch]:
    """Return each column's value that is most correlated with `members`, if significant. The strongest is first."""
    found = []
    for name, cells in columns.items() if 0 < members.sum() < len(members) else []:
        codes, values = pd.factorize(as_attribute(cells)[0])
        share = np.bincount(codes) / len(codes)
        inside, outside = (np.bincount(codes, side) / side.sum() for side in (members, ~members))
        correlation = (inside - outside) * members.std() / np.sqrt(share * (1 - share)).clip(min=1e-9)
        best = int(correlation.argmax())
        counts = np.bincount(2 * members + (codes == best), minlength=4).reshape(2, 2)
        p_value = independence_p_value(counts.astype(float)) * len(values) * columns.shape[1]
        if correlation[best] >= _MIN_CORRELATION and inside[best] * members.sum() >= 5 and p_value < _FALSE_ALARM_RATE:
            match = ColumnMatch(column=str(name), value=values[best], inside=inside[best], outside=outside[best])
            found.append((correlation[best], match))
    return [match for _, match in sorted(found, key=lambda pair: -pair[0])]
