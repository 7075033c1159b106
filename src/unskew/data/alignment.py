"""Matching pandas objects by their index and their column names, where position alone could pair the wrong values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.errors import UnskewError, quoted


def is_default(index: pd.Index) -> bool:
    """Return whether an index only counts from 0. It may have been reset, so it says nothing of which row is which."""
    return index.equals(pd.RangeIndex(len(index)))


def row_order(index: pd.Index, reference: pd.Index, name: str, reference_name: str) -> NDArray[np.intp] | None:
    """Return the positions that put `index` in the order of `reference`, or None if rows pair up by position.

    They do if the indexes are equal, or if they are unrelated, as they are after one was filtered and the other reset.
    """
    if len(index) != len(reference) or index.equals(reference):
        return None
    shared = index.isin(reference)
    if shared.all() and reference.isin(index).all():
        if index.is_unique and not is_default(index) and not is_default(reference):
            return index.get_indexer(reference)
        raise order_error(name, reference_name)
    if shared.any() and not pd.api.types.is_integer_dtype(index):
        raise UnskewError(
            f"The index of {name} has {quoted(index[~shared], most=3) or 'fewer values'}, unlike that of "
            f"{reference_name}. Give both the same rows, or call .to_numpy() on {name} to pair them by position."
        )
    return None


def order_error(name: str, reference_name: str) -> UnskewError:
    return UnskewError(
        f"The index of {name} is in another order than that of {reference_name}, so the rows could pair up by index "
        f"or by position. Reorder {name} with .loc[...] for the first, or call .to_numpy() on it for the second."
    )


def in_row_order(named: Mapping[str, Any]) -> list[Any]:
    """Return the values, with each Series or DataFrame (also inside a dict) in the row order of the first value."""
    first = next(iter(named), None)
    reference: tuple[str, pd.Index] | None = None

    def ordered(name: str, values: Any) -> Any:
        nonlocal reference
        if isinstance(values, dict) and not hasattr(values, "shape"):  # a sparse matrix may be a dict too
            return {key: ordered(name if name == first else str(key), column) for key, column in values.items()}
        if not isinstance(values, pd.Series | pd.DataFrame):
            return values
        reference = reference or (name, values.index)
        order = row_order(values.index, reference[1], name, reference[0])
        if order is not None and reference[0] != first:  # the first value has no index to say which order it follows
            raise order_error(name, reference[0])
        return values if order is None else values.iloc[order]

    return [ordered(name, values) for name, values in named.items()]


def column_names(features: Any) -> list[str]:
    """Return the column names of a DataFrame or a dict, and none for an array."""
    return [str(name) for name in features] if isinstance(features, pd.DataFrame | Mapping) else []


def in_column_order(features: Any, names: Sequence[str]) -> Any:
    """Return a DataFrame's columns in the order of `names`, on which a model was trained. An array stays as it is."""
    given = column_names(features)
    if not given or not names or given == list(names):
        return features
    missing = pd.Index(names).difference(given, sort=False)
    if len(missing) and any(list(side) == list(map(str, range(len(side)))) for side in (given, names)):
        return features  # one side has no names
    if len(missing) or len(set(given)) < len(given) or len(set(names)) < len(names):
        problem = f"lack the columns {quoted(missing)}" if len(missing) else "have columns that share a name"
        raise UnskewError(
            f"The features {problem}. Give the columns that the model was trained on: {quoted(names)}. "
            "To pair them by position instead, call .to_numpy()."
        )
    keys = dict(zip(given, features, strict=True))
    if isinstance(features, pd.DataFrame):
        return features[[keys[name] for name in names]]
    return {name: features[keys[name]] for name in names}
