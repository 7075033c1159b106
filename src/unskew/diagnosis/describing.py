"""Naming slices with the words that fit their images better than the rest of their class."""

import warnings

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_ind

from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.slices import FoundSlice, SearchData
from unskew.diagnosis.vocabulary import Vocabulary, built_in_vocabulary
from unskew.metrics.groups import Indices
from unskew.metrics.intervals import ALPHA
from unskew.metrics.slices import Mask

SAMPLE_SIZE = 32  # images of a slice, and as many of the rest of its class
MIN_SAMPLE_SIZE = 5
MAX_WORDS = 8
GAIN_NOISE = 0.006  # in cosine similarity: the spread of unrelated words' gains, when two sets of images differ
REFERENCE_STEP = 8  # every eighth built-in word gives an image's baseline similarity


def describe(
    data: SearchData, slices: list[FoundSlice], vocabulary: Vocabulary, model: ImageTextModel, seed: int
) -> list[list[str]]:
    """Return the words of each slice, best first. The model sees a sample of images, with at most one per unit."""
    order = np.random.default_rng(seed).permutation(np.flatnonzero(data.usable))
    order = order[np.argsort(~data.searched[order], kind="stable")]  # training rows only fill up a small sample

    def sample(selected: Mask) -> Indices:
        rows = order[selected[order]]
        return rows[np.sort(np.unique(data.rows.units[rows], return_index=True)[1])][:SAMPLE_SIZE]

    pairs = [(sample(one.members), sample((data.rows.labels == one.region.label) & ~one.members)) for one in slices]
    if not pairs:
        return []
    rows = np.unique(np.concatenate([side for pair in pairs for side in pair]))
    words, reference = list(vocabulary), list(built_in_vocabulary().values())[::REFERENCE_STEP]
    scores = model.similarities(data.dataset.images.take(rows), [*vocabulary.values(), *reference])
    # Blur or an overlay raises or lowers an image's similarity to all texts, which says nothing about any one word.
    scores = scores[:, : len(words)] - scores[:, len(words) :].mean(axis=1, keepdims=True)
    return [
        [words[index] for index in contrasting_words(*(scores[np.searchsorted(rows, side)] for side in pair))]
        for pair in pairs
    ]


def contrasting_words(inside: NDArray[np.float32], outside: NDArray[np.float32]) -> list[int]:
    """Return the columns of two images × words similarity matrices that are clearly higher in the first, best first."""
    if min(len(inside), len(outside)) < MIN_SAMPLE_SIZE:
        return []
    gain = inside.mean(axis=0) - outside.mean(axis=0)
    with warnings.catch_warnings(action="ignore"):  # about identical images, which have no variance
        p_values = ttest_ind(inside, outside, equal_var=False, alternative="greater").pvalue
    largest_unrelated = GAIN_NOISE * np.sqrt(2 * np.log(len(gain) + 1))
    stands_out = np.flatnonzero((p_values * len(gain) <= ALPHA) & (gain >= largest_unrelated))
    return stands_out[np.argsort(-gain[stands_out], kind="stable")][:MAX_WORDS].tolist()
