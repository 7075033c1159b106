"""Clusters: sets of rows that must stay in one split, because they share a unit or are copies of each other."""

import posixpath

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.cells import map_distinct
from unskew.data.copies import NO_COPY, Copies, Ids, connected, is_too_common


def unit_numbers(rows: pd.DataFrame) -> Ids:
    """Number the units from 0, whatever the order of the rows. A row without a unit is named after its path."""
    names = ("unit " + rows["unit"]).where(rows["unit"] != "", "path " + rows["path"])
    return pd.factorize(names, sort=True)[0]


def cluster_ids(units: Ids, paths: pd.Series, copies: Copies) -> Ids:
    """Merge the units that share a path or a copy, unless that would leave too little to split."""
    clusters = _merged(units, _path_ids(paths))
    clusters = _merged_within_limits(clusters, copies.identical, largest_share=1)
    return _merged_within_limits(clusters, copies.similar, largest_share=0.5)


def copy_ids(paths: pd.Series, copies: Copies) -> Ids:
    """Return an id per row that is equal for rows with the same path or input, whatever their units."""
    identical = _merged(_merged(np.arange(len(paths)), _path_ids(paths)), copies.identical)
    return _merged_within_limits(identical, copies.similar, largest_share=0.5)


def _path_ids(paths: pd.Series) -> Ids:
    return np.where(paths == "", NO_COPY, pd.factorize(map_distinct(paths, posixpath.normpath))[0])


def _merged(clusters: Ids, ids: Ids) -> Ids:
    """Merge the clusters that share an id. The result is numbered from 0, in the order of the clusters."""
    owners = clusters[ids != NO_COPY]
    _, first, same = np.unique(ids[ids != NO_COPY], return_index=True, return_inverse=True)
    components = connected(int(clusters.max(initial=0)) + 1, owners, owners[first[same]])
    return pd.factorize(components)[0][clusters]


def _merged_within_limits(clusters: Ids, ids: Ids, largest_share: float) -> Ids:
    """Like `_merged`, but ignore the ids that would make a giant cluster, as those of a placeholder image do."""
    merged = _merged(clusters, ids)
    rows = np.bincount(merged)
    sources = np.bincount(merged[np.unique(clusters, return_index=True)[1]])
    is_giant = is_too_common(rows, len(ids), sources) | ((sources > 1) & (rows > largest_share * len(ids)))
    if not is_giant.any():
        return merged
    feedback.warn(
        "So many rows or units share the same or nearly the same input that they cannot be kept in one split. That "
        "is harmless for a placeholder or for images that merely look alike. If they are copies, results will look "
        "better than they are: remove them."
    )
    return _merged(clusters, np.where(is_giant[merged], NO_COPY, ids))
