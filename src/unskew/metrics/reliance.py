"""The reliance table: how far a model's scores shift with each attribute, within a class."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from unskew.metrics.concordance import Concordance, RankedScores, bounded_interval, separation_p_value
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import ALPHA, Floats, holm_levels
from unskew.metrics.results import Interval, Reliance

NEGLIGIBLE = (0.4, 0.6)
MAX_TESTED_VALUES = 100  # per attribute and class, because each test is a pass over the class's rows
COARSE = 0.1  # scores are coarse if more than this share of a class's rows have the same one


@dataclass(frozen=True)
class _ShiftTest:
    """The test of one shift. Its interval at level alpha excludes 0.5 exactly when `p_value` is below alpha."""

    shift: Concordance
    tie_error: float | None  # for coarse scores, which can hide a small side's variation from the jackknife

    @property
    def p_value(self) -> float:
        distance, units = abs(self.shift.value - 0.5), min(self.shift.sides)
        p_values = [
            separation_p_value(*self.shift.sides),
            2 * stdtr(self.shift.degrees_of_freedom, -distance / max(self.shift.error, 1e-12)),
        ]
        if self.tie_error is not None:
            p_values += [2 * ndtr(-distance / max(self.tie_error, 1e-12)), 2 * (1 - 2 * distance) ** units]
        return float(max(p_values))

    def interval(self, alpha: float) -> Interval:
        units = min(self.shift.sides)
        half_width = stdtrit(self.shift.degrees_of_freedom, 1 - alpha / 2) * self.shift.error
        if self.tie_error is not None:
            unobserved = 1 - (alpha / 2) ** (1 / units)  # the share of units that could differ without one being seen
            half_width = max(half_width, ndtri(1 - alpha / 2) * self.tie_error, unobserved / 2)
        return bounded_interval(self.shift.value, half_width, self.shift.sides, alpha)


_Entry = tuple[Reliance, _ShiftTest | None]


def reliance_table(
    groups: Groups,
    scores: Floats,
    *,
    units: Indices | None = None,
    numbers: Mapping[str, Floats] | None = None,
    min_group: int = 1,
    tables: int = 1,
) -> list[Reliance]:
    """Return the shift of every attribute value in every class: findings first, and each part by size of shift.

    The attributes in `numbers` are continuous, with NaN for a blank. Their bands are tested as well as their trend,
    which misses a score that is high at both ends. Holm's correction covers the whole table. A multi-label run has one
    table per finding, and the level is divided by the number of `tables`.
    """
    entries: list[_Entry] = []
    by_attribute = {name: groups.by_attribute(name) for name in groups.subgroups[0]}
    for index in np.unique(groups.labels) if by_attribute else []:
        rows = np.flatnonzero(groups.labels == index)
        one_class = _ClassScores(groups.classes[index], scores[rows], None if units is None else units[rows], min_group)
        for name, own in by_attribute.items():
            if numbers and name in numbers:
                entries += one_class.continuous(name, numbers[name][rows])
            entries += one_class.categorical(name, own.subgroup_ids[rows], [one[name] for one in own.subgroups])

    tested = sorted(((row, test) for row, test in entries if test), key=lambda entry: entry[1].p_value)
    levels = holm_levels(np.array([test.p_value for _, test in tested]), ALPHA / tables)
    table = []
    for (row, test), level in zip(tested, levels, strict=True):
        interval = test.interval(float(level))
        table.append(row.model_copy(update={"interval": interval, "verdict": _verdict(interval), "tested": True}))
    table += [row for row, test in entries if test is None]
    return sorted(table, key=lambda row: (row.verdict != "relies", not row.tested, -abs(row.shift - 0.5)))


def _verdict(interval: Interval) -> Literal["relies", "no-reliance", "too-little-data"]:
    low, high = interval
    if low > 0.5 or high < 0.5:
        return "relies"
    return "no-reliance" if NEGLIGIBLE[0] <= low and high <= NEGLIGIBLE[1] else "too-little-data"


class _ClassScores:
    """The scores of one class, and the comparisons that can be made among them."""

    def __init__(self, label: str, scores: Floats, units: Indices | None, min_group: int) -> None:
        self.label, self.scores, self.units, self.min_group = label, scores, units, min_group
        self.ranked = RankedScores(scores, units)

    def categorical(self, name: str, codes: Indices, values: list[str]) -> Iterator[_Entry]:
        sizes, shifts = np.bincount(codes), self.ranked.shifts(codes)
        present = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
        if len(present) == 2:  # each shift mirrors the other, so list only the value that scores higher
            lower, higher = sorted(present, key=lambda code: (shifts[code], -code))
            yield self._value(name, values[higher], codes == higher, versus=values[lower])
        elif len(present) > 2:
            yield from (self._value(name, values[code], codes == code) for code in present[:MAX_TESTED_VALUES])
            for code in present[MAX_TESTED_VALUES:]:
                yield self._row(name, values[code], shifts[code], sizes[code], len(codes) - sizes[code]), None

    def continuous(self, name: str, numbers: Floats) -> Iterator[_Entry]:
        known = ~np.isnan(numbers)
        if not known.any():
            return
        ranked = self.ranked
        if not known.all():
            ranked = RankedScores(self.scores[known], None if self.units is None else self.units[known])
        if np.ptp(numbers[known]) > 0:
            shift = ranked.of_numbers(numbers[known])
            yield self._row(name, None, shift.value, known.sum(), None), self._test(ranked, shift, known.sum())

    def _value(self, name: str, value: str, mask: np.ndarray, versus: str | None = None) -> _Entry:
        shift, n, other_n = self.ranked.of_mask(mask), mask.sum(), (~mask).sum()
        return self._row(name, value, shift.value, n, other_n, versus), self._test(self.ranked, shift, min(n, other_n))

    def _test(self, ranked: RankedScores, shift: Concordance, rows: int) -> _ShiftTest | None:
        if rows < self.min_group or min(shift.sides) < 2 or np.isnan(shift.error):
            return None
        if ranked.largest_tie <= max(1, COARSE * len(ranked.scores)):
            return _ShiftTest(shift, None)
        # The Mann-Whitney variance with ties and one row per unit, which shrinks like p(1 - p) away from 0.5.
        variance = ranked.rank_variance * sum(1 / units for units in shift.sides) * 4 * shift.value * (1 - shift.value)
        return _ShiftTest(shift, float(np.sqrt(variance)))

    def _row(
        self, name: str, value: str | None, shift: float, n: int, other_n: int | None, versus: str | None = None
    ) -> Reliance:
        return Reliance(
            attribute=name,
            label=self.label,
            value=value,
            shift=shift,
            interval=(0, 1),
            verdict="too-little-data",
            tested=False,
            versus=versus,
            n=n,
            other_n=other_n,
        )
