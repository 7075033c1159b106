"""A finished run, in memory or opened from its folder."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from unskew.data.dataset import Data
from unskew.errors import UnskewError
from unskew.io.tables import Table, read_table
from unskew.results import Example, ExplainedImage, MeanImage, RunResult
from unskew.runs import layout
from unskew.runs.record import FORMAT, AnyRecord

if TYPE_CHECKING:
    from unskew.models.encoder import Classifier, Encoder


@dataclass(frozen=True)
class Run:
    """A run's record and its other contents. Whatever `files`, `pictures` and `models` lack is read from the folder.

    `files` maps names in `layout` to tables, arrays, or functions that write the file.
    """

    folder: Path | None
    record: AnyRecord
    files: Mapping[str, Any] = field(default_factory=dict)
    pictures: Mapping[str, bytes] = field(default_factory=dict)
    models: Mapping[str, "Classifier | Encoder"] = field(default_factory=dict)  # by method, with the saved one last
    data: Data | None = None  # with its splits, if the user gave a `Data`

    @property
    def name(self) -> str:
        return str(self.folder or f"This run of {self.record.command}")

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The black and white with which the run's model reads images of over 8 bits that state no depth."""
        model = getattr(self.record, "model", None)
        return None if model is None else model.value_range

    def table(self, name: str) -> Table:
        return read_table(self.files[name] if name in self.files else self.file(name))

    def history(self) -> pd.DataFrame:
        return self.files[layout.HISTORY] if layout.HISTORY in self.files else pd.read_csv(self.file(layout.HISTORY))

    def heatmaps(self) -> NDArray[np.float32]:
        """Return the models × images × rows × columns maps of a run of `explain`."""
        if layout.HEATMAPS in self.files:
            return self.files[layout.HEATMAPS]["maps"]
        with np.load(self.file(layout.HEATMAPS)) as stored:
            return stored["maps"]

    def picture(self, example: Example | ExplainedImage | MeanImage) -> bytes:
        """Return the file of an example image."""
        name = Path(example.file).name
        return self.pictures.get(name) or self.file(f"{layout.EXAMPLES}/{name}").read_bytes()

    def file(self, name: str) -> Path:
        if self.folder is None:
            raise UnskewError(f"{self.name} was not saved. Give its function a run folder to create, with `out`.")
        if not (self.folder / name).exists():
            raise UnskewError(f"The run {self.folder} lacks {name}. Copy the whole run folder.")
        return self.folder / name


def is_run(path: Path) -> bool:
    return (path / layout.RECORD).is_file()


def held_run(source: object) -> Run | None:
    """Return the run that a result or a fitted estimator holds in memory, if it has one."""
    if hasattr(source, "validation_fraction") and not hasattr(source, "results_"):
        raise UnskewError("This RobustClassifier is not fitted yet. Call its fit first.")
    results = getattr(source, "results_", source)
    return results._run if isinstance(results, RunResult) else None


def open_run(source: object) -> Run:
    """Open a run folder, or the run that a result or a fitted estimator stands for."""
    if run := held_run(source):
        return run
    if not isinstance(source, str | os.PathLike):
        raise UnskewError(
            f"Give a run folder, a result or a fitted RobustClassifier, and not a {type(source).__name__}."
        )
    folder = Path(source).expanduser()
    if not is_run(folder):
        if (folder / layout.UNFINISHED).is_dir():
            raise UnskewError(f"The run {folder} has not finished. Run its command again with --resume.")
        raise UnskewError(f"{folder} is not a run: it has no {layout.RECORD}. Give the --out folder of a run.")
    try:
        stored = json.loads((folder / layout.RECORD).read_bytes())
        if stored["format"] <= FORMAT:
            record: AnyRecord = TypeAdapter(AnyRecord).validate_python(stored)
            results = record.results.model_copy(update={"folder": folder})  # it may have moved
            return Run(folder, record.model_copy(update={"results": results}))
    except (ValueError, KeyError, TypeError) as error:
        raise UnskewError(f"{folder / layout.RECORD} is damaged, or was not written by unskew: {error}") from error
    raise UnskewError(f"The run {folder} has format {stored['format']}; this unskew reads up to {FORMAT}. Upgrade it.")


def is_object(model: object) -> bool:
    """Return whether a model is given as an object in memory, and not by a name or a folder."""
    return held_run(model) is not None or not isinstance(model, str | os.PathLike | None)


def is_users_own(model: object) -> bool:
    """Return whether a model is a module, a function or another library's estimator, which no run stands behind."""
    return is_object(model) and held_run(model) is None
