"""Opening a finished run."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter

from unskew.errors import UnskewError
from unskew.runs import layout
from unskew.runs.record import FORMAT, AnyRecord, Example, ExplainedImage, MeanImage


@dataclass(frozen=True)
class Run:
    """A run folder and its `run.json`."""

    folder: Path
    record: AnyRecord

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The black and white with which the run's model reads images of over 8 bits that state no depth."""
        model = getattr(self.record, "model", None)
        return None if model is None else model.value_range

    def history(self) -> pd.DataFrame:
        return pd.read_csv(self.file(layout.HISTORY))

    def heatmaps(self) -> NDArray[np.float32]:
        """Return the models × images × rows × columns maps of a run of `explain`."""
        with np.load(self.file(layout.HEATMAPS)) as stored:
            return stored["maps"]

    def picture(self, example: Example | ExplainedImage | MeanImage) -> bytes:
        """Return the file of an example image."""
        return self.file(f"{layout.EXAMPLES}/{Path(example.file).name}").read_bytes()

    def file(self, name: str) -> Path:
        if not (self.folder / name).exists():
            raise UnskewError(f"The run {self.folder} lacks {name}. Copy the whole run folder.")
        return self.folder / name


def is_run(path: Path) -> bool:
    return (path / layout.RECORD).is_file()


def open_run(path: str | PathLike[str]) -> Run:
    folder = Path(path).expanduser()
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
