"""Finding the words that fit a slice better than the rest of its class, or a class better than the others."""

import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import ttest_ind

from unskew.data.dataset import Data
from unskew.data.multi_label import POSITIVE
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.slices import FoundSlice, SearchData
from unskew.diagnosis.vocabulary import Vocabulary, built_in_vocabulary
from unskew.images.sources import ImageSource
from unskew.metrics.groups import Indices, Mask
from unskew.metrics.intervals import ALPHA

SAMPLE_SIZE = 32  # images of a slice, and as many of the rest of its class
MIN_SAMPLE_SIZE = 5
CLASS_IMAGES = 256  # of all classes together
SHOWN_IMAGES = 6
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
    words, scores = list(vocabulary), _word_scores(model, data.dataset.images.take(rows), vocabulary)
    return [
        [words[index] for index in contrasting_words(*(scores[np.searchsorted(rows, side)] for side in pair))]
        for pair in pairs
    ]


class Description(NamedTuple):
    words: list[str]
    rows: list[int]  # the class's images that fit its first word best


def describe_classes(
    data: Data, rows: Indices, vocabulary: Vocabulary, model: ImageTextModel, seed: int
) -> dict[str, Description]:
    """Return the words of each class or finding, from a sample of these rows with one image per unit and class."""
    order = np.random.default_rng(seed).permutation(rows)
    labels = data.rows["label"].to_numpy()[order]
    members = {name: (data.findings[name] == POSITIVE).to_numpy()[order] for name in data.findings.columns}
    members = members or {name: labels == name for name in data.classes}
    size, units = (
        int(np.clip(CLASS_IMAGES // len(members), 2 * MIN_SAMPLE_SIZE, 2 * SAMPLE_SIZE)),
        data.clusters()[order],
    )

    def sample(selected: Mask) -> Indices:
        positions = np.flatnonzero(selected)
        return positions[np.sort(np.unique(units[positions], return_index=True)[1])][:size]

    in_none = ~np.any([*members.values()], axis=0)
    sampled = np.unique(np.concatenate([sample(selected) for selected in [*members.values(), in_none]]))
    words, scores = list(vocabulary), _word_scores(model, data.images.take(order[sampled]), vocabulary)
    described = {}
    for name, selected in members.items():
        inside = selected[sampled]
        best = contrasting_words(scores[inside], scores[~inside])
        shown = order[sampled][inside][np.argsort(-scores[inside, best[0]])[:SHOWN_IMAGES]].tolist() if best else []
        described[name] = Description([words[index] for index in best], shown)
    return described


def _word_scores(model: ImageTextModel, images: ImageSource, vocabulary: Vocabulary) -> NDArray[np.float32]:
    reference = list(built_in_vocabulary().values())[::REFERENCE_STEP]
    scores = model.similarities(images, [*vocabulary.values(), *reference])
    # Blur or an overlay raises or lowers an image's similarity to all texts, which says nothing about any one word.
    return scores[:, : len(vocabulary)] - scores[:, len(vocabulary) :].mean(axis=1, keepdims=True)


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
