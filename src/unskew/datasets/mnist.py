"""Reading MNIST (LeCun, Cortes and Burges), and colouring its digits."""

import gzip
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets.download import Remote, fetch_files
from unskew.datasets.published import benchmark_root, find
from unskew.datasets.synthetic import Variant, correlate, make_splits
from unskew.errors import UnskewError

# In the order of the digits. Each has a channel at 255, so that a faint stroke cannot look like another colour.
TEN_COLORS = {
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

_MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist"
REMOTES = (
    Remote(f"{_MIRROR}/train-images-idx3-ubyte.gz", "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873"),
    Remote(f"{_MIRROR}/t10k-images-idx3-ubyte.gz", "md5:9fb629c4189551a2d022fa330f9573f3"),
    Remote(f"{_MIRROR}/train-labels-idx1-ubyte.gz", "md5:d53e105ee54ea40749a09fcbcd1e9432"),
    Remote(f"{_MIRROR}/t10k-labels-idx1-ubyte.gz", "md5:ec29112dd5afa0611ce80d1b7f02629c"),
)
FOLDERS = ("mnist", "MNIST/raw", "raw")  # ours, then torchvision's
VALIDATION_SHARE = 0.2

CLASSES = ("0-4", "5-9")
COLORS = {"red": (255, 0, 0), "green": (0, 255, 0)}
HELD_OUT_FLIP = 0.9


@dataclass(frozen=True)
class Mnist:
    """The files and labels of MNIST, with the training rows before the test rows."""

    files: list[Path]  # in the order of `REMOTES`
    digits: NDArray[np.intp]
    train_rows: int


def open_mnist(root: Path) -> Mnist:
    """Find or download the files, and read only the labels."""
    present = find(root, FOLDERS, "*-idx[13]-ubyte", "*-idx[13]-ubyte.gz")
    folder = present.parent if present else root / FOLDERS[0]
    unzipped = [folder / remote.name.removesuffix(".gz") for remote in REMOTES]
    files = unzipped if all(path.is_file() for path in unzipped) else fetch_files(REMOTES, folder)
    train, test = (read_idx(path, dimensions=1) for path in files[2:])
    return Mnist(files, np.concatenate([train, test]).astype(np.intp), len(train))


def tint(mnist: Mnist, palette: Iterable[tuple[int, int, int]], colors: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Return every digit drawn on black in the palette colour that `colors` gives it, N×28×28×3."""
    gray = np.concatenate([read_idx(path, dimensions=3) for path in mnist.files[:2]])
    if len(gray) != len(colors):
        raise UnskewError(
            f"{mnist.files[0].parent} has {len(gray):,} images for {len(colors):,} labels. "
            "Delete its files to have them downloaded again."
        )
    pixels = np.empty((*gray.shape, 3), dtype=np.uint8)
    for index, color in enumerate(palette):
        shades = np.rint(np.outer(np.arange(256) / 255, color)).astype(np.uint8)  # 256×3
        for rows in np.array_split(np.flatnonzero(colors == index), 16):  # chunks limit the memory of `take`
            pixels[rows] = shades.take(gray[rows], axis=0)
    return pixels


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        if content[:4] != bytes([0, 0, 8, dimensions]):
            raise ValueError("it has no idx header")
        shape = np.frombuffer(content, ">u4", count=dimensions, offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UnskewError(f"{path} cannot be read ({error}). Delete it to have it downloaded again.") from error


def load_colored(settings: DataSettings) -> Data:
    """Return MNIST in which most training digits below five are red, and the others green (*Bridging*, A.1)."""
    variant = Variant.of(settings)
    mnist = open_mnist(benchmark_root(settings))
    classes = (mnist.digits >= 5).astype(np.intp)
    splits = make_splits(mnist.digits, mnist.train_rows, VALIDATION_SHARE, variant)
    flip_probability = np.where(splits == "train", 1 - variant.aligned, HELD_OUT_FLIP)
    colors = classes ^ (variant.generator("flips").random(len(classes)) < flip_probability)
    pixels = partial(tint, mnist, tuple(COLORS.values()), colors)
    attributes = {"color": np.take(list(COLORS), colors)}
    dataset = variant.dataset(splits, np.take(CLASSES, classes), attributes, variant.key(mnist.files), pixels)
    return replace(dataset, positive=CLASSES[1])


def load_ten_colors(settings: DataSettings) -> Data:
    """Return ten digits in ten colours: the design of Corrupted CIFAR-10 at a size that a CPU can pretrain on."""
    variant = Variant.of(settings)
    mnist = open_mnist(benchmark_root(settings))
    splits = make_splits(mnist.digits, mnist.train_rows, VALIDATION_SHARE, variant)
    colors = correlate(mnist.digits, splits, len(TEN_COLORS), variant)
    pixels = partial(tint, mnist, tuple(TEN_COLORS.values()), colors)
    attributes = {"color": np.take(list(TEN_COLORS), colors)}
    return variant.dataset(splits, mnist.digits.astype(str), attributes, variant.key(mnist.files), pixels)
