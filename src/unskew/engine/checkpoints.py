"""Tensors and plain values on disk, written whole or not at all."""

import os
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from unskew.engine.hardware import Hardware
from unskew.errors import UnskewError
from unskew.files import atomic

TIME_SHARE = 0.03  # of training time, at most, goes to checkpoints


def save_state(state: object, path: Path) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # torch hides a full disk behind the failure to close its archive
            raise error.__context__ or error from None
        file.flush()
        os.fsync(file.fileno())  # or a machine that loses power may keep the new name without its contents


def load_state(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError) as error:
            raise UnskewError(f"{path} is damaged. Start the run again with --overwrite, and no --resume.") from error


class Checkpoint:
    """One training's latest state. It is saved after every epoch, unless epochs are so short that saving would tell."""

    def __init__(self, path: Path, hardware: Hardware) -> None:
        self.path = path
        self.hardware = hardware
        self.due = 0.0

    def load(self) -> dict[str, Any] | None:
        return load_state(self.path) if self.hardware.broadcast(self.path.exists()) else None

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        def save() -> None:
            start = time.monotonic()
            if start >= self.due:
                save_state(state(), self.path)
                self.due = start + (time.monotonic() - start) / TIME_SHARE

        self.hardware.on_rank_zero(save)
