"""Where the benchmarks lie on this machine."""

import os
from collections.abc import Iterable
from pathlib import Path

from platformdirs import user_data_path

from unskew.data.settings import DataSettings
from unskew.errors import UnskewError


def benchmark_root(settings: DataSettings) -> Path:
    """`--root`, else `UNSKEW_DATA`, else the user's data folder. It need not exist yet."""
    root = Path(settings.root or os.environ.get("UNSKEW_DATA") or user_data_path("unskew")).expanduser().resolve()
    if root.exists() and not root.is_dir():
        raise UnskewError(f"{root} is a file. --root and UNSKEW_DATA name the folder that holds the benchmarks.")
    return root


def find(root: Path, folders: Iterable[str], *names: str) -> Path | None:
    """The first entry with one of `names` in one of `folders` under `root`, or in `root`. Both may be patterns."""
    for folder in (*folders, "."):
        for name in names:
            if matches := sorted(root.glob(f"{folder}/{name}")):
                return matches[-1]  # of several releases, the latest
    return None
