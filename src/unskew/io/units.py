"""Reading units: the patients, or other sources, that several images come from."""

import re
import shlex
from collections.abc import Collection, Iterator

import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT, blanks, map_distinct, normalize
from unskew.data.units import ID_NAME, UNIT_NAME
from unskew.errors import UnskewError
from unskew.io.tables import Table

NO_UNIT = "none"
_WORDS_IN_PATHS = ("patient", "subject", "subj", "sub", "participant", "person", "case", "slide", "video")
_OFTEN_COUNTERS = ("study", "exam", "visit", "encounter", "series", "lesion")  # as in first and second visit
_MAX_CATEGORIES = 20  # more values than this are too many to be kinds of lesion or of animal


def read_units(
    table: Table, spec: str | None, row_names: pd.Series, labels: pd.Series, used: Collection[str | None] = ()
) -> pd.Series:
    """Return the units that --unit selects or, without it, those that the table shows, or else blanks.

    Args:
        table: The rows.
        spec: The value of --unit.
        row_names: The rows' paths, or other names. A row without a unit becomes its own, and is named after it.
        labels: The rows' classes.
        used: The columns that hold labels or attributes, and so cannot be the unit.
    """
    if spec is None:
        source, units = _recognised_units(table, row_names, labels, used)
    elif normalize(spec) == NO_UNIT:
        return blanks(table.cells.index)
    else:
        name, pattern = table.parse(spec, "--unit")
        column = table.column(name, "--unit")
        source = f"--unit {spec}"
        units = extract(table, column, pattern, "--unit") if pattern else table.cells[column]
    blank = units == ""
    if blank.any() and not blank.all():
        feedback.warn(f"{table.locate(blank)}: {source} gives no unit. Each such row counts as a unit of its own.")
        return units.mask(blank, "(none: " + row_names.astype(TEXT) + ")")
    return units


def _recognised_units(
    table: Table, paths: pd.Series, labels: pd.Series, used: Collection[str | None]
) -> tuple[str, pd.Series]:
    """Return a description and the values of the best unit: a person if there is one, and else the coarsest."""
    columns = {str(name): values for name, values in table.cells.items() if name not in used}
    sources = [*((f"the column {name}", name, values) for name, values in columns.items()), *_parts_of_paths(paths)]
    candidates = []
    for description, name, values in sources:
        match = UNIT_NAME.fullmatch(name)
        if match and _holds_units(match, values) and not _restates_label(values, labels):
            count = values[values != ""].nunique() + (values == "").sum()
            candidates.append((match["part"] is not None, count, description, values))
    if not candidates:
        _warn_of_unknown_identifiers(columns, labels)
        return "", blanks(table.cells.index)
    _, count, description, units = min(candidates, key=lambda candidate: candidate[:3])
    feedback.note(
        f"Taking {description} as the unit: {len(units):,} rows come from {count:,} units. "
        f"--unit names another, and --unit {NO_UNIT} treats the rows as independent."
    )
    return description, units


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


def _restates_label(values: pd.Series, labels: pd.Series) -> bool:
    """Return whether each class has one value, as when the task is to recognise the person."""
    pairs = pd.DataFrame({"value": values, "label": labels}).drop_duplicates()
    return not pairs["label"].duplicated().any()


def _warn_of_unknown_identifiers(columns: dict[str, pd.Series], labels: pd.Series) -> None:
    """Warn of a column such as `owner_id`, whose name does not say whether it is a source of images or a category."""
    for name, values in columns.items():
        if not ID_NAME.fullmatch(name) or _restates_label(values, labels):
            continue
        filled = values[values != ""]
        if max(10, len(filled) / 100) <= filled.nunique() < len(filled):  # a site_id has few values
            feedback.warn(
                f"Several rows share a value of {name}. If it names a source of images, such as a patient, add "
                f"--unit {shlex.quote(name)}, or results will look better than they are. If not, add --unit {NO_UNIT}."
            )


def extract(table: Table, column: str, pattern: str, flag: str) -> pd.Series:
    """Return the part of each cell that a regular expression, or its first group, matches. Other cells give ""."""
    example = r"--unit 'path:patient\d+'" if flag == "--unit" else r"--attribute 'path:site\d+'"
    edges_hint = "" if flag == "--unit" else " Band edges must be rising numbers, as in --attribute age:40,65."
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise UnskewError(f"{flag} {column}:{pattern} is not a regular expression: {error}.{edges_hint}") from error

    def part(cell: str) -> str:
        found = compiled.search(cell.replace("\\", "/"))
        return (found[min(compiled.groups, 1)] or "") if found else ""

    parts = map_distinct(table.cells[column], part)
    if (parts == "").all():
        raise UnskewError(
            f'{flag} {column}:{pattern} matches no cell of {column}, such as "{table.cells[column].iloc[0]}". '
            f"Put the pattern in single quotes, as in {example}.{edges_hint}"
        )
    return parts
