"""The table of an `audit`: each model's rows, and the copy that its run keeps for `discover`. This imports no torch."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from unskew.data.cells import normalize
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.predictions import Predictions
from unskew.data.settings import ModelColumns, PredictionSettings
from unskew.datasets.opening import generated_images, open_path
from unskew.diagnosis.audit import Evaluated
from unskew.errors import UnskewError
from unskew.feedback import note, silenced, warn
from unskew.io.findings import is_multi_label
from unskew.io.listing import IMAGE_ROOT
from unskew.io.predictions import (
    AuditedTable,
    default_root,
    finding_tables,
    open_predictions,
    read_audited,
    read_predictions,
    thresholds_by_column,
)
from unskew.io.rows import PROBABILITY
from unskew.io.tables import Table, path_or_frame, read_table
from unskew.metrics.groups import Mask
from unskew.results import Example
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.settings import AuditSettings, DiscoverSettings, InspectSettings


@dataclass(frozen=True)
class Audited:
    """Each model's predictions by finding, or under ONLY_LABEL for a single label, and what the audit's run keeps."""

    labels: dict[str, list[Evaluated]]
    files: dict[str, Any] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)
    confusions: dict[str, list[Example]] = field(default_factory=dict)
    models: dict[str, Any] = field(default_factory=dict)
    data: Data | None = None  # if the user gave one
    filled_in: dict[str, Any] = field(default_factory=dict)  # settings


def audited_table(given: Any, settings: AuditSettings) -> Audited:
    if isinstance(given, Data):
        raise UnskewError("A Data holds no predictions. Give the model too, as in unskew.audit(data, model=net).")
    for name in ("image_size", "device"):
        if getattr(settings, name):
            raise UnskewError(f"{settings.flag(name)} is for running a --model. Name one, or leave it out.")
    source = path_or_frame(given)
    labels: dict[str, list[Evaluated]] = {}
    for finding, table, model in _labels_and_models(open_audited(source, settings.models[0]), settings):
        rows = read_predictions(table, model)
        labels.setdefault(finding, []).append(Evaluated(rows, _read_validation(table, model, rows)))
    return Audited(labels, {layout.AUDITED_TABLE: _copy_of(source, settings)} if settings.out else {})


def open_audited(source: str | pd.DataFrame, settings: PredictionSettings) -> Table:
    return open_predictions(source, settings, lambda paths: generated_images(paths, "The table", settings.root))


def _labels_and_models(table: Table, settings: ModelColumns) -> Iterator[tuple[str, AuditedTable, PredictionSettings]]:
    """Yield each label's key, its rows, and the settings of a model, whose threshold suits its scores' scale."""
    if is_multi_label(table, settings):
        yield from finding_tables(table, settings)
        return
    audited, thresholds = read_audited(table, settings), thresholds_by_column(table, settings.score, settings.threshold)
    for model in settings.model_copy(update={"threshold": thresholds}).models:
        yield ONLY_LABEL, audited, model


def _read_validation(table: AuditedTable, settings: PredictionSettings, test: Predictions) -> Predictions | None:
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


def _copy_of(source: str | pd.DataFrame, settings: AuditSettings) -> pd.DataFrame:
    """Return the table before any filter, with the folder where its image paths start."""
    with silenced():
        table = read_table(source)
    start = Path(settings.root or default_root(source)).expanduser().resolve()
    cells, column = table.cells, table.find(IMAGE_ROOT)
    roots = cells[column] if column and not settings.root else pd.Series("", index=cells.index)
    roots = roots.map({root: (start / root).as_posix() for root in roots.unique()})
    return cells.assign(**{column or IMAGE_ROOT: roots})


def open_audit_rows(run: Run, settings: DiscoverSettings, features: Any) -> tuple[Data, list[str], NDArray[Any], Mask]:
    """Return an audit's rows, its classes or findings, their logits, and a mask of the rows to search."""
    if run.folder is None:
        raise UnskewError("This audit was not saved. Give audit a run folder to create, with `out`.")
    file = run.folder / layout.AUDITED_TABLE
    if not file.is_file():
        raise UnskewError(
            f"The audit {run.folder} has no copy of its table, because an earlier version of unskew made it or the "
            "file was deleted. Run the audit again, and give discover the new run."
        )
    audit = AuditSettings.parse({} if run.record.settings.get("model") else run.record.settings)
    image, root = settings.image or audit.image, settings.root
    shared = {
        name: getattr(audit, name) for name in ("label", "multi_label", "findings", "unit", "split", "where", "map")
    }
    with silenced():
        if features is None and image is None and read_table(file).find("path") is None:
            raise UnskewError(
                f'The table of the audit {run.folder} has no column "path". Name its column of image paths with '
                "--image, or give --features with one row per table row."
            )
        table = open_audited(str(file), audit.models[0].model_copy(update={"image": image, "root": root}))
        merged, labels = read_audited(table, audit), dict[str, tuple[Predictions, Mask]]()
        for finding, rows, model in _labels_and_models(table, audit):
            labels.setdefault(finding, _searchable(rows, model, merged))
        predictions, positive = next(iter(labels.values()))[0], audit.positive
        if ONLY_LABEL in labels and not predictions.positive_is_arbitrary and predictions.labels.nunique() > 1:
            positive = predictions.positive
        given = {"data": file, "image": image, "root": root, "features": features, "positive": positive}
        dataset = open_path(InspectSettings.parse(shared | given | {"skip_unreadable": settings.skip_unreadable}))
        dataset = dataset.take(table.cells.index.get_indexer(merged.table.cells.index))
    searched = np.any([rows for _, rows in labels.values()], axis=0)
    if len(audit.models) > 1 and ONLY_LABEL in labels:
        note(f"The audit has two models. Examining the first, {audit.model_names[0]}.")
    if (dataset.rows["split"][searched] == "test").any():
        warn(
            "The table has predictions only for test rows, so the slices were chosen with those. Test a remedy for "
            "them on other rows, or audit a table that also has predictions for validation rows."
        )
    outputs = {normalize(name) for name in ("prediction", *audit.prediction, *audit.score)}
    kept = [
        name for name in dataset.others.columns if normalize(name) not in outputs and not name.startswith(PROBABILITY)
    ]
    dataset = replace(dataset, rows=dataset.rows.assign(label=merged.data.rows["label"]))
    dataset = replace(dataset, others=dataset.others[kept])  # the outputs would match any slice
    classes = (
        sorted({*predictions.labels.unique(), *predictions.predictions.unique()})
        if ONLY_LABEL in labels
        else list(labels)
    )
    logits = np.zeros((len(dataset), len(classes)), dtype=np.float32)
    for column, name in enumerate(classes):
        predictions, rows_of_label = labels.get(ONLY_LABEL) or labels[name]
        is_predicted = (predictions.predictions == name).to_numpy()
        if_not_predicted = 0 if ONLY_LABEL in labels else -1
        logits[rows_of_label, column] = _confidence(predictions) * np.where(is_predicted, 1, if_not_predicted)
    if ONLY_LABEL not in labels:
        dataset = replace(dataset, findings=merged.data.findings[classes])
    return dataset, classes, logits, searched


def _searchable(rows: AuditedTable, model: PredictionSettings, whole: AuditedTable) -> tuple[Predictions, Mask]:
    """Return the predictions for the validation rows or else the audited ones, and a mask of those rows in `whole`."""
    try:
        predictions = read_predictions(rows, model, "validation")
    except UnskewError:  # the table has no validation rows, or no predictions for them
        predictions = read_predictions(rows, model)
    is_in_split = (whole.data.rows["split"] == predictions.split).to_numpy() | (predictions.split is None)
    return predictions, is_in_split & whole.table.cells.index.isin(rows.table.cells.index)


def _confidence(predictions: Predictions) -> NDArray[np.float64]:
    """Return a margin for each prediction. Scores can have any scale and threshold, so only their ranks are used."""
    count = len(predictions.labels)
    if predictions.scores is None:
        return np.ones(count)
    negatives = (predictions.predictions != predictions.positive).sum()
    ranks = pd.Series(predictions.scores).rank().to_numpy()
    return np.abs(ndtri(ranks / (count + 1)) - ndtri((negatives + 0.5) / (count + 1))) + 1e-3
