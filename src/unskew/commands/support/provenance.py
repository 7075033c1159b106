"""What a run records of how it was made."""

import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from unskew.data.cache import Pixels
from unskew.data.dataset import Dataset
from unskew.files import digest
from unskew.options import Options
from unskew.results import SplitSizes
from unskew.runs.record import DataSummary

TABLE_LIBRARIES = ("unskew", "numpy", "pandas", "scipy")
TRAINING_LIBRARIES = (*TABLE_LIBRARIES, "torch", "lightning-fabric", "timm", "transformers", "pillow")


def versions(libraries: Iterable[str]) -> dict[str, str]:
    return {name: version(name) for name in libraries} | {"python": platform.python_version()}


def command_line(command: str, arguments: list[str], settings: Options, folder: Path | None) -> list[str]:
    """The words that give these settings again, with those of a `--config` file spelled out."""
    words = ["unskew", command, *arguments]
    for field, value in settings.model_dump(mode="json", exclude_unset=True).items():
        if field in ("data", "out", "overwrite", "resume") or value is None or value is False:
            continue
        for item in value if isinstance(value, list) else [value]:
            words += [settings.flag(field)] if item is True else [settings.flag(field), str(item)]
    return words if folder is None else [*words, "--out", str(folder)]


def summarise(dataset: Dataset, pixels: Pixels, splits: dict[str, SplitSizes]) -> DataSummary:
    return DataSummary(
        name=dataset.name,
        fingerprint=fingerprint(dataset.rows, dataset.attributes),
        image_fingerprint=digest(pixels.digests.tobytes()),
        classes=dataset.classes,
        attributes=list(dataset.attributes.columns),
        has_units=bool((dataset.rows["unit"] != "").any()),
        splits=splits,
        skipped=list(dataset.skipped),
    )


def fingerprint(*frames: pd.DataFrame) -> str:
    """A name that changes with any cell or header."""
    columns = [column for frame in frames for _, column in frame.items()]
    cells = (pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes() for column in columns)
    return digest([column.name for column in columns], *cells)
