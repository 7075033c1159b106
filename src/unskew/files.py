"""Writing files so that they are whole or absent, and the cache folder that several runs may share."""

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
    """Yield a scratch name for a file or folder, which becomes `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def remove_partials(folder: Path, name: str | None = None) -> None:
    """Delete what `atomic` left in `folder` when its process was killed. No live process may be writing them."""
    for scratch in folder.glob(f".{glob.escape(name) if name else '*'}.*.partial*"):
        remove(scratch)


def cache_folder(*parts: str) -> Path:
    """A folder under `UNSKEW_CACHE`, else under the user's cache folder."""
    folder = Path(os.environ.get("UNSKEW_CACHE") or user_cache_path("unskew")).expanduser().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def build_once(path: Path, build: Callable[[Path], object], is_built: Callable[[Path], bool] = Path.exists) -> Path:
    """Have `build` make the file or folder `path`, unless it exists. Of two processes, one builds and one waits."""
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
    """Refuse now what would fill the cache's disk later."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise UnskewError(
            f"{what} would take {size / 1e9:,.1f} GB, and {folder} has {free / 1e9:,.1f} GB free. "
            "Set UNSKEW_CACHE to a folder on a larger disk, or lower --image-size or --limit."
        )


def digest(*parts: object) -> str:
    """A short name for a cache entry or a fingerprint. Bytes count as they are, anything else by its `repr`."""
    state = hashlib.blake2b(digest_size=12)
    for part in parts:
        state.update(hashlib.blake2b(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return state.hexdigest()


def check_new_file(path: Path, suffix: str, *, overwrite: bool) -> None:
    """Refuse, before any work, an `--out` that is not a free name for a file of this kind."""
    if path.is_dir() or path.suffix.lower() != suffix:
        raise UnskewError(f"--out must name a {suffix} file, not {path}.")
    if path.exists() and not overwrite:
        raise UnskewError(f"{path} already exists. Give another --out, or --overwrite to replace it.")
