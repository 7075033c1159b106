"""Making the splits that data lacks.

The splits that we make are stratified by group, keep clusters whole, and do not depend on the order of the rows.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from unskew import feedback
from unskew.data.cells import normalize
from unskew.data.dataset import Data
from unskew.data.multi_label import NEGATIVE, POSITIVE
from unskew.metrics.groups import MISSING
from unskew.results import ExternalSite

HELD_OUT = 0.2  # the share of validation, and of test
_MAX_ATTEMPTS = 100
_WORK_BUDGET = 2_000_000  # large data gets fewer attempts, and needs fewer

_MOVABLE_PER_PART = 4  # of the clusters that have a kind of row, this many per part may move
_NODE_LIMIT = 1000  # bounds the search, and unlike a time limit gives the same result on every machine

SITE_COLUMN = re.compile(r"(site|hospital|cent(er|re)|institution|clinic)s?[ _-]?(id|name)?")
SPLIT_COLUMN = re.compile(r"(.*[ _:-])?(split|partition|fold|subset|set)s?[ _-]?(id|name|\d+)?")


def complete_splits(dataset: Data, seed: int) -> pd.Series:
    """Return each row's split, making all three splits or cutting the missing ones from train."""
    splits = dataset.rows["split"].copy()
    blank = splits == ""
    if not blank.any() and not (_missing(splits) and (splits == "train").any()):
        return splits
    clusters = dataset.clusters()
    if merged := int(dataset.unit_numbers().max() - clusters.max()):
        feedback.note(f"{merged:,} units or rows have a copy in another, and are kept in one split with it.")
    if blank.all():
        whole = ", keeping each unit whole" if (dataset.rows["unit"] != "").any() else ""
        feedback.note(f"Splitting {len(splits):,} rows 60/20/20 into train, validation and test{whole}.")
    else:
        for split in ("test", "validation", "train"):  # a blank row follows the other rows of its cluster
            splits[blank & np.isin(clusters, clusters[dataset.where(split)])] = split
        if unassigned := (splits == "").sum():
            feedback.warn(
                f"The split is blank in {unassigned:,} of the rows of {dataset.name}. They count as train. "
                "If they should not be used, leave them out with --where."
            )
    train = splits.isin(["", "train"]).to_numpy()
    splits[train] = "train"
    if train.any() and (missing := _missing(splits)):
        for split in [] if blank.all() else missing:
            feedback.note(f"{dataset.name} has no {split} rows, so {HELD_OUT:.0%} of train is set aside as {split}.")
        shares = [1 - HELD_OUT * len(missing), *[HELD_OUT] * len(missing)]
        assigned = split_rows(dataset, np.flatnonzero(train), shares, seed)
        splits[train] = np.array(["train", *missing], dtype=object)[assigned]
    return splits


def limit_training(dataset: Data, limit: int, seed: int) -> Data:
    """Keep a random sample of `limit` training rows that includes every class."""
    train = dataset.rows[dataset.rows["split"] == "train"]
    if limit >= len(train):
        return dataset
    shuffled = train.sort_values(["path", "label"]).iloc[np.random.default_rng([seed, 1]).permutation(len(train))]
    ranked = shuffled.index[np.argsort(shuffled["label"].duplicated().to_numpy(), kind="stable")]
    feedback.note(f"--limit keeps {limit:,} of {len(train):,} training rows.")
    return dataset.take(np.setdiff1d(np.arange(len(dataset)), ranked[limit:]))


def split_rows(dataset: Data, rows: NDArray[np.intp], shares: Sequence[float], seed: int) -> NDArray[np.intp]:
    """Apply `assign_splits` to these rows of a data set, so that every part gets every class or finding."""
    return assign_splits(dataset.clusters()[rows], group_ids(dataset)[rows], shares, seed, needed_rows(dataset)[rows])


def assign_splits(
    clusters: ArrayLike, groups: ArrayLike, shares: Sequence[float], seed: int, kinds: NDArray[np.bool_] | None = None
) -> NDArray[np.intp]:
    """Return each row's index into `shares`, so that every group is divided in about those proportions.

    `clusters` and `groups` hold one id per row, and the rows of a cluster stay together. Put the training share
    first: a group with too few clusters for all splits fills the first ones. Unequal clusters can make a random
    order divide badly, so further orders are tried until one is close enough, and otherwise the best is used.
    `kinds` is a rows×kinds mask of the rows that every split should have some of.
    """
    clusters, groups = (np.unique(np.asarray(ids), return_inverse=True)[1] for ids in (clusters, groups))
    proportions = np.asarray(shares) / np.sum(shares)
    cluster_count, group_count = int(clusters.max()) + 1, int(groups.max()) + 1
    clusters_per_group = np.bincount(np.unique(clusters * group_count + groups) % group_count)
    generator = np.random.default_rng([seed, 0])
    best: tuple[tuple[float, ...], NDArray[np.intp]] | None = None
    for attempt in range(np.clip(_WORK_BUDGET // (len(groups) + 500 * group_count), 2, _MAX_ATTEMPTS)):
        shuffled = generator.permutation(cluster_count)[clusters]
        splits = _assign_in_order(shuffled, groups, proportions, large_first=attempt % 2 == 1)[shuffled]
        counts = np.zeros((group_count, len(proportions)))
        np.add.at(counts, (groups, splits), 1)
        cost, close_enough = _imbalance(counts, proportions, clusters_per_group)
        if close_enough or cluster_count == len(clusters):  # clusters of one row divide alike in any order
            best = cost, splits
            break
        # A tie goes to the first order with the large clusters first, so that the seed does not decide it.
        if best is None or cost < best[0] or (attempt == 1 and cost == best[0]):
            best = cost, splits
    assert best is not None
    return best[1] if kinds is None else with_every_kind(best[1], len(shares), clusters, kinds)


def _missing(splits: pd.Series) -> list[str]:
    return [split for split in ("test", "validation") if not (splits == split).any()]


def group_ids(dataset: Data) -> NDArray[np.intp]:
    """Number the combinations of label and attributes, whatever the order of the rows and of the attributes."""
    groups = pd.factorize(dataset.rows["label"], sort=True)[0]
    for name in sorted(dataset.attributes.columns, key=str.casefold):
        codes, values = pd.factorize(dataset.attributes[name], sort=True)
        groups = np.unique(groups * len(values) + codes, return_inverse=True)[1]
    return groups


def _imbalance(
    counts: NDArray[np.float64], shares: NDArray[np.float64], clusters_per_group: NDArray[np.intp]
) -> tuple[tuple[float, ...], bool]:
    """Return the cost of a groups×splits table of row counts, worst fault first, and whether the table will do."""
    totals = counts.sum(axis=0)
    faults = (
        (totals == 0).sum(),
        totals[shares == shares.max()].max() < totals.max(),  # the largest share is not the largest split
        (counts[:, shares < shares[0]].any(axis=1) & (counts[:, 0] == 0)).sum(),  # groups that training lacks
        (np.minimum(clusters_per_group, len(shares)) - (counts > 0).sum(axis=1)).sum(),  # avoidable empty cells
    )
    table = np.vstack([counts, totals])
    sizes = table.sum(axis=1, keepdims=True)
    errors = np.abs(table - sizes * shares)
    tolerance = np.maximum(2, sizes * np.append(np.full(len(counts), 0.08), 0.04)[:, None])
    chi_squared = round(float((errors**2 / (sizes * shares)).sum()), 6)
    return (*faults, chi_squared), not any(faults) and bool((errors <= tolerance).all())


def _assign_in_order(
    clusters: NDArray[np.intp], groups: NDArray[np.intp], shares: NDArray[np.float64], *, large_first: bool
) -> NDArray[np.intp]:
    """Return each cluster's split. Starting with the rarest, each group divides its unassigned clusters in id order."""
    count = int(groups.max()) + 1
    pairs, sizes = np.unique(clusters * count + groups, return_counts=True)  # the rows of a cluster in one group
    cluster, group = np.divmod(pairs, count)
    group = np.argsort(np.argsort(np.bincount(group), kind="stable"))[group]  # renumbered from the rarest
    rarest = np.full(int(cluster.max()) + 1, count)
    np.minimum.at(rarest, cluster, group)
    order = np.argsort(rarest[cluster], kind="stable")
    totals = np.bincount(group, weights=sizes)
    assigned = np.zeros((count, len(shares)))
    split_of = np.zeros(len(rarest), dtype=np.intp)
    for batch in np.split(order, np.flatnonzero(np.diff(rarest[cluster[order]])) + 1):
        current = rarest[cluster[batch[0]]]
        in_group, targets = batch[group[batch] == current], shares * totals[current]
        if large_first:  # only the clusters that overflow the smallest split move to the front
            in_group = in_group[np.argsort(-sizes[in_group] * (sizes[in_group] > targets.min()), kind="stable")]
        # Equal folds are filled from the smallest, or the first fold would get every tiny group.
        splits = np.argsort(assigned.sum(axis=0), kind="stable") if np.ptp(shares) == 0 else np.arange(len(shares))
        split_of[cluster[in_group]] = splits[_divide(sizes[in_group], targets, assigned[current, splits])]
        np.add.at(assigned, (group[batch], split_of[cluster[batch]]), sizes[batch])
    return split_of


def _divide(sizes: NDArray[np.intp], targets: NDArray[np.float64], assigned: NDArray[np.float64]) -> NDArray[np.intp]:
    """Cut a sequence of clusters so that each split comes near its target, and is not empty if that can be avoided."""
    room = (targets - assigned).clip(min=0)
    ends = np.cumsum(room) * sizes.sum() / room.sum()
    counts = np.bincount(np.searchsorted(ends[:-1], np.cumsum(sizes) - sizes / 2), minlength=len(targets))
    needs_one = assigned == 0
    needs_one &= np.cumsum(needs_one) <= len(sizes)
    while (empty := needs_one & (counts == 0)).any():
        counts[np.argmax(counts - needs_one)] -= 1
        counts[np.argmax(empty)] += 1
    return np.repeat(np.arange(len(targets)), counts)


def needed_rows(dataset: Data) -> NDArray[np.bool_]:
    """Return a rows×kinds mask of what each part needs: every class, or every finding's positives and negatives."""
    if dataset.is_multi_label:
        findings = dataset.findings.sort_index(axis="columns").to_numpy()
        return np.hstack([findings == POSITIVE, findings == NEGATIVE])
    return pd.get_dummies(dataset.rows["label"]).to_numpy()


def with_every_kind(
    parts: NDArray[np.intp], count: int, clusters: NDArray[np.intp], kinds: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """Return each row's part, after moving as few rows as possible so that all `count` parts have every kind of row.

    `kinds` is a rows×kinds mask, and clusters move whole. If no assignment has every kind, it has as many as it can.
    """
    from scipy import optimize, sparse

    _, first, clusters, sizes = np.unique(clusters, return_index=True, return_inverse=True, return_counts=True)
    has_kind = pd.DataFrame(kinds).groupby(clusters).any().to_numpy()
    has_kind = has_kind[:, has_kind.sum(axis=0) >= count]  # a kind with fewer clusters cannot reach every part
    in_part = parts[first, None] == np.arange(count)
    if (has_kind.T @ in_part).all():
        return parts

    movable = (has_kind & (has_kind.cumsum(axis=0) <= _MOVABLE_PER_PART * count)).any(axis=1)
    already_has = has_kind[~movable].T @ in_part[~movable]
    # An integer program. There is a variable for each movable cluster and part, and one to give up each kind.
    movable_count, kind_count = int(movable.sum()), has_kind.shape[1]
    over_parts = np.ones((1, count))
    one_part_each = sparse.hstack(
        [sparse.kron(sparse.eye(movable_count), over_parts), sparse.coo_array((movable_count, kind_count))]
    )
    rows_of_kind = sparse.hstack(
        [sparse.kron(has_kind[movable].T, sparse.eye(count)), sparse.kron(sparse.eye(kind_count), over_parts.T)]
    )
    moved_rows = sizes[movable, None] * ~in_part[movable]
    solution = optimize.milp(
        np.append(moved_rows, np.full(kind_count, sizes[movable].sum() + 1)),
        integrality=1,
        bounds=(0, 1),
        constraints=[(one_part_each, 1, 1), (rows_of_kind, 1 - already_has.ravel(), np.inf)],
        options={"node_limit": _NODE_LIMIT},
    )
    if solution.x is None:
        return parts
    part_of_cluster = parts[first]
    part_of_cluster[movable] = solution.x[:-kind_count].reshape(-1, count).argmax(axis=1)
    return part_of_cluster[clusters]


def external_site(
    splits: pd.Series, attributes: pd.DataFrame, others: pd.DataFrame, split_flag: str | None
) -> ExternalSite | None:
    """Return the first column in which every test row has a value that training lacks, or None if there is none.

    The candidates are the column of a `--split` rule (unless it only numbers the splits), columns that are named like
    a site, and the attributes. A table without training rows is compared with its validation rows.
    """
    columns = {str(name): values for frame in (others, attributes) for name, values in frame.items()}
    ruled = [name for name in columns if normalize(split_flag or "").startswith(f"{normalize(name)}:")]
    candidates = [name for name in ruled if not SPLIT_COLUMN.fullmatch(normalize(name))]
    candidates += [name for name in columns if SITE_COLUMN.fullmatch(normalize(name))]
    for name in dict.fromkeys([*candidates, *attributes.columns]):
        train, validation, test = (
            {value or MISSING for value in columns[name][splits == split].unique()}
            for split in ("train", "validation", "test")
        )
        known = train or validation
        if test and known - {MISSING} and not test & (known | {MISSING}):
            return ExternalSite(column=name, train=sorted(train), validation=sorted(validation), test=sorted(test))
    return None
