"""Reading units: the patients, or other sources, that several images come from."""

import re
import shlex

import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT, blanks, map_distinct
from unskew.data.tables import Table
from unskew.errors import UnskewError, listing

_SOURCES = "patient|subject|participant|person|individual|case|lesion|study|slide|video|animal|donor|specimen"
_UNIT_NAME = re.compile(rf"(?:{_SOURCES}|pat|pt|subj)[\W_]*(?:id|uid|no|nr|num|number|key|code|name)?\.?|mrn|pid", re.I)
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?u?id)|.*[a-z]U?I[dD]")
_IN_PATH = r"(?i)(?:patient|subject|participant|case|sub)[-_]?[0-9]+"


def read_units(table: Table, spec: str, row_names: pd.Series) -> pd.Series:
    """Return the units that --unit selects. A row without one becomes its own unit, named after `row_names`."""
    name, pattern = table.parse(spec, "--unit")
    column = table.column(name, "--unit")
    units = extract(table, column, pattern, "--unit") if pattern else table.cells[column]
    blank = units == ""
    if blank.all():
        return blanks(units.index)
    if blank.any():
        feedback.warn(f"{table.locate(blank)}: --unit {spec} gives no unit. Each such row counts as a unit of its own.")
        return units.mask(blank, "(none: " + row_names.astype(TEXT) + ")")
    return units


def warn_of_likely_units(others: pd.DataFrame, paths: pd.Series | None, path_column: str = "path") -> None:
    """Warn if a column, or a part of the paths, looks like a unit with several rows."""
    specs = [str(name) for name, values in others.items() if _looks_like_unit(str(name), values)]
    specs.sort(key=lambda name: _UNIT_NAME.fullmatch(name) is None)
    if not specs and paths is not None and (pattern := _pattern_in(paths)):
        specs = [f"{path_column}:{pattern}"]
    if specs:
        feedback.warn(
            f"{listing(specs)} may name a patient or another source of several images. Without --unit, one source can "
            f"appear in two splits, and intervals are too narrow. Try --unit {shlex.quote(specs[0])}."
        )


def is_id_name(name: str) -> bool:
    """Return whether a header looks like the name of an identifier."""
    return bool(_UNIT_NAME.fullmatch(name) or _ID_NAME.fullmatch(name))


def is_unit_name(name: str) -> bool:
    """Return whether a header looks like the name of a patient or another source of several images."""
    return bool(_UNIT_NAME.fullmatch(name))


def _looks_like_unit(name: str, values: pd.Series) -> bool:
    if not is_id_name(name):
        return False
    filled = values[values != ""]
    min_distinct = (
        3 if _UNIT_NAME.fullmatch(name) else max(10, len(filled) / 100)
    )  # a class_id or a site_id has few values
    return min_distinct <= filled.nunique() < len(filled)


def _pattern_in(paths: pd.Series) -> str | None:
    found = re.search(_IN_PATH, paths.iloc[0])
    if found is None:
        return None
    pattern = found[0].rstrip("0123456789") + r"\d+"
    units = paths.str.extract(f"({pattern})", expand=False).dropna()
    return pattern if 1 < units.nunique() < len(units) else None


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
