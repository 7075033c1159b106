"""CIFAR-10 (Krizhevsky 2009), as its author's batches or as Hugging Face's Parquet files."""

import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from unskew.datasets.download import Remote, fetch_archive
from unskew.datasets.published import find
from unskew.errors import UnskewError

CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
SIZE = 32
BATCHES = "cifar-10-batches-py"
REMOTE = Remote("https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz", "md5:c58f30108f718f92721af3b95e74349a")


@dataclass(frozen=True)
class Cifar10:
    """The files and labels of CIFAR-10, with the training rows before the test rows."""

    files: list[Path]
    classes: NDArray[np.intp]
    train_rows: int


def open_cifar10(root: Path) -> Cifar10:
    """Find or download the files, and read their labels."""
    if parquet := find(root, ["cifar10/plain_text", "plain_text", "cifar10"], "train-*.parquet"):
        train, test = (sorted(parquet.parent.glob(f"{split}-*.parquet")) for split in ("train", "test"))
        if not test:
            raise UnskewError(f"{parquet.parent} has CIFAR-10's training rows but no test-*.parquet. Download it too.")
    else:
        batch = find(root, [f"cifar10/{BATCHES}", BATCHES, "cifar10"], "data_batch_1")
        folder = batch.parent if batch else fetch_archive(REMOTE, root / "cifar10" / BATCHES)
        train, test = [folder / f"data_batch_{number}" for number in range(1, 6)], [folder / "test_batch"]
    classes = [_read_classes(path) for path in train + test]
    return Cifar10(train + test, np.concatenate(classes), sum(map(len, classes[: len(train)])))


def read_pixels(cifar: Cifar10) -> NDArray[np.uint8]:
    """Return all images, N×32×32×3."""
    return np.concatenate([_read_pixels(path) for path in cifar.files])


def _read_classes(path: Path) -> NDArray[np.intp]:
    with _reading(path):
        is_parquet = path.suffix == ".parquet"
        labels = pd.read_parquet(path, columns=["label"])["label"] if is_parquet else _read_batch(path)["labels"]
        classes = np.asarray(labels, dtype=np.intp)
        if not np.isin(classes, range(len(CLASSES))).all():
            raise ValueError("its labels are not 0 to 9")
        return classes


def _read_pixels(path: Path) -> NDArray[np.uint8]:
    with _reading(path):
        if path.suffix == ".parquet":
            cells = pd.read_parquet(path, columns=["img"])["img"]
            images = [np.asarray(Image.open(io.BytesIO(cell["bytes"])).convert("RGB")) for cell in cells]
            return np.stack(images).reshape(len(cells), SIZE, SIZE, 3)
        batch = _read_batch(path)
        planes = np.frombuffer(batch["data"].content, np.uint8).reshape(len(batch["labels"]), 3, SIZE, SIZE)
        return np.ascontiguousarray(planes.transpose(0, 2, 3, 1))


def _read_batch(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        batch = _BatchUnpickler(file, encoding="bytes").load()
    return {key.decode() if isinstance(key, bytes) else key: value for key, value in batch.items()}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, LookupError, TypeError, AttributeError, pickle.UnpicklingError) as error:
        raise UnskewError(f"{path} cannot be read as CIFAR-10 ({error}). Download it again.") from error


class _ArrayPlaceholder:
    """Replaces a pickled array or dtype. It keeps the last item of the state, which for an array is its bytes."""

    def __init__(self, *arguments: object) -> None:
        self.content: object = None

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.content = state[-1]


class _BatchUnpickler(pickle.Unpickler):
    """An unpickler that imports nothing. Even NumPy is unsafe, since a crafted object array can hold any pointer."""

    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return _ArrayPlaceholder
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in the batches' old protocol
            return lambda text, encoding: str.encode(text, "latin-1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which no batch needs")
