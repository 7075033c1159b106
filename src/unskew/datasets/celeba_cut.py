"""CelebA with few training women who are not blond, so that each class has a minority (*Bridging*, appendix A.3)."""

import numpy as np

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets import celeba

KEPT_SHARE = 4297 / 71629


def load(settings: DataSettings) -> Data:
    whole = celeba.load(settings)
    group = np.flatnonzero(
        (whole.rows["split"] == "train")
        & (whole.rows["label"] == "not blond")
        & (whole.attributes[celeba.ATTRIBUTE] == "female")
    )
    kept = max(1, round(KEPT_SHARE * len(group)))
    dropped = np.random.default_rng(settings.data_seed).permutation(group)[kept:]
    return whole.take(np.delete(np.arange(len(whole)), dropped))
