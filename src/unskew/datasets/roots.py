"""Locating the benchmarks' files on disk."""

import os
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_data_path

from unskew.data.settings import DataSettings
from unskew.errors import UnskewError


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
