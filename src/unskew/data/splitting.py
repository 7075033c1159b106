"""The splits that we make: stratified by group, with units kept whole, and the same in any order of rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.dataset import Dataset

HELD_OUT = 0.2  # the share of validation, and of test


def complete_splits(dataset: Dataset, seed: int) -> pd.Series:
    """Make all three splits, or cut the missing ones from train. A stated held-out split gains no other unit."""
    splits = _inherited(dataset.rows)
    unplaced = splits == ""
    if unplaced.all():
        kept = ", keeping each unit whole" if (dataset.rows["unit"] != "").any() else ""
        feedback.note(f"Splitting {unplaced.sum():,} rows 60/20/20 into train, validation and test{kept}.")
        return pd.Series(_deal(dataset, ["test", "validation"], seed), dtype="str")
    if unplaced.any():
        feedback.warn(
            f"The split is blank in {unplaced.sum():,} of the rows of {dataset.name}. They count as train. "
            "If they should not be used, leave them out with --where."
        )
        splits[unplaced] = "train"
    missing = [split for split in ("test", "validation") if not (splits == split).any()]
    train = splits == "train"
    if missing and train.any():
        for split in missing:
            feedback.note(f"{dataset.name} has no {split} rows, so {HELD_OUT:.0%} of train is set aside as {split}.")
        splits[train] = _deal(dataset.take(np.flatnonzero(train)), missing, seed)
    return splits


def limit_training(dataset: Dataset, limit: int, seed: int) -> Dataset:
    """Keep a random `limit` of the training rows, with a row of each class among them."""
    train = dataset.rows[dataset.rows["split"] == "train"]
    if limit >= len(train):
        return dataset
    shuffled = train.sort_values(["path", "label"]).iloc[np.random.default_rng([seed, 1]).permutation(len(train))]
    ranked = shuffled.index[np.argsort(shuffled["label"].duplicated().to_numpy(), kind="stable")]
    feedback.note(f"--limit keeps {limit:,} of {len(train):,} training rows.")
    return dataset.take(np.setdiff1d(np.arange(len(dataset)), ranked[limit:]))


def _unit_keys(rows: pd.DataFrame) -> pd.Series:
    # Without a unit the path serves, so that an image listed twice stays in one split.
    return ("unit " + rows["unit"]).where(rows["unit"] != "", "path " + rows["path"])


def _inherited(rows: pd.DataFrame) -> pd.Series:
    """The splits, with a row that has none following the other rows of its unit."""
    splits = rows["split"].copy()
    blank = splits == ""
    if blank.any() and not blank.all():
        keys = _unit_keys(rows)
        for split in ("test", "validation", "train"):
            splits[blank & keys.isin(keys[rows["split"] == split])] = split
    return splits


def _deal(dataset: Dataset, held_out: Sequence[str], seed: int) -> NDArray[np.str_]:
    """A split for each row: `HELD_OUT` of every group goes to each of `held_out`, and the rest to train."""
    units, names = pd.factorize(_unit_keys(dataset.rows), sort=True)
    units = np.random.default_rng([seed, 0]).permutation(len(names))[units]
    groups = pd.factorize(dataset.rows["label"], sort=True)[0]
    for name in sorted(dataset.attributes.columns, key=str.casefold):
        codes, values = pd.factorize(dataset.attributes[name], sort=True)
        groups = np.unique(groups * len(values) + codes, return_inverse=True)[1]
    shares = np.array([1 - HELD_OUT * len(held_out), *[HELD_OUT] * len(held_out)])
    return np.array(["train", *held_out])[_place_units(units, groups, shares)[units]]


def _place_units(units: NDArray[np.intp], groups: NDArray[np.intp], shares: NDArray[np.float64]) -> NDArray[np.intp]:
    """Each unit's split. Groups take turns from the rarest on, each placing those of its units that are still free."""
    count = int(groups.max()) + 1
    pairs, sizes = np.unique(units * count + groups, return_counts=True)  # a unit's rows in one group
    unit, group = np.divmod(pairs, count)
    group = np.argsort(np.argsort(np.bincount(group), kind="stable"))[group]  # renumbered by turn
    turn = np.full(int(unit.max()) + 1, count)
    np.minimum.at(turn, unit, group)
    order = np.argsort(turn[unit], kind="stable")
    totals = np.bincount(group, weights=sizes)
    placed = np.zeros((count, len(shares)))
    split_of = np.zeros(len(turn), dtype=np.intp)
    for batch in np.split(order, np.flatnonzero(np.diff(turn[unit[order]])) + 1):
        current = turn[unit[batch[0]]]
        own = batch[group[batch] == current]
        split_of[unit[own]] = _cut(sizes[own], shares * totals[current], placed[current])
        np.add.at(placed, (group[batch], split_of[unit[batch]]), sizes[batch])
    return split_of


def _cut(sizes: NDArray[np.intp], targets: NDArray[np.float64], placed: NDArray[np.float64]) -> NDArray[np.intp]:
    """Cut a line of units so that each split comes near its target, and none is empty while there are units for it."""
    room = (targets - placed).clip(min=0)
    ends = np.cumsum(room) * sizes.sum() / room.sum()
    counts = np.bincount(np.searchsorted(ends[:-1], np.cumsum(sizes) - sizes / 2), minlength=len(targets))
    owed = placed == 0
    owed &= np.cumsum(owed) <= len(sizes)
    while (empty := owed & (counts == 0)).any():
        counts[np.argmax(counts - owed)] -= 1
        counts[np.argmax(empty)] += 1
    return np.repeat(np.arange(len(targets)), counts)
