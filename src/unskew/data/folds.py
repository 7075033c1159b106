"""Cross-validation folds that keep units whole and are stratified by group."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.cells import TEXT, normalize
from unskew.data.dataset import FOLD, Data
from unskew.data.splitting import split_rows
from unskew.errors import UnskewError, quoted


class Fold(NamedTuple):
    """The rows of one selection. If `train` and `validation` are the same rows, they take turns to validate."""

    train: NDArray[np.intp]
    validation: NDArray[np.intp]
    test: NDArray[np.intp]


def with_folds(dataset: Data, count: int, seed: int) -> Data:
    """Divide the rows outside the test split into folds that keep clusters whole, and give them the split `train`."""
    clusters = dataset.clusters()
    is_test = np.isin(clusters, clusters[dataset.where("test")]) & (dataset.rows["split"] == "").to_numpy()
    is_test |= (dataset.rows["split"] == "test").to_numpy()
    pool, folds = np.flatnonzero(~is_test), np.full(len(dataset), "", dtype=object)
    labels, clusters = dataset.rows["label"].iloc[pool], clusters[pool]
    column = next((name for name in dataset.others.columns if normalize(name) == FOLD), None)
    given = None if column is None else dataset.others[column].iloc[pool]
    if given is not None and given.nunique() == count and (given != "").all():
        feedback.note(f"Taking the {count} folds from the column {column}.")
        indices = pd.Index(sorted(given.unique(), key=lambda name: (len(name), name))).get_indexer(pd.Index(given))
        _check_whole_units(dataset.name, str(column), dataset.rows["unit"].iloc[pool], indices)
        dataset = replace(dataset, others=dataset.others.drop(columns=column))
        indices = _with_whole_clusters(indices, clusters)
    else:
        _check_enough_units(dataset, labels, clusters, count)
        indices = split_rows(dataset, pool, [1] * count, seed)
    if not dataset.is_multi_label and (missing := _missing_class(labels, indices, count)):
        raise UnskewError(
            f'Fold {missing[0] + 1} of {dataset.name} has no row of the class "{missing[1]}". Give fewer --folds, add '
            "rows of that class, or leave it out with --where."
        )
    folds[pool] = (indices + 1).astype(str)
    columns = {"split": np.where(is_test, "test", "train"), FOLD: folds}
    return replace(dataset, rows=dataset.rows.assign(**{k: pd.Series(v, dtype=TEXT) for k, v in columns.items()}))


def with_saved_folds(dataset: Data) -> Data:
    """Take the folds of a run's splits.csv as they are."""
    rows = dataset.rows.assign(**{FOLD: dataset.others[FOLD]})
    return replace(dataset, rows=rows, others=dataset.others.drop(columns=FOLD))


def _check_whole_units(name: str, column: str, units: pd.Series, folds: NDArray[np.intp]) -> None:
    fold_counts = pd.Series(folds).groupby(units.to_numpy()).nunique().drop("", errors="ignore")
    if divided := fold_counts.index[fold_counts > 1].tolist():
        raise UnskewError(
            f"The column {column} of {name} puts {len(divided):,} of its units in several folds: {quoted(divided)}. "
            "A model would be tested on units that it was trained on. Give each unit one fold, or remove or rename "
            "the column so that unskew makes the folds. If the rows are independent, add --unit none."
        )


def _with_whole_clusters(folds: NDArray[np.intp], clusters: NDArray[np.intp]) -> NDArray[np.intp]:
    """Move each cluster to one of its folds. The clusters take turns, so that the first fold does not get them all."""
    pairs = np.unique(np.column_stack([clusters, folds]), axis=0)
    _, starts, fold_counts = np.unique(pairs[:, 0], return_index=True, return_counts=True)
    chosen = pairs[starts + np.arange(len(starts)) % fold_counts, 1]
    whole = chosen[np.unique(clusters, return_inverse=True)[1]]
    if moved := int((whole != folds).sum()):
        feedback.warn(f"Some rows have a copy in another fold. To keep them together, {moved:,} rows change fold.")
    return whole


def _check_enough_units(dataset: Data, labels: pd.Series, clusters: NDArray[np.intp], count: int) -> None:
    name, units = dataset.name, pd.Series(clusters).groupby(labels.to_numpy()).nunique()
    if dataset.is_multi_label and units.max() >= count:  # each finding is checked once the folds are made
        return
    if units.empty:
        raise UnskewError(f"{name} has only test rows, so there are none to divide into --folds.")
    if (fewest := int(units.min())) < count:
        remedy = f"Give --folds {fewest}, or add rows." if fewest >= 2 else "Add rows, or leave it out with --where."
        raise UnskewError(
            f'{name} has too few units for {count} folds: the class "{units.idxmin()}" has {fewest:,}, and every fold '
            f"needs one of each class. {remedy}"
        )


def _missing_class(labels: pd.Series, folds: NDArray[np.intp], count: int) -> tuple[int, str] | None:
    present = set(zip(folds.tolist(), labels.tolist(), strict=True))
    return next(
        (pair for label in sorted(set(labels)) for fold in range(count) if (pair := (fold, label)) not in present), None
    )
