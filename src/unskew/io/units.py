"""Reading units: the patients, or other sources, that several images come from."""

import re
import shlex
from collections.abc import Collection, Iterator

import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT, blanks, determines, map_distinct, normalize
from unskew.data.dataset import SPLITS
from unskew.data.units import ID_NAME, UNIT_NAME, is_category_id
from unskew.errors import UnskewError
from unskew.io.tables import Table

NO_UNIT = "none"
_WORDS_IN_PATHS = ("patient", "subject", "subj", "sub", "participant", "person", "case", "slide", "video")
_OFTEN_COUNTERS = ("study", "exam", "visit", "encounter", "series", "lesion")  # as in first and second visit
_MAX_CATEGORIES = 20  # more values than this are too many to be kinds of lesion or of animal
_MIN_SOURCES = 10  # an identifier of unknown meaning with fewer values is a category
_MAX_ROWS_PER_SOURCE = 100  # so is one with at most `_MAX_CATEGORIES` values, if they average more rows than this


def read_units(
    table: Table,
    spec: str | None,
    row_names: pd.Series,
    labels: pd.Series,
    used: Collection[str] = (),
    splits: pd.Series | None = None,
) -> pd.Series:
    """Return the units that --unit selects or, without it, those that the table shows, or else blanks.

    Args:
        table: The rows.
        spec: The value of --unit.
        row_names: The rows' paths, or other names. A row without a unit becomes its own, and is named after it.
        labels: The rows' classes.
        used: The columns that hold labels or attributes, and so cannot be the unit.
        splits: The table's own splits, if unskew is going to divide the rows further.
    """
    if spec is None:
        columns = {str(name): values for name, values in table.cells.items() if name not in used}
        source, units = _default_units(columns, row_names, labels, splits)
    elif normalize(spec) == NO_UNIT:
        return blanks(table.cells.index)
    else:
        name, pattern = table.parse(spec, "--unit")
        column = table.column(name, "--unit")
        source = f"--unit {spec}"
        units = extract(table, column, pattern, "--unit") if pattern else table.cells[column]
        if normalize(column) != "unit" and (units == "").all():  # a run without units leaves its column blank
            feedback.warn(f"{source} is blank in every row, so each row counts as a unit of its own.")
    blank = units == ""
    if blank.any() and not blank.all():
        feedback.warn(f"{table.locate(blank)}: {source} gives no unit. Each such row counts as a unit of its own.")
        return units.mask(blank, "(none: " + row_names.astype(TEXT) + ")")
    return units


def _default_units(
    columns: dict[str, pd.Series], paths: pd.Series, labels: pd.Series, splits: pd.Series | None
) -> tuple[str, pd.Series]:
    """Return a description and the values of the best unit: a person if there is one, and else the coarsest source."""
    sources = [*((f"the column {name}", name, values) for name, values in columns.items()), *_parts_of_paths(paths)]
    candidates = []
    for description, name, values in sources:
        match = UNIT_NAME.fullmatch(name)
        # Where each class has one value, the task is to recognise the source.
        if match and _holds_units(match, values) and not determines(labels, values):
            candidates.append((match["part"] is not None, _count(values), description, values))
    no_unit = (True, 0, "", blanks(paths.index))
    is_part, _, description, units = min(candidates, key=lambda candidate: candidate[:3], default=no_unit)

    for name, values in _other_identifiers(columns, paths, labels) if is_part else []:
        if _is_within(values, units):
            continue
        if splits is not None and _is_within(units, values) and _can_be_kept_whole(values, labels):
            if _is_within(values[splits != ""], splits[splits != ""]):
                description, units = f"the column {name}", values
                continue
            if not set(SPLITS) <= set(splits.unique()):  # the table's own splits divide it, but ours need not
                description = f"the column {name}, within each split,"
                units = values.mask(values != "", values + " in " + splits)
        feedback.warn(
            f"Several rows share a value of {name}. If it names a source of images, such as a patient, add "
            f"--unit {shlex.quote(name)}, or results will look better than they are. If not, add --unit {NO_UNIT}."
        )
    if description:
        feedback.note(
            f"Taking {description} as the unit: {len(units):,} rows come from {_count(units):,} units. "
            f"--unit names another, and --unit {NO_UNIT} treats the rows as independent."
        )
    return description, units


def _count(units: pd.Series) -> int:
    return units[units != ""].nunique() + int((units == "").sum())


def _is_within(inner: pd.Series, outer: pd.Series) -> bool:
    """Return whether the rows that share a value of `inner` always share one of `outer`. Blanks are never shared."""
    pairs = pd.DataFrame({"inner": inner, "outer": outer})[inner != ""]
    pairs = pairs[pairs["inner"].duplicated(keep=False)]
    return bool((pairs["outer"] != "").all()) and pairs.drop_duplicates()["inner"].is_unique


def _parts_of_paths(paths: pd.Series) -> Iterator[tuple[str, str, pd.Series]]:
    """Yield a description, a column name and the values of each part of the paths such as `patient007`."""
    for word in _WORDS_IN_PATHS:
        numbered = rf"{word}[-_ ]?\d+"
        if paths.str.contains(numbered, case=False).any():
            parts = paths.str.extract(f"(?<![a-z])({numbered})", flags=re.I, expand=False).fillna("")
            yield f"the {word} number in the paths", word, parts


def _holds_units(name: re.Match[str], values: pd.Series) -> bool:
    """Return whether some rows share a value, and the values identify sources.

    A column called `lesion`, `subject` or `study_id` may instead hold a few categories, such as kinds of lesion.
    """
    filled = values[values != ""]
    distinct = filled.drop_duplicates()
    if not 1 < len(distinct) < len(filled):
        return False
    if len(distinct) > _MAX_CATEGORIES or name["record"]:
        return True
    source, suffix = (name["person"] or name["part"]).lower(), (name["id"] or "").lower()
    is_numbered = bool(distinct.str.contains(r"\d").all())
    if source in _OFTEN_COUNTERS and not (source == "lesion" and suffix == "id"):
        return (is_numbered or bool(suffix)) and len(distinct) > 4 and len(filled) <= _MAX_CATEGORIES * len(distinct)
    if suffix not in ("", "name", "code") or (name["person"] and distinct.str.fullmatch(r"\D+\d+").all()):
        return True
    return len(distinct) > 2 if source in ("patient", "participant", "donor") else is_numbered and len(distinct) > 4


def _other_identifiers(
    columns: dict[str, pd.Series], paths: pd.Series, labels: pd.Series
) -> list[tuple[str, pd.Series]]:
    """Return the columns such as `owner_id` whose values several images share, with the coarsest first."""
    identifiers = []
    for name, values in columns.items():
        if not ID_NAME.fullmatch(name) or UNIT_NAME.fullmatch(name) or is_category_id(name):
            continue
        filled = values[values != ""]
        count = filled.nunique()
        is_category = count < _MIN_SOURCES or (count <= _MAX_CATEGORIES and len(filled) > _MAX_ROWS_PER_SOURCE * count)
        if not (is_category or _is_within(values, paths) or determines(labels, values)):
            identifiers.append((name, values))
    return sorted(identifiers, key=lambda identifier: (_count(identifier[1]), identifier[0]))


def _can_be_kept_whole(units: pd.Series, labels: pd.Series) -> bool:
    """Return whether no unit has most of the rows, and whether each class that has a row for every split has a unit."""
    has_unit = units != ""
    rows = labels.value_counts().clip(upper=len(SPLITS))
    sources = units[has_unit].groupby(labels).nunique().add(labels[~has_unit].value_counts(), fill_value=0)
    return bool(units[has_unit].value_counts().max() <= len(units) / 2 and sources.ge(rows).all())


def extract(table: Table, column: str, pattern: str, flag: str) -> pd.Series:
    """Return the part of each cell that a regular expression, or its first group, matches. Other cells give ""."""
    example = r"--unit 'path:patient\d+'" if flag == "--unit" else r"--attribute 'path:site\d+'"
    edges_hint = "" if flag == "--unit" else " Band edges must be rising numbers, as in --attribute age:40,65."
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UnskewError(f"{flag} {column}:{pattern} is not a regular expression: {error}.{edges_hint}") from error

    def part(cell: str) -> str:
        match = compiled.search(cell.replace("\\", "/"))
        return (match[min(compiled.groups, 1)] or "") if match else ""

    parts = map_distinct(table.cells[column], part)
    if (parts == "").all():
        raise UnskewError(
            f'{flag} {column}:{pattern} matches no cell of {column}, such as "{table.cells[column].iloc[0]}". '
            f"Put the pattern in single quotes, as in {example}.{edges_hint}"
        )
    return parts
