"""What `discover` examines: a run's held-out rows with its predictions, or new data with any model."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.checks import skip_unreadable
from unskew.data.dataset import Data
from unskew.diagnosis.discover import Examined
from unskew.diagnosis.predicting import logits_of, unseen_rows
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import as_pictures
from unskew.errors import UnskewError
from unskew.feedback import warn
from unskew.images.cache import common_range, typical_size, with_range
from unskew.io.rows import PROBABILITY
from unskew.metrics.groups import Mask
from unskew.models.encoder import Classifier, Encoder
from unskew.models.initial import feature_model
from unskew.models.user_module import ModuleEncoder
from unskew.results import SearchedRows
from unskew.runs import layout
from unskew.runs.audited_table import open_audit_rows
from unskew.runs.initial_model import named_model
from unskew.runs.models import classifiers_of
from unskew.runs.reading import Run, is_run
from unskew.runs.record import OWN_MODULE, CompareRecord, MultiLabelRecord, SupervisedRecord, TrainRecord
from unskew.runs.run_data import open_run_data, with_attributes_as_columns
from unskew.settings import DiscoverSettings


def examined_run(run: Run, settings: DiscoverSettings, features: Any, hardware: Hardware) -> Examined:
    """Open the rows of a run of `train`, `compare` or `audit`, and choose those to search."""
    record = run.record
    if record.command.endswith("audit"):
        if run.models and run.data is not None:
            return examined_model(classifiers_of(run), run.data, settings, hardware)
        if settings.model and features is not None:
            raise UnskewError("--model encodes images, and --features replaces them. Leave one out.")
        data, classes, logits, searched = open_audit_rows(run, settings, features)
        if data.image_files is not None:
            data = replace(data, images=with_range(data.images, common_range(data.images)))
        data, kept = _readable(data, settings)
        encoder = _label_free_encoder(data, settings.model, None, settings.seed)
        return Examined(data, classes, "audited", searched[kept], encoder, logits=logits[kept])
    if not isinstance(record, TrainRecord | CompareRecord | MultiLabelRecord):
        raise UnskewError(f"{run.name} is a run of {record.command}. discover needs one of train, compare or audit.")
    if given := [settings.flag(name) for name in ("model", "image") if getattr(settings, name)]:
        raise UnskewError(f"{given[0]} is for a run of audit, and {run.name} has its own. Leave it out.")

    whole = open_run_data(run, root=settings.root, features=features)
    trained = next(iter(record.findings.values())) if isinstance(record, MultiLabelRecord) else record
    assert isinstance(trained, SupervisedRecord)
    method, model = [*classifiers_of(run).items()][-1]
    has_folds = whole.test_folds is not None
    is_searched = (whole.rows["split"] == ("train" if has_folds else "validation")).to_numpy()
    data, kept = _readable(whole, settings)
    is_label_free = trained.frozen and not has_folds and _is_label_free(record.settings)
    kind: SearchedRows = "out-of-fold" if has_folds else "validation"
    examined = Examined(data, model.classes, kind, is_searched[kept], model.encoder, model, None, is_label_free)
    if not (has_folds or trained.cross_validated):
        if method.endswith("dfr"):
            warn(
                f"{method} fitted its head on the validation rows, which hides its errors there. Examine a run of erm."
            )
        return examined
    examined = replace(examined, logits=_held_out_logits(run, whole, model)[kept])  # the saved model has seen the rows
    if trained.frozen or isinstance(model.encoder, ModuleEncoder):
        return examined
    name = record.settings["model"] or model.encoder.architecture.name
    return replace(examined, encoder=_label_free_encoder(data, name, model.image_size, settings.seed), model=None)


def examined_model(
    models: dict[str, Classifier], data: Data, settings: DiscoverSettings, hardware: Hardware
) -> Examined:
    """Choose the rows of new data to search for the last model's errors.

    They are searched in its own features, unless it shows only its scores or `settings` names another encoder.
    """
    model = [*models.values()][-1]
    data, _ = _readable(with_attributes_as_columns(data), settings)
    searched, split = unseen_rows(data)
    kind: SearchedRows = "validation" if split == "validation" else "audited"
    encoder = model.encoder
    has_features = not isinstance(encoder, ModuleEncoder) or encoder.final_layer is not None
    if has_features and not settings.model:
        return Examined(data, model.classes, kind, searched, encoder, model)
    logits = logits_of(model, data, hardware).numpy()
    encoder = _label_free_encoder(data, settings.model, None, settings.seed)
    return Examined(as_pictures(data), model.classes, kind, searched, encoder, logits=logits)


def _label_free_encoder(data: Data, name: str | None, size: int | None, seed: int) -> Encoder:
    """Return an encoder that was not trained on the searched rows. Training would set mislabelled rows apart."""
    if data.feature_rows is not None:
        return feature_model(data.feature_rows.matrix.shape[1]).encoder
    encoder = named_model(name, size, seed, partial(typical_size, data.images)).encoder
    encoder.check_size()
    return encoder


def _is_label_free(settings: dict[str, Any]) -> bool:
    """Return whether a frozen encoder never saw the labels. One from `--weights` or from a run may have."""
    is_users_own = settings["weights"] or settings["model"] == OWN_MODULE
    return not is_users_own and not is_run(Path(settings["model"]).expanduser())


def _held_out_logits(run: Run, data: Data, model: Classifier) -> NDArray[np.float32]:
    """Return the logits that each row got from a model that was trained without it, and zeros where there are none."""
    table = run.table(layout.PREDICTIONS)
    rows = np.flatnonzero((data.rows["split"] != "train") | (data.test_folds is not None))
    if table.cells["path"].tolist() != data.rows["path"].iloc[rows].tolist():
        raise UnskewError(f"{table.name} no longer has the rows of {layout.SPLITS}. Restore it, or train again.")
    columns = [table.numbers(PROBABILITY + name, "Restore the file, or train again.") for name in model.classes]
    probabilities, predictions = np.column_stack(columns).clip(min=1e-300), table.cells["prediction"]
    logits = np.log(probabilities) - (model.calibration.offsets if model.calibration else 0)
    # Each fold had a threshold of its own, so the logits are made to give the recorded prediction where they do not.
    if model.multi_label:
        is_predicted = predictions.str.get_dummies("|").reindex(columns=model.classes, fill_value=0).to_numpy() > 0
        margins = logits - np.log((1 - probabilities).clip(min=1e-16))
        logits = np.where(is_predicted, margins.clip(min=1e-3), margins.clip(max=-1e-3))
    else:
        predicted = pd.Index(model.classes).get_indexer(pd.Index(predictions))
        logits[np.arange(len(logits)), predicted] = logits.max(axis=1) + 1e-3
    spread = np.zeros((len(data), len(model.classes)), dtype=np.float32)
    spread[rows] = logits
    return spread


def _readable(data: Data, settings: DiscoverSettings) -> tuple[Data, Mask]:
    """Return the data after --skip-unreadable, and a mask of the rows that remain."""
    readable = skip_unreadable(data) if settings.skip_unreadable else data
    return readable, ~data.rows["path"].isin([image.path for image in readable.skipped]).to_numpy()
