"""Running a classifier on the rows of a `Data`."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.multi_label import for_finding
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.inputs import source_of
from unskew.errors import UnskewError
from unskew.feedback import warn
from unskew.metrics.groups import Mask
from unskew.models.architecture import Calibration
from unskew.models.encoder import Classifier
from unskew.models.initial import seeded


def logits_of(model: Classifier, data: Data, hardware: Hardware) -> Tensor:
    """Return the rows × outputs logits, in float32. The features of image files are cached."""
    source = source_of(data, model.encoder.architecture)
    with seeded(0), torch.no_grad():  # a data set may augment its items
        return model.head(extract_features(model.encoder, source, hardware.in_float32()))


def finding_classifier(model: Classifier, finding: str) -> Classifier:
    """Return one output of a multi-label model as a classifier of two classes, which shares its encoder."""
    index, is_positive = model.classes.index(finding), torch.tensor([0.0, 1.0])
    with seeded(0):
        binary = Classifier(model.encoder, [f"not {finding}", finding])
    head = {"weight": is_positive[:, None] * model.head.weight[index], "bias": is_positive * model.head.bias[index]}
    binary.head.load_state_dict(head)
    if calibration := model.calibration:
        binary.calibration = Calibration(
            scales=[calibration.scales[index]] * 2, offsets=[0, calibration.offsets[index]]
        )
    return binary.eval()


class LabelLogits(NamedTuple):
    data: Data
    classes: list[str]
    logits: NDArray[Any]  # rows × classes


def logits_by_label(data: Data, outputs: list[str], logits: NDArray[Any]) -> dict[str, LabelLogits]:
    """Return each finding as a label of two classes, or else the only label. `outputs` names the columns."""
    by_finding = {}
    for finding in data.findings.columns:
        pair = logits[:, outputs.index(finding), None] * np.array([0, 1], dtype=logits.dtype)
        by_finding[finding] = LabelLogits(for_finding(data, finding), [f"not {finding}", finding], pair)
    return by_finding or {ONLY_LABEL: LabelLogits(data, outputs, logits)}


def unseen_rows(data: Data) -> tuple[Mask, str | None]:
    """Return the rows that may guide a decision about a model, and their split. Without splits, those are all rows."""
    splits = data.rows["split"]
    for split in ("validation", "", "test"):
        if (rows := (splits == split).to_numpy()).any():
            if split == "test":
                warn(
                    "The only rows that the model was not trained on are test rows, so those are examined. Test any "
                    "remedy that this suggests on other rows."
                )
            return rows, split or None
    raise UnskewError('Every row is marked "train". Give rows that the model was not trained on.')
