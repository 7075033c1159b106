"""What a run records of how it was made."""

import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from unskew.data.dataset import Data
from unskew.files import digest
from unskew.images.cache import Pixels
from unskew.options import Options
from unskew.results import SplitSizes
from unskew.runs.record import DataSummary

TABLE_LIBRARIES = ("unskew", "numpy", "pandas", "scipy")
TRAINING_LIBRARIES = (*TABLE_LIBRARIES, "torch", "lightning-fabric", "timm", "transformers", "pillow")


def versions(libraries: Iterable[str]) -> dict[str, str]:
    return {name: version(name) for name in libraries} | {"python": platform.python_version()}


def command_line(command: str, arguments: list[str], settings: Options, folder: Path | None) -> list[str]:
    """Return the command that repeats a run, with the settings of a `--config` file written out as flags."""
    words = ["unskew", command, *arguments]
    for field, value in settings.model_dump(mode="json", exclude_unset=True).items():
        if field in ("data", "out", "overwrite", "resume") or value is None or value is False:
            continue
        for item in value if isinstance(value, list) else [value]:
            words += [settings.flag(field)] if item is True else [settings.flag(field), str(item)]
    return words if folder is None else [*words, "--out", str(folder)]


def record_fields(
    command: str, arguments: list[str] | None, settings: Options, folder: Path | None, **filled_in: object
) -> dict[str, Any]:
    """Return the fields that every record has, besides `data`. No command repeats a run without `arguments`."""
    uses_torch = command != "audit" or "device" in filled_in
    return {
        "command_line": [] if arguments is None else command_line(command, arguments, settings, folder),
        "settings": settings.model_dump(mode="json") | filled_in,
        "versions": versions(TRAINING_LIBRARIES if uses_torch else TABLE_LIBRARIES),
    }


def summarise(dataset: Data, pixels: Pixels | None, splits: dict[str, SplitSizes]) -> DataSummary:
    return DataSummary(
        name=dataset.name,
        fingerprint=fingerprint(dataset.rows, dataset.attributes, dataset.findings),
        image_fingerprint=inputs_fingerprint(dataset, pixels),
        classes=dataset.classes,
        attributes=list(dataset.attributes.columns),
        has_units=bool((dataset.rows["unit"] != "").any()),
        splits=splits,
        skipped=list(dataset.skipped),
        has_own_test=dataset.has_own_test,
        is_in_memory=dataset.is_in_memory,
    )


def inputs_fingerprint(dataset: Data, pixels: Pixels | None) -> str | None:
    """Return a hash of the decoded images or of the feature vectors, if there are either."""
    inputs: NDArray[Any] | None = dataset.features if pixels is None else pixels.digests
    if inputs is None:
        return None
    step = 4096 if inputs.ndim == 2 else len(inputs)  # features are hashed in chunks, to avoid a copy of them all
    parts = [inputs[start : start + step] for start in range(0, len(inputs), step)]
    return digest(parts[0].tobytes(), *(digest(part.tobytes()) for part in parts[1:]))


def fingerprint(*frames: pd.DataFrame) -> str:
    """Return a hash of every cell and header."""
    columns = [column for frame in frames for _, column in frame.items()]
    cells = (pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes() for column in columns)
    return digest([column.name for column in columns], *cells)
