"""Ten digits in ten colours: the design of Corrupted CIFAR-10 at a size that a CPU can pretrain on."""

from functools import partial

import numpy as np

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets.mnist import VALIDATION_SHARE, open_mnist, tint
from unskew.datasets.roots import benchmark_root
from unskew.datasets.synthetic import Variant, correlate, make_splits
from unskew.datasets.tables import assemble
from unskew.images.sources import ImageArray

# In the order of the digits. Each has a channel at 255, so that a faint stroke cannot look like another colour.
COLORS = {
    "red": (255, 0, 0),
    "green": (0, 255, 0),
    "blue": (0, 0, 255),
    "yellow": (255, 255, 0),
    "magenta": (255, 0, 255),
    "cyan": (0, 255, 255),
    "orange": (255, 128, 0),
    "violet": (128, 0, 255),
    "azure": (0, 128, 255),
    "white": (255, 255, 255),
}


def load(settings: DataSettings) -> Data:
    variant = Variant.of(settings)
    mnist = open_mnist(benchmark_root(settings))
    splits = make_splits(mnist.digits, mnist.train_rows, VALIDATION_SHARE, variant)
    colors = correlate(mnist.digits, splits, len(COLORS), variant)
    pixels = partial(tint, mnist, tuple(COLORS.values()), colors)
    return assemble(
        variant.name,
        paths=variant.paths(len(splits)),
        splits=splits,
        labels=mnist.digits.astype(str),
        attributes={"color": np.take(list(COLORS), colors)},
        images=ImageArray(variant.key(mnist.files), pixels, np.arange(len(splits))),
    )
