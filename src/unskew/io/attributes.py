"""Reading attributes from a table, and naming their columns in the tables of a run."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.attributes import band_names, cut, is_mostly_blank, with_one_spelling
from unskew.data.cells import TEXT, category, map_distinct, normalize, to_numbers
from unskew.data.dataset import FOLD, MISSING
from unskew.errors import UnskewError
from unskew.io.features import FEATURE_ROW
from unskew.io.tables import Table
from unskew.io.units import extract

PREFIX = "attribute:"  # see `safe_name`
NUMBER = "number:"  # in a run's tables, this prefix marks the numbers behind a continuous attribute's bands
INFERRED_AS, ANSWERED_BY = "inferred:", "answered_by:"  # beside answers: the values filled in, and "user" or "model"
_BAND_EDGES = re.compile(r"[-+−\s.,]*\d[-+−\d\s.,eE]*")  # what else follows a column's name is a regular expression


def read_attributes(table: Table, specs: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return one column per --attribute, named as the user typed it, and the headers of their source columns."""
    attributes: dict[str, pd.Series] = {}
    columns: list[str] = []
    for spec in specs:
        prefixed = table.find(PREFIX + spec.partition(":")[0]) is not None
        name, rest = table.parse(PREFIX + spec if prefixed else spec, "--attribute")
        column, name = table.column(name, "--attribute"), name.removeprefix(PREFIX)
        if rest and not _BAND_EDGES.fullmatch(rest):
            values = map_distinct(extract(table, column, rest, "--attribute"), category)
            name = {index: group for group, index in re.compile(rest).groupindex.items()}.get(1, f"{name}:{rest}")
            source, repeated, problem = name, name in attributes, f"--attribute {spec} matches nothing"
        else:
            source, repeated, problem = column, column in columns or name in attributes, f"{column} is blank"
            numbers = table.find(NUMBER + name)
            values = _bands(table, numbers or column, _edges(rest, spec)) if rest else table.values(column)
            columns += filter(None, (column, numbers))
        if repeated:
            raise UnskewError(f"--attribute names {source} twice. Give it once.")
        values = with_one_spelling(values, name)
        if (blank := (table.cells[column] == "") | (values == "")).any():
            effect = f"counts as the value {MISSING}"
            if is_mostly_blank(values) and values[values != ""].nunique() > 1:
                effect = "train and compare take as unknown, and infer from the other rows"
            feedback.note(f"{table.locate(blank)}: {problem}, which {effect}.")
        attributes[name] = map_distinct(values, lambda value: value or MISSING)
    return pd.DataFrame(attributes, index=table.cells.index), columns


def read_saved_numbers(table: Table, specs: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Return the numbers that a run's table keeps beside the bands of its continuous attributes."""
    columns = {spec.strip(): table.find(NUMBER + spec.strip()) for spec in specs}
    return {name: table.numbers(column, "Correct it.") for name, column in columns.items() if column}


def _edges(text: str, spec: str) -> list[float]:
    edges = to_numbers(pd.Series([edge.strip() for edge in text.split(",")], dtype=TEXT))
    if np.isnan(edges).any() or (np.diff(edges) <= 0).any():
        raise UnskewError(f"--attribute {spec}: band edges must be rising numbers, as in --attribute age:40,65.")
    return edges.tolist()


def _bands(table: Table, column: str, edges: list[float]) -> pd.Series:
    cells = table.cells[column]
    banded = cells.isin([*band_names(edges), MISSING])
    remedy = f"Bands need numbers. If it stands for a missing one, add --map '{column}:{{value}}=blank'."
    numbers = table.with_column(column, cells.mask(banded, "")).numbers(column, remedy)
    return cut(numbers, edges).set_axis(cells.index).mask(banded, cells)


def safe_name(name: str) -> str:
    """Return an attribute's header in a run's tables, with a prefix if a standard column has that name."""
    taken = normalize(name) in ("path", "split", "unit", "label", "prediction", "image_root", FEATURE_ROW, FOLD)
    return PREFIX + name if taken or normalize(name).startswith(("probability:", "label:", NUMBER)) else name
