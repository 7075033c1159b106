"""Finding a benchmark's published files, and building a `Data` from their tables."""

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from platformdirs import user_data_path

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.errors import UnskewError, listing
from unskew.images.sources import ImageFiles, ImageSource


def read_published(path: Path, columns: Sequence[str], **options: Any) -> pd.DataFrame:
    """Read a published table as text, and check that it has `columns`. `options` go to `pandas.read_csv`."""
    try:
        table: pd.DataFrame = pd.read_csv(path, dtype=str, keep_default_na=False, **options)
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise UnskewError(f"{path} cannot be read ({str(error).strip()}). Download it again.") from error
    if absent := [column for column in columns if column not in table]:
        raise UnskewError(f"{path} is not the published file: it has no column {listing(absent)}. Download it again.")
    return table


def decode(column: pd.Series, meanings: Mapping[str, str], path: Path) -> pd.Series:
    """Replace a published column's codes with the names that they stand for."""
    if unknown := sorted(set(column.fillna("").unique()) - set(meanings)):
        raise UnskewError(
            f'{path} is not the published file: its column {column.name} holds "{unknown[0]}", '
            f"where {listing(filter(None, meanings))} are expected. Download it again."
        )
    return column.map(meanings)


def assemble(
    name: str,
    *,
    paths: ArrayLike,
    splits: ArrayLike,
    labels: ArrayLike,
    attributes: Mapping[str, ArrayLike],
    images: ImageSource | Path,
    units: ArrayLike | None = None,
    positive: str | None = None,
) -> Data:
    """Build a benchmark's data set. `images` is the folder that `paths` are relative to, or generated images."""
    columns = {"path": paths, "split": splits, "unit": "" if units is None else units, "label": labels}
    rows = _as_text(columns)
    root = None
    if isinstance(images, Path):
        root = images
        images = ImageFiles(np.array([f"{root}/{path}" for path in rows["path"].tolist()], dtype=object))
    frames = {"rows": rows, "attributes": _as_text(attributes), "others": rows[[]]}
    return Data(name=name, **frames, images=images, root=root, positive=positive)


def _as_text(columns: Mapping[str, ArrayLike]) -> pd.DataFrame:
    return pd.DataFrame({name: np.asarray(cells, dtype=object) for name, cells in columns.items()}).astype(str)


def benchmark_root(settings: DataSettings) -> Path:
    """Return `--root`, `UNSKEW_DATA` or the user's data folder, whichever is set first. It need not exist yet."""
    root = Path(settings.root or os.environ.get("UNSKEW_DATA") or user_data_path("unskew")).expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise UnskewError(f"{root} is a file. --root and UNSKEW_DATA name the folder that holds the benchmarks.")
    return root


def find(root: Path, folders: Iterable[str], *names: str) -> Path | None:
    """Search `folders` under `root`, then `root` itself, for one of `names`. Folders and names may be globs."""
    for folder in (*folders, "."):
        for name in names:
            if matches := sorted(root.glob(f"{folder}/{name}")):
                return matches[-1]  # the latest, if there are several releases
    return None
