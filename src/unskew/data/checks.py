"""Checks of a dataset's splits that run before training."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.dataset import FOLD, SPLITS, Data
from unskew.data.labels import classes_of
from unskew.data.multi_label import MASKED, NEGATIVE, POSITIVE
from unskew.errors import UnskewError, did_you_mean, listing, quoted


def check_splits(dataset: Data, *, labelled: bool) -> None:
    """Raise an error for an empty split, a single class, or a class that train lacks. Pretraining needs only train."""
    rows = dataset.rows
    classes = dataset.classes
    single_label = labelled and not dataset.is_multi_label  # findings are checked one by one
    if single_label and len(classes) == 1:
        raise UnskewError(
            f'The training rows of {dataset.name} have one class, "{classes[0]}", and a classifier needs two or more. '
            "Check the labels, and any --where, --map or --split."
        )
    for split in SPLITS if labelled and FOLD not in rows else ["train"]:
        if not len(dataset.where(split)):
            raise UnskewError(_empty_split(dataset, split))
    for split in SPLITS[1:] if single_label else []:
        if unseen := sorted(set(classes_of(rows["label"].iloc[dataset.where(split)])) - set(classes)):
            raise UnskewError(
                f"The {split} rows of {dataset.name} have labels that no training row has: {quoted(unseen)}. "
                f"Training has: {quoted(classes)}.{did_you_mean(unseen[0], classes)} "
                "Add training rows, or recode or drop those labels with --map."
            )


def warn_of_leaks(dataset: Data) -> None:
    """Warn if a unit appears in more than one split."""
    units = dataset.rows["unit"]
    for splits, shared in shared_between_splits(units[units != ""], dataset.rows["split"]).items():
        subject = f"Unit {quoted(shared)} is" if len(shared) == 1 else f"Units {quoted(shared, most=8)} are"
        feedback.warn(f"{subject} {splits}, so results will look better than they are. Keep each in one split.")


def leaked_copies(dataset: Data, *, has_folds: bool = False) -> NDArray[np.bool_]:
    """Return a mask of the validation and test rows that have a copy in an earlier split, and warn of them.

    With folds, validation rows are training rows. A row whose split is blank will follow its copies.
    """
    splits, leaked = dataset.rows["split"], np.zeros(len(dataset), dtype=bool)
    if splits[splits != ""].nunique() < 2:
        return leaked
    ids = dataset.copy_ids()
    for split in SPLITS[2 if has_folds else 1 :]:
        earlier, rows = SPLITS[: SPLITS.index(split)], dataset.where(split)
        copies = rows[np.isin(ids[rows], ids[splits.isin(earlier)])]
        leaked[copies] = True
        if len(copies):
            feedback.warn(
                f"{len(copies):,} of the {len(rows):,} {split} rows are copies of rows in {' or '.join(earlier)}, and "
                f"are left out of the {split} figures."
            )
            if paths := [path for path in dataset.rows["path"].iloc[copies] if path]:  # a report may show no paths
                feedback.note(f"  {listing(paths)}")
    return leaked


def without_leaked_copies(dataset: Data, *, has_folds: bool) -> Data:
    """Leave out the `leaked_copies`. Raise an error if no test row remains."""
    leaked, test = leaked_copies(dataset, has_folds=has_folds), dataset.where("test")
    if len(test) and leaked[test].all():
        raise UnskewError(
            f"Every test row of {dataset.name} is a copy of a training or validation row, so none can test a model. "
            "Give other test rows, or remove these so that unskew sets some aside."
        )
    return dataset.take(np.flatnonzero(~leaked)) if leaked.any() else dataset


def warn_of_conflicting_labels(dataset: Data) -> None:
    """Warn of copies whose labels differ. An unknown finding conflicts with nothing."""
    ids, paths = dataset.copy_ids(), dataset.rows["path"]
    labels = dataset.findings.mask(dataset.findings == MASKED) if dataset.is_multi_label else dataset.rows[["label"]]
    differs = labels.groupby(ids).nunique() > 1
    conflicts = differs.index[differs.any(axis="columns")]
    examples = []
    for conflict in conflicts[:5]:
        rows, column = np.flatnonzero(ids == conflict), differs.loc[conflict].idxmax()
        values = labels[column].iloc[rows].dropna().drop_duplicates()
        shown = values.map({POSITIVE: column, NEGATIVE: f"not {column}"}) if dataset.is_multi_label else values
        examples.append(listing(map('{} is "{}"'.format, paths[shown.index], shown), most=3, separator=" and "))
    if examples:
        noun = "image" if dataset.feature_rows is None else "feature row"
        subject = f"The same {noun} has" if len(conflicts) == 1 else f"{len(conflicts):,} {noun}s have copies with"
        feedback.warn(
            f"{subject} different labels, such as: {'; '.join(examples)}. Correct the labels, or remove the copies."
        )


def shared_between_splits(values: pd.Series, splits: pd.Series) -> dict[str, list]:
    """Return the values that appear in several splits, keyed by a phrase such as "in train and in test"."""
    bits = sum((splits.loc[values.index] == split) * 2**bit for bit, split in enumerate(SPLITS))
    pairs = pd.DataFrame({"value": values, "bit": bits}).drop_duplicates()
    masks = pairs[pairs["value"].duplicated(keep=False)].groupby("value")["bit"].sum()
    return {
        " and ".join(f"in {split}" for bit, split in enumerate(SPLITS) if mask >> bit & 1): (
            masks.index[masks == mask].tolist()
        )
        for mask in sorted(masks.unique())
    }


def _empty_split(dataset: Data, split: str) -> str:
    if split == "train":
        return f"{dataset.name} has no training rows. Mark some rows as train, or check --split and --where."
    units = len(classes_of(dataset.rows["unit"]))
    size = f"{len(dataset):,} rows" + (f" from {units:,} units" if units else "")
    return (
        f"The {split} split of {dataset.name} is empty: {size} are too few to give each group's rows to train, "
        "validation and test. Add rows, name fewer attributes, or state the splits in a column called split."
    )
