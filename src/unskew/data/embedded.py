"""Images that a table holds as bytes, as Hugging Face's Parquet files do. They are extracted to the cache."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from unskew import files

_MIN_IMAGE_BYTES = 65  # shorter values are text, ids or hashes
_BATCH_ROWS = 64
_NAMES = "names.json"


@dataclass(frozen=True)
class EmbeddedImages:
    """A column of encoded images. Each cell is bytes, or a dict with `bytes` and `path`."""

    read: Callable[[], Iterable[Any]]
    fingerprint: Callable[[], str]

    def extract(self) -> tuple[Path, list[str]]:
        """Return a folder of the cache, and each row's file in it, or "" for a row that holds no bytes."""
        folder = files.cache_entry(files.cache_folder("extracted") / self.fingerprint(), self._write)
        return folder.resolve(), json.loads((folder / _NAMES).read_bytes())

    def _write(self, folder: Path) -> None:
        names: list[str] = []
        written: dict[str, str] = {}  # rows with the same bytes and name share a file
        for row, cell in enumerate(self.read()):
            contents, key = _contents(cell), _digest(cell)
            if contents and key not in written:
                name = re.sub(r"[^\w.-]", "_", re.split(r"[/\\]", image_name(cell))[-1])[-60:]
                written[key] = f"{row}-{name}" if name else str(row)
                (folder / written[key]).write_bytes(contents)
            names.append(written.get(key, ""))
        (folder / _NAMES).write_text(json.dumps(names), encoding="utf-8")


def is_image(cell: Any) -> bool:
    if isinstance(cell, dict):
        return "bytes" in cell
    return isinstance(cell, bytes) and len(cell) >= _MIN_IMAGE_BYTES


def image_name(cell: Any) -> str:
    """Return the path that is stored with an image, or ""."""
    return (cell.get("path") or "") if isinstance(cell, dict) else ""


def in_series(column: pd.Series) -> EmbeddedImages:
    return EmbeddedImages(lambda: column, lambda: files.digest(*map(_digest, column)))


def in_parquet(path: Path, column: str) -> EmbeddedImages:
    from pyarrow import parquet

    def read() -> Iterator[Any]:
        with parquet.ParquetFile(path) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=[column]):
                yield from batch.column(0).to_pylist()

    status = path.stat()
    version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return EmbeddedImages(read, lambda: files.digest(str(path.resolve()), column, version))


def _contents(cell: Any) -> bytes:
    contents = cell.get("bytes") if isinstance(cell, dict) else cell
    return contents if isinstance(contents, bytes) else b""


def _digest(cell: Any) -> str:
    return files.digest(_contents(cell), image_name(cell))
