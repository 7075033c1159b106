"""Random hold-out splits, for methods that fit on one part of the rows and are scored on the other."""

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.groups import Indices


def hold_out(ids: Indices, units: Indices | None, share: float, seed: int) -> NDArray[np.bool_]:
    """Select about `share` of each group's rows, keeping units whole. A unit is assigned to its rarest group."""
    units = np.arange(len(ids)) if units is None else np.unique(units, return_inverse=True)[1]
    by_rarity = np.argsort(np.bincount(ids)[ids], kind="stable")
    group_of_unit = ids[by_rarity][np.unique(units[by_rarity], return_index=True)[1]]
    shuffled = np.random.default_rng(seed).permutation(len(group_of_unit))
    in_order = shuffled[np.argsort(group_of_unit[shuffled], kind="stable")]
    selected = np.zeros(len(in_order), dtype=bool)
    selected[in_order] = np.diff(np.floor(np.arange(len(in_order) + 1) * share + 1e-9)) > 0
    return selected[units]
