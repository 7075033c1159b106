"""Cross-validation folds that keep units whole and are stratified by group."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.cells import TEXT
from unskew.data.dataset import FOLD, Dataset
from unskew.data.splitting import assign_splits, group_ids
from unskew.data.tables import normalize
from unskew.errors import UnskewError


def with_folds(dataset: Dataset, count: int, seed: int, clusters: NDArray[np.intp]) -> Dataset:
    """Divide the rows outside the test split into folds, and give them the split `train`.

    Rows with the same id in `clusters` share a patient or an image, and stay in one fold.
    """
    is_test = np.isin(clusters, clusters[dataset.where("test")]) & (dataset.rows["split"] == "").to_numpy()
    is_test |= (dataset.rows["split"] == "test").to_numpy()
    pool, folds = np.flatnonzero(~is_test), np.full(len(dataset), "", dtype=object)
    labels, clusters = dataset.rows["label"].iloc[pool], clusters[pool]
    column = next((name for name in dataset.others.columns if normalize(name) == FOLD), None)
    given = None if column is None else dataset.others[column].iloc[pool]
    if given is not None and given.nunique() == count and (given != "").all():
        feedback.note(f"Taking the {count} folds from the column {column}.")
        indices = pd.Index(sorted(given.unique(), key=lambda name: (len(name), name))).get_indexer(pd.Index(given))
        dataset = replace(dataset, others=dataset.others.drop(columns=column))
        if shared := (pd.Series(indices).groupby(clusters).nunique() > 1).sum():
            feedback.warn(
                f"{shared:,} units or images are in several folds, so results will look better than they are."
            )
    else:
        _check_enough_units(dataset, labels, clusters, count)
        indices = assign_splits(clusters, group_ids(dataset.take(pool)), [1] * count, seed)
        if _missing_class(labels, indices, count):  # rare classes matter more than the attributes' proportions
            indices = assign_splits(clusters, pd.factorize(labels, sort=True)[0], [1] * count, seed)
    if not dataset.is_multi_label and (missing := _missing_class(labels, indices, count)):
        raise UnskewError(
            f'Fold {missing[0] + 1} of {dataset.name} has no row of the class "{missing[1]}". Give fewer --folds, add '
            "rows of that class, or leave it out with --where."
        )
    folds[pool] = (indices + 1).astype(str)
    columns = {"split": np.where(is_test, "test", "train"), FOLD: folds}
    return replace(dataset, rows=dataset.rows.assign(**{k: pd.Series(v, dtype=TEXT) for k, v in columns.items()}))


def _check_enough_units(dataset: Dataset, labels: pd.Series, clusters: NDArray[np.intp], count: int) -> None:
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
