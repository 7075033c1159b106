"""Checks of a dataset's splits that run before training."""

import pandas as pd

from unskew import feedback
from unskew.data.dataset import FOLD, SPLITS, Dataset
from unskew.data.labels import classes_of
from unskew.errors import UnskewError, did_you_mean, quoted


def check_splits(dataset: Dataset, *, labelled: bool) -> None:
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


def warn_of_leaks(dataset: Dataset) -> None:
    """Warn if a unit or a path appears in more than one split."""
    for column, noun in (("unit", "Unit"), ("path", "Image")):
        values = dataset.rows[column]
        for splits, shared in shared_between_splits(values[values != ""], dataset.rows["split"]).items():
            subject = f"{noun} {quoted(shared)} is" if len(shared) == 1 else f"{noun}s {quoted(shared, most=8)} are"
            feedback.warn(f"{subject} {splits}, so results will look better than they are. Keep each in one split.")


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


def _empty_split(dataset: Dataset, split: str) -> str:
    if split == "train":
        return f"{dataset.name} has no training rows. Mark some rows as train, or check --split and --where."
    units = len(classes_of(dataset.rows["unit"]))
    size = f"{len(dataset):,} rows" + (f" from {units:,} units" if units else "")
    return (
        f"The {split} split of {dataset.name} is empty: {size} are too few to give each group's rows to train, "
        "validation and test. Add rows, name fewer attributes, or state the splits in a column called split."
    )
