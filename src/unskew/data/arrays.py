"""The fields of a `Data`, from inputs, labels, attributes and units that the user holds in memory."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.alignment import column_names, in_row_order
from unskew.data.cells import TEXT, as_text
from unskew.data.features import FeatureRows, as_matrix
from unskew.errors import UnskewError
from unskew.images.items import Items, as_rows, input_at, input_kind
from unskew.images.sources import ImageFiles
from unskew.metrics.groups import MISSING

NAME = "Data"


def fields_of(inputs: Any, labels: Any, attributes: Any, units: Any, split: Any) -> dict[str, Any]:
    given = {"X": inputs, "y": labels, "attributes": attributes, "units": units, "split": split}
    inputs, labels, attributes, units, split = in_row_order(given)
    fields, paths = _input_fields(inputs)
    count = len(paths)
    names, findings, class_order = _label_fields(labels, count)
    columns: dict[str, Any] = {
        "y": names,
        "attributes": attribute_frame(attributes, count),
        "units": _text(units, count),
        "split": _text(split, count),
    }
    for name, column in columns.items():
        if len(column) != count:
            raise UnskewError(f"X has {count:,} rows and {name} has {len(column):,}. They must be equally long.")
    rows = pd.DataFrame({"path": paths, "split": columns["split"], "unit": columns["units"], "label": names})
    fields |= {"name": NAME, "rows": rows, "attributes": columns["attributes"], "others": rows[[]]}
    return fields | {"findings": findings, "class_order": class_order}


def attribute_frame(attributes: Any, count: int) -> pd.DataFrame:
    """Return attributes as text, with one column each, from a vector, a matrix, a DataFrame or a dictionary."""
    if attributes is None:
        return pd.DataFrame(index=pd.RangeIndex(count))
    if isinstance(attributes, pd.Series):
        attributes = {attributes.name or "attribute": attributes}
    elif not isinstance(attributes, pd.DataFrame | Mapping):
        values = _values(attributes)
        if values.ndim not in (1, 2):
            raise UnskewError(f"attributes must have one value or one row per row of X, not the shape {values.shape}.")
        attributes = (
            {"attribute": values} if values.ndim == 1 else {f"attribute {n}": v for n, v in enumerate(values.T)}
        )
    columns: dict[str, Any] = {
        str(name): as_text(pd.Series(_values(values))).replace("", MISSING) for name, values in attributes.items()
    }
    if len({len(values) for values in columns.values()}) > 1:
        raise UnskewError("The columns of attributes have different lengths. Give each one value per row of X.")
    return pd.DataFrame(columns, index=None if columns else pd.RangeIndex(count))


def label_values(labels: Any) -> NDArray[Any]:
    """Return one label per row or, if there are several columns, a rows × findings matrix of 1, 0 and −1."""
    values = _values(labels.toarray() if hasattr(labels, "toarray") else labels)
    if values.ndim != 2 or values.shape[1] < 2:
        return values
    values = np.where(pd.isna(values), -1, values)
    if not np.isin(values, (1, 0, -1)).all():
        raise UnskewError("With a column per finding, y must hold 1, 0, and NaN or -1 where a label is unknown.")
    return values.astype(np.int8)


def _input_fields(inputs: Any) -> tuple[dict[str, Any], pd.Series]:
    """Return the fields that hold the inputs, and each row's path, or a name in its place."""
    kind = input_kind(inputs)
    if kind == "paths":
        paths = [os.fspath(input_at(inputs, row)) for row in range(len(inputs))]
        files = ImageFiles(np.array([os.path.abspath(path) for path in paths], dtype=object))  # noqa: PTH100
        return {"images": files, "root": Path.cwd()}, pd.Series(paths, dtype=TEXT)
    if kind == "items":
        fields: dict[str, Any] = {"images": Items.of(inputs)}
    else:
        vectors = FeatureRows.of(as_matrix(as_rows(inputs), "X"), tuple(column_names(inputs))).checked("X")
        vectors = replace(vectors, is_integer_tensor=hasattr(inputs, "detach") and not inputs.is_floating_point())
        fields = {"feature_rows": vectors, "images": ImageFiles(np.full(len(vectors.index), "", dtype=object))}
    names = "row " + pd.Series(np.arange(len(fields["images"]))).astype(TEXT)
    return fields | {"root": None, "is_in_memory": True}, names


def _label_fields(labels: Any, count: int) -> tuple[pd.Series, pd.DataFrame, list[str]]:
    """Return each row's label as text, the findings of multi-label data, and the classes in order."""
    if labels is None:
        return _text(None, count), pd.DataFrame(), []
    values = label_values(labels)
    if values.ndim == 2 and values.shape[1] > 1:
        names = column_names(labels) or [str(index) for index in range(values.shape[1])]
        return _text(None, len(values)), pd.DataFrame(values, columns=names), []
    if values.ndim not in (1, 2):
        raise UnskewError(
            f"y must hold one label per row, or one column per finding, and has the shape {values.shape}."
        )
    values = values.reshape(-1)
    if (is_blank := pd.isna(values) | (values.astype(object) == "")).any():
        raise UnskewError(f"y has no label in row {is_blank.argmax()}. Leave such rows out.")
    if values.dtype.kind == "f" and (values % 1).any():
        raise UnskewError(f"y holds numbers such as {values[(values % 1).argmax()]:g}, and must hold classes.")
    indices, classes = pd.factorize(values, sort=True)
    texts = as_text(pd.Series(classes))
    return texts.iloc[indices].reset_index(drop=True), pd.DataFrame(), list(dict.fromkeys(texts))


def _text(values: Any, count: int) -> pd.Series:
    """Return a column as text. One text stands for every row, and None for blanks."""
    if values is None or isinstance(values, str):
        return pd.Series([values or ""] * count, dtype=TEXT)
    return as_text(pd.Series(_values(values).reshape(-1)))


def _values(values: Any) -> NDArray[Any]:
    return np.asarray(values.cpu() if hasattr(values, "cpu") else values)
