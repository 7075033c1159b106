"""Checkpoints and finished trials on disk. Every file is written completely or not at all."""

import os
import pickle
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from unskew.errors import UnskewError
from unskew.files import atomic, remove

Store = MutableMapping[str, Any]  # tensors and plain values by name: a dict, or a `FolderStore`


def save_state(state: object, path: Path) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch hides a full disk behind the failure to close its archive
            raise error.__context__ or error from None
        file.flush()
        os.fsync(file.fileno())  # otherwise a machine that loses power may keep the new name without its contents


def load_state(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise UnskewError(f"{path} is damaged. Start the run again with --overwrite, and no --resume.") from error


@dataclass(frozen=True, eq=False)
class FolderStore(MutableMapping[str, Any]):
    """A dictionary with one file per entry, so that a resumed run and other processes can read it."""

    folder: Path

    def __getitem__(self, key: str) -> Any:
        return load_state(self.folder / f"{key}.pt")

    def __setitem__(self, key: str, value: Any) -> None:
        save_state(value, self.folder / f"{key}.pt")

    def __delitem__(self, key: str) -> None:
        remove(self.folder / f"{key}.pt")

    def __contains__(self, key: object) -> bool:
        return (self.folder / f"{key}.pt").exists()

    def __iter__(self) -> Iterator[str]:
        return (path.relative_to(self.folder).with_suffix("").as_posix() for path in self.folder.glob("*/[!.]*.pt"))

    def __len__(self) -> int:
        return sum(1 for _ in self)
