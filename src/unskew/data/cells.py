"""Reading the text of cells: equivalent spellings, numbers, and text that looks like a spreadsheet formula."""

import json
import re
import shlex
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Arrow-backed text with NaN for a missing value: what "str" means from pandas 3. Before that, "str" is slow objects.
TEXT: Any = (
    pd.api.types.pandas_dtype("string[pyarrow_numpy]")
    if pd.__version__.startswith("2.2.")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)

_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_INTEGER = r"^(-?(?:0|[1-9][0-9]*))(?:\.0+(?:[eE]\+00)?|,00?)$"
_FRACTION = r"-?[0-9]*[.,][0-9]*[1-9].*"
_INVISIBLE = " \u200b\ufeff"  # zero-width spaces come from pasted text, and byte-order marks from joined files
_FORMULA = r"'*[-=+@\t\r]"


def as_text(column: pd.Series) -> pd.Series:
    """Convert any column to stripped text, with "" for missing values."""
    if column.dtype == object or (isinstance(column.dtype, pd.ArrowDtype) and column.dtype.type in (list, bytes)):
        column = column.astype(object).map(_cell_text, na_action="ignore")
    return column.astype(TEXT).fillna("").str.strip().str.strip(_INVISIBLE)


def _cell_text(cell: Any) -> str:
    """Return a list, a set or an array as JSON, and anything else as it prints."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, set | frozenset):
        cell = sorted(cell, key=str)
    elif getattr(cell, "ndim", 0) and hasattr(cell, "tolist"):
        cell = cell.tolist()
    return json.dumps(cell, ensure_ascii=False, default=str) if isinstance(cell, list) else str(cell)


def normalize_cells(column: pd.Series) -> pd.Series:
    """Undo `escape_formulas`, and read 1.0 as 1 unless the column also has cells such as 1.10, which may be ids."""
    escaped = column.str.match("'" + _FORMULA)
    if escaped.any():
        column = column.mask(escaped, column.str.slice(1))
    if column.str.match(_INTEGER).any() and not column.str.fullmatch(_FRACTION).any():
        column = column.str.replace(_INTEGER, r"\1", regex=True)
    return column


def escape_formulas(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = column.str.match(_FORMULA) & ~column.str.fullmatch(_NUMBER)
    return column.mask(risky, "'" + column) if risky.any() else column


def category(text: str) -> str:
    """Return the standard spelling of a label or attribute value, whether it comes from a cell or a flag."""
    spelling = re.sub(_INTEGER, r"\1", unicodedata.normalize("NFC", text.strip()).replace("\u00a0", " "))
    return "0" if spelling == "-0" else spelling


def map_distinct(column: pd.Series, change: Callable[[str], str]) -> pd.Series:
    """Apply `change` once to each distinct value."""
    codes, values = pd.factorize(column)
    changed = pd.array([change(value) for value in values.tolist()], dtype=TEXT)
    return pd.Series(changed.take(codes), index=column.index)


def blanks(index: pd.Index) -> pd.Series:
    """Return a column of empty cells."""
    return pd.Series("", index=index, dtype=TEXT)


def to_numbers(column: pd.Series) -> NDArray[np.float64]:
    """Parse numbers that have a decimal point or a decimal comma. Anything else becomes NaN."""
    text = column.str.replace(",", ".", regex=False).str.replace("−", "-", regex=False)
    valid = text.str.fullmatch(_NUMBER).to_numpy(dtype=bool)
    numbers = np.full(len(column), np.nan)
    numbers[valid] = text[valid].astype("float64[pyarrow]").to_numpy(dtype=float)
    numbers[np.isinf(numbers)] = np.nan
    return numbers


def may_be_thousands(column: pd.Series) -> pd.Series:
    """Return a mask of the cells like 1,234, unless another cell shows that the column's commas are decimal."""
    grouped = column.str.fullmatch(r"-?[1-9][0-9]{0,2},[0-9]{3}")
    return grouped & (grouped.sum() == column.str.contains(",", regex=False).sum())


def normalize(name: str) -> str:
    """Normalise a name for comparison, ignoring letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def map_flag(column: str, recoding: str) -> str:
    """Return a --map flag that can be pasted into a shell."""
    return f"--map {shlex.quote(f'{column}:{recoding}')}"


def determines(first: pd.Series, second: pd.Series) -> bool:
    """Return whether each value of the first column occurs with only one value of the second."""
    return bool((second.groupby(first).nunique() == 1).all())
