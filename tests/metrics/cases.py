import numpy as np
import pandas as pd

from unskew.metrics.groups import Groups


def two_by_two(sizes):
    """Groups (a, x), (a, y), (b, x) and (b, y), of these sizes."""
    ids = np.repeat(np.arange(4), sizes)
    return Groups(["a", "b"], [{"site": "x"}, {"site": "y"}], ids // 2, ids % 2)


def with_hits(groups, hits):
    """Predictions of which the first `hits` in each group are right."""
    place = pd.Series(groups.ids).groupby(groups.ids).cumcount().to_numpy()
    return np.where(place < np.array(hits)[groups.ids], groups.labels, 1 - groups.labels)
