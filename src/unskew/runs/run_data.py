"""Opening the data of a finished run again."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from unskew.data.alignment import in_column_order
from unskew.data.dataset import Data
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import open_saved
from unskew.errors import UnskewError
from unskew.feedback import silenced
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.settings import InspectSettings


def open_run_data(run: Run, *, root: Path | None = None, features: Any = None) -> Data:
    """Return a run's own rows, with its attributes among the other columns. `root` says where the images are now."""
    settings = run.record.settings
    benchmark = BENCHMARKS.get(run.record.data.name)
    # splits.csv says where image files are. Only a synthetic benchmark needs --root, to generate its images again.
    if root is None and benchmark and benchmark.aligned is not None:
        root = settings.get("root")
    if settings.get("model") == "features" and features is None:
        features = settings["features"]
        if features is None or not Path(features).expanduser().is_file():
            raise UnskewError(f"{run.folder} was trained on feature vectors. Give the same ones with --features.")
    elif settings.get("model") != "features" and features is not None:
        raise UnskewError(f"{run.folder} was trained on images. Leave --features out.")
    if model := getattr(run.record, "model", None):
        features = in_column_order(features, model.architecture.feature_names)
    with silenced():
        given = {"data": run.file(layout.SPLITS), "root": root, "features": features}
        has_folds = bool(settings.get("folds"))
        return open_saved(InspectSettings.parse(given), has_folds=has_folds, value_range=run.value_range)


def save_features(folder: Path, dataset: Data) -> None:
    """Save features that were given as an array, so that a command can name them."""
    if dataset.feature_rows is not None:
        (folder / layout.FEATURES).parent.mkdir(exist_ok=True)
        np.save(folder / layout.FEATURES, dataset.feature_rows.matrix)


def path_only(features: Any) -> Any:
    """Return `features` if it is a path, which a command line can hold, and None if it is an array."""
    return features if isinstance(features, str | os.PathLike) else None
