"""Checks of a dataset's splits that run before training, and the units and copies that leak between them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.copies import NO_COPY, Ids, copy_ids, image_copies_once, similarity
from unskew.data.dataset import FOLD, SPLITS, Data
from unskew.data.labels import classes_of
from unskew.data.multi_label import MASKED, NEGATIVE, POSITIVE
from unskew.errors import UnskewError, did_you_mean, listing, quoted
from unskew.images.cache import check_images_once, describe_problems
from unskew.metrics.groups import group_name
from unskew.results import NearDuplicate, SkippedImage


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
    """Warn of the units that stay in several splits: a benchmark's, or one whose blank rows follow a copy elsewhere."""
    units = dataset.rows["unit"]
    for splits, shared in shared_between_splits(units[units != ""], dataset.rows["split"]).items():
        feedback.warn(f"{_units_are(shared)} {splits}, so results will look better than they are.")


def leaked_copies(dataset: Data, *, has_folds: bool = False) -> NDArray[np.bool_]:
    """Return a mask of the validation and test rows that have a copy in an earlier split, and warn of them."""
    leaked = np.zeros(len(dataset), dtype=bool)
    if len(classes_of(dataset.rows["split"])) < 2:
        return leaked
    for split, earlier, rows in _repeated_rows(dataset, dataset.copy_ids(), has_folds=has_folds):
        leaked[rows] = True
        feedback.warn(
            f"{len(rows):,} of the {len(dataset.where(split)):,} {split} rows are copies of rows in "
            f"{' or '.join(earlier)}, and are left out of the {split} figures."
        )
        if paths := [path for path in dataset.rows["path"].iloc[rows] if path]:  # a report may show no paths
            feedback.note(f"  {listing(paths)}")
    return leaked


def leaked_units(dataset: Data, *, has_folds: bool = False, no_unit: str = "--unit none") -> NDArray[np.bool_]:
    """Return a mask of the validation and test rows whose unit is in an earlier split, and warn of them."""
    units, leaked = dataset.rows["unit"], np.zeros(len(dataset), dtype=bool)
    ids = np.where(units == "", NO_COPY, pd.factorize(units)[0])
    for split, earlier, rows in _repeated_rows(dataset, ids, has_folds=has_folds):
        leaked[rows] = True
        for other in earlier:
            shared = rows[np.isin(ids[rows], ids[dataset.where(other)])]
            feedback.warn(
                f"{_units_are(sorted(set(units.iloc[shared])))} in {other} and in {split}, so {len(shared):,} of the "
                f"{len(dataset.where(split)):,} {split} rows are left out of the {split} figures. If the rows are "
                f"independent, {no_unit} keeps them."
            )
    return leaked


def _repeated_rows(dataset: Data, ids: Ids, *, has_folds: bool) -> Iterator[tuple[str, list[str], Ids]]:
    """Yield each split that repeats ids of earlier splits, those splits, and its rows that do.

    With folds, validation rows are training rows. A row whose split is blank will follow its unit and its copies.
    """
    for split in SPLITS[2 if has_folds else 1 :]:
        rows = dataset.where(split)
        rows = rows[ids[rows] != NO_COPY]
        repeats = {name: np.isin(ids[rows], ids[dataset.where(name)]) for name in SPLITS[: SPLITS.index(split)]}
        if earlier := [name for name, mask in repeats.items() if mask.any()]:
            yield split, earlier, rows[np.any([*repeats.values()], axis=0)]


def _units_are(units: list[str]) -> str:
    return f"Unit {quoted(units)} is" if len(units) == 1 else f"Units {quoted(units, most=8)} are"


def without_leaks(dataset: Data, *, has_folds: bool) -> Data:
    """Leave out the `leaked_copies` and the `leaked_units`. Raise an error if no test row remains."""
    copies, test = leaked_copies(dataset, has_folds=has_folds), dataset.where("test")
    leaked = copies | leaked_units(dataset, has_folds=has_folds)
    if len(test) and leaked[test].all():
        problem = "is a copy of" if copies[test].all() else "shares its unit or its input with"
        remedy = "" if copies[test].all() else " If the rows are independent, add --unit none."
        raise UnskewError(
            f"Every test row of {dataset.name} {problem} a training or validation row, so none can test a model. "
            f"Give other test rows, or remove these so that unskew sets some aside.{remedy}"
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


def near_duplicates(dataset: Data) -> dict[tuple[int, int], NearDuplicate]:
    """Pair each image with its first copy in each earlier split. Each key is the earlier row and the later one."""
    check = check_images_once(dataset.images)
    copies = dataset.copy_ids() if dataset.is_in_memory else copy_ids(dataset.rows["path"], image_copies_once(check))
    ids = pd.Series(copies)[check.digests != b""]
    splits, paths, pairs = dataset.rows["split"][ids.index], dataset.rows["path"].to_numpy(), {}
    for earlier, later in combinations(SPLITS, 2):
        originals = ids[splits == earlier].drop_duplicates()
        positions = pd.Index(originals).get_indexer(pd.Index(ids[splits == later]))
        rows = np.asarray(originals.index)[positions[positions >= 0]]
        others = np.asarray(ids.index[splits == later])[positions >= 0]
        similarities = similarity(check.thumbnails[rows], check.thumbnails[others])
        for row, other, value in zip(rows.tolist(), others.tolist(), similarities.tolist(), strict=True):
            pairs[row, other] = NearDuplicate(
                path=paths[row], other=paths[other], splits=(earlier, later), similarity=value
            )
    return dict(sorted(pairs.items()))


def skip_unreadable(dataset: Data) -> Data:
    """Return the data set without its unreadable images, which are then listed in its `skipped` field."""
    if dataset.image_files is None:
        return dataset
    check = check_images_once(dataset.images)
    dataset = replace(dataset, copies=image_copies_once(check))
    if not check.problems:
        return dataset
    if len(check.problems) == len(dataset):
        raise UnskewError(describe_problems(check.problems, len(dataset)))
    dropped = dataset.take(np.flatnonzero(check.digests == b""))
    groups = [group_name(label, dict(dropped.attributes.iloc[row])) for row, label in enumerate(dropped.rows["label"])]
    skipped = [
        SkippedImage(path=path, group=group or None, problem=problem)
        for path, group, problem in zip(dropped.rows["path"], groups, check.problems, strict=True)
    ]
    warn_of_skipped(skipped, len(dataset))
    return replace(dataset.take(np.flatnonzero(check.digests != b"")), skipped=tuple(skipped))


def warn_of_skipped(skipped: list[SkippedImage], total: int) -> None:
    """Warn with the count per group. The paths go in a note, because a report may show warnings but no paths."""
    counts = Counter(image.group for image in skipped if image.group)
    by_group = listing((f"{count:,} in {group}" for group, count in counts.most_common()), most=20, separator="; ")
    feedback.warn(f"Skipped {len(skipped):,} of {total:,} images, which cannot be read{': ' * bool(counts)}{by_group}.")
    feedback.note("  " + listing((image.problem for image in skipped), most=20, separator="\n  "))
