"""Which rows follow the correlation between label and attributes, and which go against it."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from unskew.metrics.groups import Groups

SIGNIFICANCE = 0.001


def aligned_rows(groups: Groups) -> NDArray[np.bool_] | None:
    """Return which rows are in groups larger than independence predicts, or None if chance explains the sizes."""
    sizes = groups.sizes.reshape(len(groups.classes), -1)
    expected = np.outer(sizes.sum(axis=1), sizes.sum(axis=0)) / sizes.sum()
    possible = expected > 0
    freedom = (possible.any(axis=1).sum() - 1) * (possible.any(axis=0).sum() - 1)
    if freedom < 1 or chdtrc(freedom, ((sizes - expected)[possible] ** 2 / expected[possible]).sum()) > SIGNIFICANCE:
        return None
    aligned = (sizes > expected).ravel()[groups.ids]
    return None if aligned.all() else aligned
