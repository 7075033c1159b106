"""The columns of a scan: how each is encoded, which cannot be scored, and which say the same thing."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import entropy

from unskew.data.attributes import MAX_LEVELS, OTHER, band_numbers, with_one_spelling
from unskew.data.cells import category, map_distinct, to_numbers
from unskew.data.units import is_id_name, is_unit_name
from unskew.feedback import silenced
from unskew.io.properties import is_measured
from unskew.metrics.groups import MISSING, Indices
from unskew.results import ShortcutCandidate

MIN_ROWS = 5  # rarer values are pooled
MAX_VALUES = 50  # and so are all but this many of the most common ones
_BINS, _ROWS_PER_BIN = (3, 8), 100
_MAX_MISSING_MARKERS = 3  # different texts, such as "unknown", in a column of numbers
_MIN_COMMON_SHARE = 0.2
_MIN_ROWS_PER_ID = 20  # a site_id has more rows per value than this, and an image_id or visit_id has fewer
_SENTENCE_WORDS = 8
_TEXT_NAME = re.compile(r"(?:.*[\W_])?(?:notes?|comments?|remarks?|reports?|impressions?|captions?|text)", re.I)
_SAME_INFORMATION = 0.9  # the share of a column's entropy that another explains
_SAME_ASSOCIATION = 0.05  # in AUROC
IDENTIFIER, FREE_TEXT = "is an identifier", "is free text"


@dataclass(frozen=True)
class EncodedColumn:
    """A column's values on the scanned rows."""

    values: pd.Series  # as --attribute would group them: categories, or the bands of a number
    codes: Indices  # what the association is computed from. Numbers get finer bins than their bands
    numbers: NDArray[np.float64] | None = None  # only for a continuous column
    missing_markers: tuple[str, ...] = ()  # texts among the numbers, which count as blanks

    def take(self, rows: NDArray[np.bool_]) -> "EncodedColumn":
        numbers = None if self.numbers is None else self.numbers[rows]
        return replace(self, values=self.values[rows], codes=self.codes[rows], numbers=numbers)

    def targets(self) -> NDArray[np.bool_]:
        """Return what the features must predict: an indicator per category, or one of exceeding each bin."""
        levels = np.unique(self.codes)
        if self.numbers is None:
            return self.codes[:, None] == (levels[:1] if len(levels) == 2 else levels)
        known = ~np.isnan(self.numbers)
        above = (self.codes[:, None] > np.unique(self.codes[known])[:-1]) & known[:, None]
        return above if known.all() else np.c_[above, ~known]


def standard_cells(cells: pd.Series) -> pd.Series:
    """Spell a column's values as an attribute's are spelled."""
    with silenced():  # the command that takes the column as an attribute gives the note
        return with_one_spelling(map_distinct(cells, lambda cell: category(cell) or MISSING), str(cells.name))


def encode(cells: pd.Series) -> EncodedColumn:
    """Encode `standard_cells`. A column is continuous here exactly if `--attribute` would cut it into bands."""
    distinct = pd.Series(cells[cells != MISSING].unique())
    texts = distinct[np.isnan(to_numbers(distinct))].tolist()
    if len(texts) <= _MAX_MISSING_MARKERS:
        blanked = cells.mask(cells.isin(texts), MISSING).to_frame()
        bands, found = band_numbers(blanked, np.ones(len(cells), dtype=bool), quiet=True)
        for name, numbers in found.items():
            return EncodedColumn(bands[name], _bins(numbers), numbers, tuple(sorted(texts)))
    counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    values = cells.where(cells.isin(counts.index[counts >= MIN_ROWS][:MAX_VALUES]), OTHER)
    return EncodedColumn(values, pd.factorize(values, sort=True)[0])


def reason_to_skip(cells: pd.Series, encoded: EncodedColumn, units: pd.Series, *, asked_for: bool) -> str | None:
    """Return why a column cannot be scored, as the end of a sentence that starts with its name."""
    name, filled = str(cells.name), cells[cells != MISSING]
    if cells.nunique() == 1:
        return "is blank in every scanned row" if filled.empty else "has the same value in every scanned row"
    if (units != "").all() and cells.nunique() == units.nunique() == len(
        pd.DataFrame({0: cells, 1: units}).value_counts()
    ):
        return "names the unit"
    if not (asked_for or is_measured(name)) and (reason := _identifier_or_text(name, filled, encoded)):
        return reason
    if np.count_nonzero(np.bincount(encoded.codes) >= MIN_ROWS) < 2:
        return f"has no two values with {MIN_ROWS} rows each"
    return None


def determines_label(cells: pd.Series, encoded: EncodedColumn, labels: Indices) -> bool:
    """Return whether each value occurs in one class only, or each class has a range of the numbers to itself."""
    if encoded.numbers is None:
        return bool((pd.Series(labels).groupby(cells.to_numpy()).nunique() == 1).all())
    ranges = pd.Series(encoded.numbers).groupby(labels).agg(["min", "max"]).dropna().sort_values("min").to_numpy()
    blanks_in_one_class = len(np.unique(labels[np.isnan(encoded.numbers)])) <= 1
    return bool(blanks_in_one_class and (ranges[1:, 0] > ranges[:-1, 1]).all())


def _identifier_or_text(name: str, filled: pd.Series, encoded: EncodedColumn) -> str | None:
    counts = filled.value_counts()
    if len(counts) <= MAX_LEVELS:
        return None
    if encoded.numbers is not None:
        is_serial = len(counts) == len(filled) and not np.nanmax(encoded.numbers % 1)
        return IDENTIFIER if is_serial else None
    words = pd.Series(counts.index).str.count(r"\S+").mean()
    if words >= _SENTENCE_WORDS or _TEXT_NAME.fullmatch(name):
        return FREE_TEXT
    if len(counts) > len(filled) / 2 or counts[counts >= MIN_ROWS].sum() < _MIN_COMMON_SHARE * len(filled):
        return FREE_TEXT if words >= 3 else IDENTIFIER
    return IDENTIFIER if is_unit_name(name) or (is_id_name(name) and counts.mean() < _MIN_ROWS_PER_ID) else None


def _bins(numbers: NDArray[np.float64]) -> Indices:
    """Cut the numbers at their quantiles, keeping ties together. Blanks get the last bin."""
    count = np.clip(len(numbers) // _ROWS_PER_BIN, *_BINS)
    ranks = pd.Series(numbers).rank()
    bins = ((ranks - 0.5) / ranks.count() * count).fillna(count).to_numpy().astype(np.intp)
    return np.unique(bins, return_inverse=True)[1]


def merge_same(
    candidates: list[ShortcutCandidate], columns: Mapping[str, EncodedColumn], *, kept: Collection[str] = ()
) -> list[ShortcutCandidate]:
    """Show categorical columns that say the same thing as one candidate, under the most readable name.

    A measured property is an effect and not a synonym, so it stays apart, as does any column that is `kept`.
    """
    mergeable = {name for name, column in columns.items() if column.numbers is None and not is_measured(name)}
    sets: list[list[ShortcutCandidate]] = []
    for candidate in candidates:
        is_mergeable = candidate.name in mergeable
        others = [members for members in sets if is_mergeable and members[0].name in mergeable]
        if candidate.name in kept:
            others = [members for members in others if not any(member.name in kept for member in members)]
        if same := next((members for members in others if _say_the_same(members[0], candidate, columns)), None):
            same.append(candidate)
        else:
            sets.append([candidate])
    merged = []
    for members in sets:
        shown = max(members, key=lambda member: (member.name in kept, _readability(columns[member.name].values)))
        merged.append(shown.model_copy(update={"same_as": [member.name for member in members if member is not shown]}))
    return merged


def _say_the_same(first: ShortcutCandidate, second: ShortcutCandidate, columns: Mapping[str, EncodedColumn]) -> bool:
    """Each column follows from the other; or one does, and the other's detail tells no more about the label."""
    if (first.flagged, first.determines_label) != (second.flagged, second.determines_label):
        return False
    codes = [columns[candidate.name].codes for candidate in (first, second)]
    entropies = [entropy(np.bincount(values)) for values in codes]
    shared = sum(entropies) - entropy(np.bincount(codes[0] * (codes[1].max() + 1) + codes[1]))
    adds_nothing = first.flagged and abs(first.association - second.association) <= _SAME_ASSOCIATION
    return bool(shared >= _SAME_INFORMATION * (min if adds_nothing else max)(entropies))


def _readability(values: pd.Series) -> float:
    """Return the share of rows whose value reads as words, and not as an address, a code or a blank."""
    distinct = pd.Series(values.unique())
    is_words = distinct.str.fullmatch(r"[^\d/_@]{2,}") & ~distinct.isin([MISSING, OTHER])
    return round(float(values.isin(distinct[is_words]).mean()), 1)
