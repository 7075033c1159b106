"""Opening the run that `discover` examines: its rows, their features, and the model's outputs for them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from unskew.data.checks import skip_unreadable
from unskew.data.dataset import Data
from unskew.data.grouping import unit_ids
from unskew.diagnosis.measurements import MeasuredImages
from unskew.diagnosis.slices import SearchData
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.heads import Standardiser
from unskew.engine.sources import CachedImages, as_tensor
from unskew.errors import UnskewError
from unskew.feedback import warn
from unskew.images.cache import Pixels, common_range, decode, typical_size, with_range
from unskew.io.properties import image_properties
from unskew.io.rows import PROBABILITY
from unskew.io.tables import read_table
from unskew.metrics.slices import Mask, Outcomes
from unskew.models.encoder import Classifier, Encoder
from unskew.results import SearchedRows
from unskew.runs import layout
from unskew.runs.audited_table import audited_logits, open_audit_rows
from unskew.runs.initial_model import model_of, named_model
from unskew.runs.provenance import inputs_fingerprint
from unskew.runs.reading import Run, is_run
from unskew.runs.record import AuditRecord, CompareRecord, MultiLabelRecord, TrainRecord
from unskew.runs.run_data import open_run_data
from unskew.settings import DiscoverSettings


@dataclass(frozen=True)
class ExaminedRun:
    """A run's rows, before any image is read. `logits` is None if they are the outputs of the run's saved model."""

    run: Run
    dataset: Data
    classes: list[str]
    kind: SearchedRows
    searched: Mask
    logits: NDArray[np.float32] | None = None


def open_examined(run: Run, settings: DiscoverSettings, features: Any) -> ExaminedRun:
    """Open the rows of a run of `train`, `compare` or `audit`, and choose those to search."""
    record = run.record
    if isinstance(record, AuditRecord):
        if settings.model and features is not None:
            raise UnskewError("--model encodes images, and --features replaces them. Leave one out.")
        dataset, predictions, searched = open_audit_rows(run, settings, features)
        if dataset.image_files is not None:
            dataset = replace(dataset, images=with_range(dataset.images, common_range(dataset.images)))
        classes, logits = audited_logits(predictions)
        examined = ExaminedRun(run, dataset, classes, "audited", searched, _spread(logits, searched))
    elif isinstance(record, TrainRecord | CompareRecord):
        if given := [settings.flag(name) for name in ("model", "image") if getattr(settings, name)]:
            raise UnskewError(f"{given[0]} is for a run of audit, and {run.folder} has its own. Leave it out.")
        method = record.results.method if isinstance(record, TrainRecord) else record.results.recommended
        dataset = open_run_data(run, root=settings.root, features=features)
        split = "validation" if dataset.folds is None else "train"
        searched = (dataset.rows["split"] == split).to_numpy()
        examined = ExaminedRun(run, dataset, dataset.classes, "validation", searched)
        if dataset.folds is not None or record.cross_validated:  # the saved model was fitted on the searched rows
            kind: SearchedRows = "validation" if dataset.folds is None else "out-of-fold"
            examined = replace(examined, kind=kind, logits=_spread(_out_of_fold(run, record, dataset, split), searched))
        elif method.endswith("dfr"):
            warn(
                f"{method} fitted its head on the validation rows, which hides its errors there. Examine a run of erm."
            )
    elif isinstance(record, MultiLabelRecord):
        raise UnskewError(
            f"{run.folder} has several findings, and discover examines one at a time. Train or audit one finding, "
            "with --positive or a single --label, and give discover that run."
        )
    else:
        raise UnskewError(f"{run.folder} is a run of {record.command}. discover needs one of train, compare or audit.")
    return _without_unreadable(examined) if settings.skip_unreadable else examined


def search_data(
    examined: ExaminedRun, settings: DiscoverSettings, hardware: Hardware
) -> tuple[SearchData, Classifier | None, Pixels | None]:
    """Encode and measure every row. Also return the pixels, and the model if the searched features are its own."""
    dataset, record, logits = examined.dataset, examined.run.record, examined.logits
    is_frozen = isinstance(record, TrainRecord | CompareRecord) and record.frozen
    model = model_of(examined.run) if logits is None or is_frozen else None
    assert not isinstance(model, Encoder)
    pixels = measured = None
    if dataset.features is None:
        encoder = model.encoder if model else _encoder_without_labels(examined, settings)
        pixels = decode(dataset.images, encoder.image_size)
        features = extract_features(encoder, CachedImages(pixels), hardware)
        measured = MeasuredImages.of(image_properties(dataset.images), pixels)
    else:
        features = as_tensor(dataset.features)
    inputs: Any = dataset.features if pixels is None else pixels.digests
    if record.data.image_fingerprint not in (None, inputs_fingerprint(inputs)):
        warn("Some inputs have changed since the run was made, so its model may never have been evaluated on these.")
    train = (dataset.rows["split"] == "train").to_numpy()
    if model and logits is None:
        with torch.no_grad():
            logits = model.head(features).numpy()
    assert logits is not None
    units = unit_ids(dataset.rows["unit"])
    reference = features[np.flatnonzero(train if model else examined.searched)]
    rows = Outcomes(
        Standardiser(reference, share_unit=pixels is not None)(features)[:, :-1].numpy(),
        pd.Index(examined.classes).get_indexer(pd.Index(dataset.rows["label"])),
        logits,
        np.arange(len(dataset)) if units is None else units,
        measured.values if measured else None,
    )
    training = train if is_frozen and dataset.folds is None and _is_label_free(record.settings) else None
    return SearchData(dataset, examined.classes, rows, examined.searched, training, measured), model, pixels


def _encoder_without_labels(examined: ExaminedRun, settings: DiscoverSettings) -> Encoder:
    """Return an encoder that was not trained on the searched rows. Training would set mislabelled rows apart."""
    record, name, size = examined.run.record, settings.model, None
    if isinstance(record, TrainRecord | CompareRecord):
        saved = model_of(examined.run)
        assert isinstance(saved, Classifier)
        name, size = record.settings["model"] or saved.encoder.architecture.name, saved.image_size
    images = examined.dataset.images
    encoder = named_model(name, size, settings.seed, lambda: typical_size(images)).encoder
    encoder.check_size()
    return encoder


def _is_label_free(settings: dict[str, Any]) -> bool:
    """Return whether a frozen encoder never saw the labels. One from `--weights` or from a run may have."""
    return not settings["weights"] and not is_run(Path(settings["model"]).expanduser())


def _out_of_fold(run: Run, record: TrainRecord | CompareRecord, dataset: Data, split: str) -> NDArray[np.float32]:
    """Return the logits that each row of a split got from the model that was trained without its fold."""
    table, rows = read_table(run.file(layout.PREDICTIONS)), dataset.rows
    rows = rows if split == "train" else rows[rows["split"] != "train"]
    if table.cells["path"].tolist() != rows["path"].tolist():
        raise UnskewError(f"{table.name} no longer has the rows of {layout.SPLITS}. Restore it, or train again.")
    columns = [table.numbers(PROBABILITY + name, "Restore the file, or train again.") for name in dataset.classes]
    predicted = pd.Index(dataset.classes).get_indexer(pd.Index(table.cells["prediction"]))
    logits = np.log(np.column_stack(columns).clip(min=1e-300))
    if calibration := record.model.calibration:
        logits -= calibration.offsets
    # Each fold had a threshold of its own, so the recorded prediction is made the largest logit where it is not.
    logits[np.arange(len(logits)), predicted] = logits.max(axis=1) + 1e-3
    return logits[rows["split"] == split].astype(np.float32)


def _spread(logits: NDArray[np.float32], searched: Mask) -> NDArray[np.float32]:
    """Return logits for every row, which are zero for the rows that are not searched."""
    spread = np.zeros((len(searched), logits.shape[1]), dtype=np.float32)
    spread[searched] = logits
    return spread


def _without_unreadable(examined: ExaminedRun) -> ExaminedRun:
    dataset = skip_unreadable(examined.dataset)
    kept = ~examined.dataset.rows["path"].isin([image.path for image in dataset.skipped]).to_numpy()
    logits = None if examined.logits is None else examined.logits[kept]
    return replace(examined, dataset=dataset, searched=examined.searched[kept], logits=logits)
