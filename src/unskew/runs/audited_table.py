"""The table of an `audit`: each model's rows, and the copy that its run keeps for `discover`. This imports no torch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from unskew.data.cells import normalize
from unskew.data.dataset import Data
from unskew.data.predictions import Predictions
from unskew.data.settings import DataSettings, ModelColumns, PredictionSettings
from unskew.datasets.opening import generated_images, open_path
from unskew.errors import UnskewError
from unskew.feedback import note, silenced, warn
from unskew.io.listing import IMAGE_ROOT
from unskew.io.predictions import (
    AuditedTable,
    default_root,
    open_predictions,
    read_audited,
    read_predictions,
    thresholds_by_column,
)
from unskew.io.rows import PROBABILITY
from unskew.io.tables import Table, read_table
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.settings import AuditSettings, DiscoverSettings


def open_audited(source: str | pd.DataFrame, settings: PredictionSettings) -> Table:
    return open_predictions(source, settings, lambda paths: generated_images(paths, "The table", settings.root))


def model_settings(table: Table, settings: ModelColumns) -> list[PredictionSettings]:
    """Return each model's settings, with a threshold that suits the scale of its scores."""
    thresholds = thresholds_by_column(table, settings.score, settings.threshold)
    return settings.model_copy(update={"threshold": thresholds}).models


def read_models(table: AuditedTable, models: list[PredictionSettings]) -> list[Predictions]:
    """Read each model's predictions for the same rows."""
    return [read_predictions(table, settings) for settings in models]


def read_validation(table: AuditedTable, settings: PredictionSettings, test: Predictions) -> Predictions | None:
    """Read the validation rows, to compare the test rows with. A fault in them does not stop the audit."""
    if test.split is None:
        return None
    try:
        with silenced():
            return read_predictions(table, settings, "validation")
    except UnskewError as error:
        if test.external is not None and test.external.validation:
            warn(f"There are no internal results, because the validation rows cannot be evaluated. {error}")
        return None


def save_audited(folder: Path, source: str | pd.DataFrame, settings: AuditSettings) -> None:
    """Save the table before any filter, with the folder where its image paths start."""
    with silenced():
        table = read_table(source)
    start = Path(settings.root or default_root(source)).expanduser().resolve()
    cells, column = table.cells, table.find(IMAGE_ROOT)
    roots = cells[column] if column and not settings.root else pd.Series("", index=cells.index)
    roots = roots.map({root: (start / root).as_posix() for root in roots.unique()})
    (folder / layout.AUDITED_TABLE).parent.mkdir(exist_ok=True)
    cells.assign(**{column or IMAGE_ROOT: roots}).to_parquet(folder / layout.AUDITED_TABLE, index=False)


def open_audit_rows(run: Run, settings: DiscoverSettings, features: Any) -> tuple[Data, Predictions, NDArray[np.bool_]]:
    """Return an audit's rows, the predictions to search, and a mask of their rows."""
    file = run.folder / layout.AUDITED_TABLE
    if not file.is_file():
        raise UnskewError(
            f"The audit {run.folder} has no copy of its table, because an earlier version of unskew made it or the "
            "file was deleted. Run the audit again, and give discover the new run."
        )
    audit = AuditSettings.parse(run.record.settings)
    image, root = settings.image or audit.image, settings.root
    shared = {name: getattr(audit, name) for name in ("label", "unit", "split", "where", "map")}
    with silenced():
        if features is None and image is None and read_table(file).find("path") is None:
            raise UnskewError(
                f'The table of the audit {run.folder} has no column "path". Name its column of image paths with '
                "--image, or give --features with one row per table row."
            )
        table = open_audited(str(file), audit.models[0].model_copy(update={"image": image, "root": root}))
        merged, model = read_audited(table, audit), model_settings(table, audit)[0]
        try:
            predictions = read_predictions(merged, model, "validation")
        except UnskewError:  # the table has no validation rows, or no predictions for them
            predictions = read_predictions(merged, model)
        has_positive = not predictions.positive_is_arbitrary and predictions.labels.nunique() > 1
        given = {"data": file, "image": image, "root": root, "features": features}
        given["positive"] = predictions.positive if has_positive else audit.positive
        dataset = open_path(DataSettings.parse(shared | given | {"skip_unreadable": settings.skip_unreadable}))
        dataset = dataset.take(table.cells.index.get_indexer(merged.table.cells.index))
        dataset.rows["label"] = merged.data.rows["label"]
    splits = dataset.rows["split"]
    searched = (splits == predictions.split).to_numpy() if predictions.split else np.ones(len(splits), dtype=bool)
    if len(audit.models) > 1:
        note(f"The audit has two models. Examining the first, {audit.model_names[0]}.")
    if (splits[searched] == "test").any():
        warn(
            "The table has predictions only for test rows, so the slices were chosen with those. Test a remedy for "
            "them on other rows, or audit a table that also has predictions for validation rows."
        )
    outputs = {normalize(name) for name in ("prediction", *audit.prediction, *audit.score)}
    kept = [
        name for name in dataset.others.columns if normalize(name) not in outputs and not name.startswith(PROBABILITY)
    ]
    return replace(dataset, others=dataset.others[kept]), predictions, searched  # the outputs would match any slice


def audited_logits(predictions: Predictions) -> tuple[list[str], NDArray[np.float32]]:
    """Return the classes, and logits that give the table's predictions and keep the order of any scores."""
    classes = sorted({*predictions.labels.unique(), *predictions.predictions.unique()})
    confidence = np.ones(len(predictions.labels))
    if predictions.scores is not None:  # scores can have any scale and threshold, so only their ranks are used
        count, negatives = len(confidence), (predictions.predictions != predictions.positive).sum()
        ranks = pd.Series(predictions.scores).rank().to_numpy()
        confidence = np.abs(ndtri(ranks / (count + 1)) - ndtri((negatives + 0.5) / (count + 1))) + 1e-3
    predicted = predictions.predictions.to_numpy()[:, None] == np.array(classes, dtype=object)
    return classes, (predicted * confidence[:, None]).astype(np.float32)
