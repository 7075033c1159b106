"""The tables and example images that a run folder holds."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from unskew.comparison.methods import MethodComparison
from unskew.comparison.scoring import ScoredMethod
from unskew.data.cache import Pixels
from unskew.data.dataset import Dataset
from unskew.data.grouping import Grouping
from unskew.data.predictions import PROBABILITY
from unskew.data.saving import attribute_columns, row_columns, splits_frame
from unskew.data.tables import write_table
from unskew.metrics.results import GroupSize
from unskew.runs import layout
from unskew.runs.record import Example

EXAMPLE_COUNT = 12
MAX_EXAMPLE_SIZE = 160


def save_example(
    folder: Path, dataset: Dataset, pixels: Pixels, row: int, value: float, prediction: str | None = None
) -> Example:
    """Save a row's image, as the model saw it, in the run folder for the report."""
    image = Image.fromarray(pixels[[row]][0])
    image.thumbnail((MAX_EXAMPLE_SIZE, MAX_EXAMPLE_SIZE))
    (folder / layout.EXAMPLES).mkdir(exist_ok=True)
    image.save(folder / layout.EXAMPLES / f"{row}.png")
    return Example(
        file=f"{row}.png",
        path=dataset.rows["path"].iloc[row],
        label=dataset.rows["label"].iloc[row],
        attributes={str(name): values.iloc[row] for name, values in dataset.attributes.items()},
        prediction=prediction,
        value=value,
    )


def prediction_columns(logits: Tensor, classes: list[str], *, multi_label: bool = False) -> pd.DataFrame:
    """Return the column `prediction`, and one column of probabilities per class. Findings are listed as in `A|B`."""
    logits, names = logits.double(), np.array(classes, dtype=object)  # float32 would tie confident rows
    probabilities = logits.sigmoid() if multi_label else logits.softmax(dim=1)
    frame = pd.DataFrame(probabilities.numpy(), columns=[PROBABILITY + name for name in classes])
    if multi_label:
        frame.insert(0, "prediction", ["|".join(names[row]) for row in (logits > 0).numpy()])
    else:
        frame.insert(0, "prediction", names[logits.argmax(dim=1).numpy()])
    return frame


def write_rows(folder: Path, dataset: Dataset, seen: list[np.ndarray]) -> None:
    """Write splits.csv, and the digests of all images that the run's weights were trained on."""
    write_table(splits_frame(dataset), folder / layout.SPLITS)
    np.save(folder / layout.SEEN_IMAGES, np.unique(np.concatenate([np.empty(0, dtype="S16"), *seen])))


def write_predictions(folder: Path, grouping: Grouping, logits: dict[str, Tensor]) -> None:
    """Write the recommended model's predictions, given its logits by split. With folds, they are out-of-fold."""
    dataset = grouping.dataset
    rows = [dataset.where(grouping.source_of(split)) for split in logits]
    order = np.concatenate(rows).argsort()
    evaluated = dataset.take(np.concatenate(rows)[order])
    columns = row_columns(evaluated).assign(split=np.repeat(list(logits), list(map(len, rows)))[order])
    predicted = prediction_columns(
        torch.cat(list(logits.values()))[order], dataset.classes, multi_label=dataset.is_multi_label
    )
    parts = [columns, predicted.pop("prediction"), attribute_columns(evaluated), predicted]
    write_table(pd.concat(parts, axis=1), folder / layout.PREDICTIONS)


def write_history(folder: Path, comparisons: Mapping[str, MethodComparison]) -> None:
    """Write every trial's scores by epoch. The keys are findings, or "" if there is only one sweep per method."""
    sweeps = [
        (finding, method, fitted.sweep)
        for finding, comparison in comparisons.items()
        for method, fitted in comparison.fitted.items()
        if fitted.sweep
    ]
    frames = [sweep.table().assign(finding=finding or None) for finding, _, sweep in sweeps]
    empty = pd.DataFrame(columns=["method", "trial", "epoch", "loss"])
    write_table(pd.concat(frames).dropna(axis=1, how="all") if frames else empty, folder / layout.HISTORY)
    predictions = {
        f"{method}/{number}": epochs
        for _, method, sweep in sweeps
        for number, epochs in sweep.validation_predictions().items()
    }
    np.savez_compressed(folder / layout.VALIDATION_PREDICTIONS, allow_pickle=False, **predictions)


def save_errors(folder: Path, grouping: Grouping, pixels: Pixels, scored: ScoredMethod) -> list[Example]:
    """Save a method's most confident errors in its worst test group."""
    test = grouping.rows("test")
    groups = grouping.of("test")
    confidence, predictions = (values.numpy() for values in scored.test_logits.softmax(dim=1).max(dim=1))
    worst: GroupSize = scored.result.test.worst_group
    group = next(group for group in range(groups.count) if groups.key(group) == (worst.label, worst.attributes))
    wrong = np.flatnonzero((groups.ids == group) & (predictions != groups.labels))
    return [
        save_example(
            folder, grouping.dataset, pixels, test[index], confidence[index], groups.classes[predictions[index]]
        )
        for index in wrong[np.argsort(-confidence[wrong], kind="stable")][:EXAMPLE_COUNT]
    ]
