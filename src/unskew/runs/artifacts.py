"""The tables and example images that a run folder holds."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from unskew.comparison.outcome import DECISION, RISK, MethodComparison, Outputs
from unskew.comparison.scoring import ScoredLabel
from unskew.data.dataset import Data
from unskew.images.cache import Pixels
from unskew.io.rows import PROBABILITY
from unskew.io.saving import attribute_columns, row_columns, splits_frame
from unskew.io.tables import write_table
from unskew.metrics.groups import Indices
from unskew.results import MethodResult
from unskew.runs import layout
from unskew.runs.record import Example

EXAMPLE_COUNT = 12
MAX_EXAMPLE_SIZE = 160

Predictions = dict[str, tuple[Indices, Outputs]]  # the rows of each evaluated split, and their outputs


def save_example(
    folder: Path, dataset: Data, pixels: Pixels, row: int, value: float, prediction: str | None = None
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


def prediction_columns(logits: Tensor, risks: Tensor, classes: list[str], *, multi_label: bool) -> pd.DataFrame:
    """Return the column `prediction`, and each class's probability from the logits `risks`. Findings read `A|B`."""
    risks, names = risks.double(), np.array(classes, dtype=object)  # float32 would tie confident rows
    probabilities = risks.sigmoid() if multi_label else risks.softmax(dim=1)
    frame = pd.DataFrame(probabilities.numpy(), columns=[PROBABILITY + name for name in classes])
    if multi_label:
        frame.insert(0, "prediction", ["|".join(names[row]) for row in (logits > 0).numpy()])
    else:
        frame.insert(0, "prediction", names[logits.argmax(dim=1).numpy()])
    return frame


def write_rows(folder: Path, dataset: Data, seen: list[np.ndarray]) -> None:
    """Write splits.csv, and the digests of all images that the run's weights were trained on."""
    write_table(splits_frame(dataset), folder / layout.SPLITS)
    np.save(folder / layout.SEEN_IMAGES, np.unique(np.concatenate([np.empty(0, dtype="S16"), *seen])))


def write_predictions(folder: Path, dataset: Data, predictions: Predictions) -> None:
    """Write the recommended model's predictions, in the order of the data's rows."""
    rows, outputs = zip(*predictions.values(), strict=True)
    order = np.concatenate(rows).argsort()
    evaluated = dataset.take(np.concatenate(rows)[order])
    columns = row_columns(evaluated).assign(split=np.repeat(list(predictions), list(map(len, rows)))[order])
    logits, risks = (torch.cat([part[key] for part in outputs])[order] for key in (DECISION, RISK))
    predicted = prediction_columns(logits, risks, dataset.classes, multi_label=dataset.is_multi_label)
    parts = [columns, predicted.pop("prediction"), attribute_columns(evaluated), predicted]
    write_table(pd.concat(parts, axis=1), folder / layout.PREDICTIONS)


def write_history(folder: Path, comparison: MethodComparison, *, by_finding: bool) -> None:
    """Write every trial's scores by epoch. Findings that share a network share its sweep."""
    labels = comparison.labels if by_finding else {"": next(iter(comparison.labels.values()))}
    sweeps = [
        (finding, method, fitted.sweep)
        for finding, label in labels.items()
        for method, fitted in label.fitted.items()
        if fitted.sweep
    ]
    frames = [sweep.table().assign(finding=finding or None) for finding, _, sweep in sweeps]
    empty = pd.DataFrame(columns=["method", "trial", "epoch", "loss"])
    write_table(pd.concat(frames).dropna(axis=1, how="all") if frames else empty, folder / layout.HISTORY)


def save_errors(folder: Path, pixels: Pixels, scored: ScoredLabel, method: str) -> list[Example]:
    """Save a method's most confident errors in its worst test group."""
    grouping, result, outputs = scored.grouping, scored.results[method], scored.test_outputs[method]
    assert isinstance(result, MethodResult)
    is_labelled = grouping.is_labelled[scored.test_rows]
    rows, predictions = scored.test_rows[is_labelled], outputs[DECISION].argmax(dim=1).numpy()[is_labelled]
    confidence = outputs[RISK].softmax(dim=1).numpy()[np.flatnonzero(is_labelled), predictions]
    groups, worst = grouping.of("test", rows), result.test.worst_group
    group = next(group for group in range(groups.count) if groups.key(group) == (worst.label, worst.attributes))
    wrong = np.flatnonzero((groups.ids == group) & (predictions != groups.labels))
    return [
        save_example(
            folder, grouping.dataset, pixels, rows[index], confidence[index], groups.classes[predictions[index]]
        )
        for index in wrong[np.argsort(-confidence[wrong], kind="stable")][:EXAMPLE_COUNT]
    ]
