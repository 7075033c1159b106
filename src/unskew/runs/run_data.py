"""Opening the data of a finished run again."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unskew.data.alignment import in_column_order
from unskew.data.dataset import Data
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import open_saved
from unskew.errors import UnskewError
from unskew.feedback import note, silenced
from unskew.images.cache import with_range
from unskew.images.items import Items
from unskew.io.attributes import safe_name
from unskew.metrics.groups import MISSING
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.settings import InspectSettings


def open_run_data(run: Run, *, root: Path | None = None, features: Any = None) -> Data:
    """Return a run's own rows, with its attributes among the other columns. `root` says where the images are now."""
    if run.data is not None:
        return with_attributes_as_columns(run.data)
    if run.folder is None or run.record.data.is_in_memory:
        raise UnskewError(f"{run.name} does not hold its data. Give rows that it was not trained on, as a Data.")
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


def with_attributes_as_columns(data: Data) -> Data:
    """Move the attributes among the other columns, where they are when a run's splits.csv is opened."""
    attributes = data.attributes.rename(columns=safe_name).replace(MISSING, "")
    return replace(data, attributes=data.rows[[]], others=pd.concat([attributes, data.others], axis=1))


def path_only(features: Any) -> Any:
    """Return `features` if it is a path, which a command line can hold, and None if it is an array."""
    return features if isinstance(features, str | os.PathLike) else None


def as_given_to(run: Run | None, data: Data) -> Data:
    """Return data for a run's model: read as its training images were, and with its splits if these are its rows."""
    if run is None:
        return data.with_common_range()
    data = replace(data, images=with_range(data.images, run.value_range))
    if run.data is None or (data.rows["split"] != "").any() or not _have_same_inputs(run.data, data):
        return data
    note("These are the rows of the run, so its splits are used.")
    splits = data.rows["path"].map(run.data.rows.drop_duplicates("path").set_index("path")["split"]).fillna("train")
    return replace(data, rows=data.rows.assign(split=splits))


def _have_same_inputs(first: Data, second: Data) -> bool:
    if first.feature_rows is not None and second.feature_rows is not None:
        return np.array_equal(first.feature_rows.matrix, second.feature_rows.matrix)
    if isinstance(first.images, Items) and isinstance(second.images, Items):
        return first.images.inputs is second.images.inputs
    return not second.is_in_memory and bool(second.rows["path"].isin(first.rows["path"]).all())
