"""Moving a few clusters between splits or folds, so that each has a row of every class or finding."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.dataset import Data
from unskew.data.multi_label import NEGATIVE, POSITIVE

_MOVABLE_PER_PART = 4  # of the clusters that have a kind of row, this many per part may move
_NODE_LIMIT = 1000  # bounds the search, and unlike a time limit gives the same result on every machine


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
