"""Clusters: sets of rows that must stay in one split, because they share a unit or an image."""

import posixpath

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.cells import map_distinct


def unit_keys(rows: pd.DataFrame) -> pd.Series:
    """Return a name for each row's unit. A row without a unit is named after its path."""
    return ("unit " + rows["unit"]).where(rows["unit"] != "", "path " + rows["path"])


def cluster_ids(rows: pd.DataFrame, digests: NDArray[np.bytes_] | None) -> NDArray[np.intp]:
    """Number the units from 0, merging those that share a path or a digest. The order of the rows has no effect."""
    from scipy.sparse import coo_array, csgraph

    units, names = pd.factorize(unit_keys(rows), sort=True)
    images = [(units, pd.factorize(map_distinct(rows["path"], posixpath.normpath))[0])]
    if digests is not None:
        readable = digests != b""
        images.append((units[readable], np.unique(digests[readable], return_inverse=True)[1]))
    # Link each row's unit to the unit of the first row that has the same image.
    links = np.hstack([(owner, owner[np.unique(image, return_index=True)[1][image]]) for owner, image in images])
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(names), len(names)))
    return pd.factorize(csgraph.connected_components(graph, directed=False)[1])[0][units]
