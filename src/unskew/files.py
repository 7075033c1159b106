"""Atomic file writing, and the cache folder that several runs may share."""

import glob
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from unskew.errors import UnskewError

_MANIFEST = "sizes.json"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or folder, and rename it to `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Delete the temporary files that `atomic` left in a killed process. No running process may be writing them."""
    for scratch in folder.glob(f".{glob.escape(name) if name else '*'}.*.partial*"):
        remove(scratch)


def cache_folder(*parts: str) -> Path:
    """Create and return a folder under `UNSKEW_CACHE`, or else under the user's cache folder."""
    folder = Path(os.environ.get("UNSKEW_CACHE") or user_cache_path("unskew")).expanduser().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_once(path: Path, build: Callable[[Path], object], is_built: Callable[[Path], bool] = Path.exists) -> Path:
    """Call `build` to make the file or folder `path`, unless it is built. A lock makes other processes wait."""
    if not is_built(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not is_built(path):
                remove(path)
                remove_partials(path.parent, path.name)
                with atomic(path) as scratch:
                    build(scratch)
    return path


def cache_entry(folder: Path, fill: Callable[[Path], object]) -> Path:
    """Return a folder of the cache. Call `fill` to write its files if it is new, or if one is missing or truncated."""

    def build(scratch: Path) -> None:
        scratch.mkdir()
        fill(scratch)
        written = (path for path in scratch.rglob("*") if path.is_file())
        sizes = {path.relative_to(scratch).as_posix(): path.stat().st_size for path in written}
        (scratch / _MANIFEST).write_text(json.dumps(sizes), encoding="utf-8")

    return build_once(folder, build, is_intact)


def is_intact(folder: Path) -> bool:
    """Return whether every file of a cache entry still has the size that it was written with."""
    try:
        sizes = json.loads((folder / _MANIFEST).read_bytes())
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def require_free_space(folder: Path, size: int, what: str) -> None:
    """Raise an error if the disk that holds `folder` has fewer than `size` bytes free."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UnskewError(
            f"{what} would take {size / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} GB free. "
            "Set UNSKEW_CACHE to a folder on a larger disk, or lower --image-size or --limit."
        )


def digest(*parts: object) -> str:
    """Return a short hash, for a cache key or a fingerprint. Anything but bytes is hashed by its `repr`."""
    state = hashlib.blake2b(digest_size=12)
    for part in parts:
        state.update(hashlib.blake2b(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return state.hexdigest()


def check_new_file(path: Path, suffix: str, *, overwrite: bool) -> None:
    """Raise an error if `--out` has the wrong suffix, or if it exists and may not be overwritten."""
    if path.is_dir() or path.suffix.lower() != suffix:
        raise UnskewError(f"--out must name a {suffix} file, not {path}.")
    if path.exists() and not overwrite:
        raise UnskewError(f"{path} already exists. Give another --out, or --overwrite to replace it.")
