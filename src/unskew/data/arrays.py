"""A `Data` from labels, attributes and units that the user holds in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.attributes import band_numbers, check_groups, with_automatic_groups, with_one_spelling
from unskew.data.cells import as_text
from unskew.data.checks import leaked_copies, leaked_units
from unskew.data.copies import Copies
from unskew.data.dataset import MISSING, Data
from unskew.data.folds import with_folds
from unskew.data.multi_label import rarest_finding, with_usable_findings
from unskew.data.splitting import split_rows
from unskew.errors import UnskewError, quoted
from unskew.images.sources import ImageFiles


def dataset_from_arrays(
    parts: Sequence[tuple[Any, ...]],
    classes: NDArray[Any],
    validation_fraction: float,
    seed: int,
    min_group: int,
    folds: int | None,
    copies: Copies | None = None,
) -> Data:
    """Join the training part and the optional validation part, each given as (rows, labels, attributes, units).

    Without a validation part, one is held out, or `folds` are made. Both are stratified and keep each cluster
    whole. A validation row that shares its unit or its input with a training row keeps its index, but is in no split.
    """
    is_multi_label = parts[0][1].ndim == 2
    if len(classes) < 2:
        raise UnskewError(f"y has one class, {classes[0]}, and a classifier needs two or more.")
    if not 0 < validation_fraction < 1:
        raise UnskewError(f"validation_fraction must be between 0 and 1, not {validation_fraction}.")
    if folds and len(parts) > 1:
        raise UnskewError("With folds, the rows of X validate in turn. Give folds or validation, not both.")
    names, frames, columns = [str(name) for name in classes], [], []
    for split, (count, labels, attributes, units) in zip(("train", "validation"), parts, strict=False):
        columns.append(attribute_frame(attributes, count))
        units = pd.Series([""] * count) if units is None else as_text(pd.Series(_values(units).reshape(-1)))
        for name, length in {"y": len(labels), "attributes": len(columns[-1]), "units": len(units)}.items():
            if length != count:
                where = " in validation" * (split == "validation")
                raise UnskewError(f"X has {count:,} rows and {name} has {length:,}{where}. They must be equally long.")
        frames.append(pd.DataFrame({"path": "", "split": split, "unit": units}))
        if labels.shape[1:] != parts[0][1].shape[1:]:
            raise UnskewError(f"y has the shape {parts[0][1].shape}, and the labels of validation {labels.shape}.")
    labels, findings = np.concatenate([part[1] for part in parts]), pd.DataFrame()
    if is_multi_label:
        findings = pd.DataFrame(labels, columns=names)
        label_names = rarest_finding(findings)
    elif (indices := pd.Index(classes).get_indexer(labels)).min() < 0:
        raise UnskewError(f"validation has labels that y lacks: {quoted(np.unique(labels[indices < 0]))}.")
    else:
        label_names = pd.Series(np.take(names, indices))
    if len(columns) == 2 and all(len(one.columns) for one in columns):
        columns[1] = _with_same_columns(*columns)
    rows = pd.concat(frames, ignore_index=True).assign(label=label_names)
    attributes = pd.concat(columns, ignore_index=True).fillna(MISSING)
    for name in attributes.columns:
        attributes[name] = with_one_spelling(attributes[name], name)
    banded, _ = band_numbers(attributes, np.ones(len(rows), dtype=bool), quiet=True)
    check_groups(rows["label"], banded)
    images, positive = (
        ImageFiles(np.full(len(rows), "", dtype=object)),
        names[1] if len(names) == 2 and not is_multi_label else None,
    )
    dataset = Data("X", rows, attributes, rows[[]], images, None, positive, class_order=names)
    dataset = replace(dataset, copies=copies or Copies.none(len(rows)), findings=findings)
    rows.loc[leaked_copies(dataset) | leaked_units(dataset, no_unit="units=None"), "split"] = "leaked"
    dataset = replace(dataset, has_own_validation=len(dataset.where("validation")) > 0)
    if not folds and not dataset.has_own_validation:
        train, shares = dataset.where("train"), [1 - validation_fraction, validation_fraction]
        held_out = split_rows(replace(dataset, attributes=banded), train, shares, seed) == 1
        rows.loc[train[held_out], "split"] = "validation"
    grouped = with_automatic_groups(dataset, min_group)
    grouped = with_folds(grouped, folds, seed) if folds else grouped
    return with_usable_findings(grouped, named=True) if is_multi_label else grouped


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
    columns = {
        str(name): as_text(pd.Series(_values(values))).replace("", MISSING) for name, values in attributes.items()
    }
    if len({len(values) for values in columns.values()}) > 1:
        raise UnskewError("The columns of attributes have different lengths. Give each one value per row of X.")
    return pd.DataFrame(columns)


def _values(values: Any) -> NDArray[Any]:
    return np.asarray(values.cpu() if hasattr(values, "cpu") else values)


def _with_same_columns(train: pd.DataFrame, validation: pd.DataFrame) -> pd.DataFrame:
    if set(train.columns) == set(validation.columns):
        return validation
    if train.shape[1] != validation.shape[1]:
        raise UnskewError(f"X has the attributes {quoted(train.columns)}, and validation {quoted(validation.columns)}.")
    return validation.set_axis(train.columns, axis=1)
