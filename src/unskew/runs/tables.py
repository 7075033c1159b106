"""The tables that a run holds: its rows, its predictions, and the history of its trials."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from unskew.comparison.outcome import DECISION, RISK, MethodComparison, Outputs
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.io.rows import PROBABILITY
from unskew.io.saving import attribute_columns, row_columns, splits_frame
from unskew.metrics.groups import Indices
from unskew.runs import layout

SplitOutputs = dict[str, tuple[Indices, Outputs]]  # the rows of each evaluated split, and their outputs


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


def row_files(dataset: Data, seen: list[np.ndarray]) -> dict[str, Any]:
    """Return splits.csv, and the digests of all images that the run's weights were trained on."""
    digests = np.unique(np.concatenate([np.empty(0, dtype="S16"), *seen]))
    return {layout.SPLITS: splits_frame(dataset), layout.SEEN_IMAGES: digests}


def predictions_table(dataset: Data, predictions: SplitOutputs) -> pd.DataFrame:
    """Return the recommended model's predictions, in the order of the data's rows."""
    rows, outputs = zip(*predictions.values(), strict=True)
    order = np.concatenate(rows).argsort()
    evaluated = dataset.take(np.concatenate(rows)[order])
    columns = row_columns(evaluated).assign(split=np.repeat(list(predictions), list(map(len, rows)))[order])
    logits, risks = (torch.cat([part[key] for part in outputs])[order] for key in (DECISION, RISK))
    predicted = prediction_columns(logits, risks, dataset.classes, multi_label=dataset.is_multi_label)
    parts = [columns, predicted.pop("prediction"), attribute_columns(evaluated), predicted]
    return pd.concat(parts, axis=1)


def history_table(comparison: MethodComparison, *, by_finding: bool) -> pd.DataFrame:
    """Return every trial's scores by epoch. Findings that share a network share its sweep."""
    labels = comparison.labels if by_finding else {ONLY_LABEL: next(iter(comparison.labels.values()))}
    sweeps = [
        (finding, method, fitted.sweep)
        for finding, label in labels.items()
        for method, fitted in label.fitted.items()
        if fitted.sweep
    ]
    frames = [sweep.table().assign(finding=finding or None) for finding, _, sweep in sweeps]
    empty = pd.DataFrame(columns=["method", "trial", "epoch", "loss"])
    return pd.concat(frames, ignore_index=True).dropna(axis=1, how="all") if frames else empty
