"""Listing the copies of an image that are in different splits."""

from itertools import combinations

import numpy as np
import pandas as pd

from unskew.data.cache import check_images_once
from unskew.data.clusters import copy_ids
from unskew.data.copies import image_copies_once, similarity
from unskew.data.dataset import SPLITS, Data
from unskew.results import NearDuplicate


def near_duplicates(dataset: Data) -> dict[tuple[int, int], NearDuplicate]:
    """Pair each image with its first copy in each earlier split. Each key is the earlier row and the later one."""
    check = check_images_once(dataset.images)
    ids = pd.Series(copy_ids(dataset.rows["path"], image_copies_once(check)))[check.digests != b""]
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
