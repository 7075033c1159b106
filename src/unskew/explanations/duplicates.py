"""Listing the copies of an image that are in different splits."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from unskew.data.cache import check_images_once
from unskew.data.clusters import copy_ids
from unskew.data.copies import image_copies_once, similarity
from unskew.data.dataset import SPLITS, Data


@dataclass(frozen=True)
class CopyPair:
    """Two rows with nearly the same image. `row` is in the earlier of train, validation and test."""

    row: int
    other: int
    similarity: float


def near_duplicates(dataset: Data) -> list[CopyPair]:
    """Pair each image with its first copy in each earlier split."""
    check = check_images_once(dataset.images)
    ids = pd.Series(copy_ids(dataset.rows["path"], image_copies_once(check)))[check.digests != b""]
    splits, pairs = dataset.rows["split"][ids.index], list[CopyPair]()
    for earlier, later in combinations(SPLITS, 2):
        originals = ids[splits == earlier].drop_duplicates()
        positions = pd.Index(originals).get_indexer(pd.Index(ids[splits == later]))
        rows = np.asarray(originals.index)[positions[positions >= 0]]
        others = np.asarray(ids.index[splits == later])[positions >= 0]
        similarities = similarity(check.thumbnails[rows], check.thumbnails[others])
        pairs += map(CopyPair, rows.tolist(), others.tolist(), similarities.tolist())
    return sorted(pairs, key=lambda pair: (pair.row, pair.other))
