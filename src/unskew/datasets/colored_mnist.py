"""MNIST in which most training digits below five are red, and the others green (*Bridging*, appendix A.1)."""

from functools import partial

import numpy as np

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.data.sources import ImageArray
from unskew.datasets.mnist import VALIDATION_SHARE, open_mnist, tint
from unskew.datasets.roots import benchmark_root
from unskew.datasets.synthetic import Variant, make_splits
from unskew.datasets.tables import assemble

CLASSES = ("0-4", "5-9")
COLORS = {"red": (255, 0, 0), "green": (0, 255, 0)}
HELD_OUT_FLIP = 0.9


def load(settings: DataSettings) -> Data:
    variant = Variant.of(settings)
    mnist = open_mnist(benchmark_root(settings))
    classes = (mnist.digits >= 5).astype(np.intp)
    splits = make_splits(mnist.digits, mnist.train_rows, VALIDATION_SHARE, variant)
    flip_probability = np.where(splits == "train", 1 - variant.aligned, HELD_OUT_FLIP)
    colors = classes ^ (variant.generator("flips").random(len(classes)) < flip_probability)
    pixels = partial(tint, mnist, tuple(COLORS.values()), colors)
    return assemble(
        variant.name,
        paths=variant.paths(len(classes)),
        splits=splits,
        labels=np.take(CLASSES, classes),
        attributes={"color": np.take(list(COLORS), colors)},
        images=ImageArray(variant.key(mnist.files), pixels, np.arange(len(classes))),
        positive=CLASSES[1],
    )
