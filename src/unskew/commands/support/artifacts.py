"""The files that `train` and `compare` leave in a run folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from unskew.commands.support.examples import EXAMPLE_COUNT, keep_example
from unskew.commands.support.scoring import Scored
from unskew.data.cache import Pixels
from unskew.data.dataset import Dataset
from unskew.data.grouping import Grouping
from unskew.data.predictions import PROBABILITY
from unskew.data.saving import attribute_columns, splits_frame
from unskew.data.tables import write_table
from unskew.methods.entries import Entry
from unskew.metrics.results import GroupSize
from unskew.runs import layout
from unskew.runs.record import Example


def prediction_columns(logits: Tensor, classes: list[str]) -> pd.DataFrame:
    """`prediction`, and a probability for each class."""
    probabilities = logits.double().softmax(dim=1).numpy()  # float32 would tie confident rows
    frame = pd.DataFrame(probabilities, columns=[PROBABILITY + name for name in classes])
    frame.insert(0, "prediction", np.array(classes, dtype=object)[logits.argmax(dim=1).numpy()])
    return frame


def write_rows(folder: Path, dataset: Dataset, seen: np.ndarray) -> None:
    """`seen` holds the digests of all images that the run's weights were trained on."""
    write_table(splits_frame(dataset), folder / layout.SPLITS)
    np.save(folder / layout.SEEN_IMAGES, np.unique(seen))


def write_predictions(folder: Path, dataset: Dataset, scored: Scored) -> None:
    rows = np.concatenate([dataset.where("validation"), dataset.where("test")])
    order = rows.argsort()
    judged = dataset.take(rows[order])
    predicted = prediction_columns(torch.cat([scored.validation_logits, scored.test_logits])[order], dataset.classes)
    parts = [judged.rows[["path", "split", "unit", "label"]], predicted.pop("prediction"), attribute_columns(judged)]
    write_table(pd.concat([*parts, predicted], axis=1), folder / layout.PREDICTIONS)


def write_history(folder: Path, entries: list[Entry]) -> None:
    sweeps = {entry.method: entry.sweep for entry in entries if entry.sweep}
    frames = [sweep.history() for sweep in sweeps.values()] or [
        pd.DataFrame(columns=["method", "trial", "epoch", "loss"])
    ]
    write_table(pd.concat(frames).dropna(axis=1, how="all") if sweeps else frames[0], folder / layout.HISTORY)
    predictions = {
        f"{method}/{number}": epochs
        for method, sweep in sweeps.items()
        for number, epochs in sweep.validation_predictions().items()
    }
    np.savez_compressed(folder / layout.VALIDATION_PREDICTIONS, allow_pickle=False, **predictions)


def keep_errors(folder: Path, grouping: Grouping, pixels: Pixels, scored: Scored) -> list[Example]:
    """A method's most confident mistakes in its worst test group."""
    test = grouping.rows("test")
    groups = grouping.of("test")
    confidence, predictions = (values.numpy() for values in scored.test_logits.softmax(dim=1).max(dim=1))
    worst: GroupSize = scored.result.test.worst_group
    group = next(group for group in range(groups.count) if groups.key(group) == (worst.label, worst.attributes))
    wrong = np.flatnonzero((groups.ids == group) & (predictions != groups.labels))
    return [
        keep_example(
            folder, grouping.dataset, pixels, test[place], confidence[place], groups.classes[predictions[place]]
        )
        for place in wrong[np.argsort(-confidence[wrong], kind="stable")][:EXAMPLE_COUNT]
    ]
