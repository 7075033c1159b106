"""The predictions of a model that `audit` runs itself."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.special import softmax

from unskew.data.attributes import check_groups, with_automatic_groups
from unskew.data.checks import without_leaks
from unskew.data.dataset import Data
from unskew.data.labels import evident_positive
from unskew.data.predictions import Predictions
from unskew.data.settings import MultiLabelSettings
from unskew.datasets.opening import min_group_of, open_rows
from unskew.diagnosis.audit import Evaluated
from unskew.diagnosis.examples import Pictures, outcomes_of
from unskew.diagnosis.predicting import logits_by_label, logits_of
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.io.saving import splits_frame
from unskew.models.encoder import Classifier
from unskew.runs import layout
from unskew.runs.audited_table import Audited
from unskew.runs.initial_model import AS_IS, classifiers_for, is_run_name, model_with_weights
from unskew.runs.reading import is_users_own, open_run
from unskew.runs.record import OWN_MODULE
from unskew.runs.run_data import as_given_to
from unskew.runs.tables import prediction_columns
from unskew.settings import AuditSettings, InspectSettings

_DATA_SETTINGS = {*MultiLabelSettings.model_fields, "image", "root"}


def audited_model(given: Any, settings: AuditSettings, model: object) -> Audited:
    """Run a model on the test rows and any validation rows or, if the data has no splits, on every row."""
    if settings.score or settings.prediction or settings.threshold:
        raise UnskewError("--model makes the predictions itself. Leave --score, --prediction and --threshold out.")
    hardware = Hardware.start(HardwareSettings.parse({"device": settings.device, "precision": "32"}))
    options = InspectSettings.parse(settings.model_dump(include=_DATA_SETTINGS, exclude_unset=True) | {"data": given})
    data, name, classifier = _data_and_classifier(open_rows(options), settings, model)
    splits = data.rows["split"]
    split = "test" if (splits == "test").any() else None
    if split is None and (splits == "train").any():
        raise UnskewError(
            f"{data.name} has training rows and no test rows. Mark rows that the model never saw as test, or give "
            "only such rows."
        )
    data = without_leaks(data, has_folds=False) if split else data
    splits = data.rows["split"]
    is_audited = (splits == split).to_numpy() | (split is None)
    data = with_automatic_groups(data, min_group_of(options), deciding=is_audited)
    check_groups(data.rows["label"][is_audited], data.attributes[is_audited])

    rows = np.flatnonzero(is_audited | (splits == "validation"))
    logits = torch.zeros(len(data), len(classifier.classes), dtype=torch.float64)
    logits[rows] = logits_of(classifier, data.take(rows), hardware).double()
    risks = classifier.calibrated(logits)
    labels, confusions, pictures = {}, {}, Pictures()
    label_risks = logits_by_label(data, classifier.classes, risks.numpy())
    for finding, (label_data, classes, decisions) in logits_by_label(data, classifier.classes, logits.numpy()).items():
        outputs = decisions, label_risks[finding].logits
        has_validation = split is not None and len(label_data.where("validation")) > 0
        validation = Predictions.of(label_data, "validation", classes, *outputs) if has_validation else None
        labels[finding] = [Evaluated(Predictions.of(label_data, split, classes, *outputs), validation)]
        if data.has_images and not settings.no_images:
            shown = np.flatnonzero(is_audited & (label_data.rows["split"] != "masked"))
            outcomes = outcomes_of(shown, classes, outputs[0][shown], softmax(outputs[1][shown], axis=1))
            confusions[finding] = pictures.confusions(label_data, outcomes)

    files = {}
    if settings.out:
        predicted = prediction_columns(logits[rows], risks[rows], classifier.classes, multi_label=data.is_multi_label)
        table = splits_frame(data.take(rows)).drop(columns=predicted.columns, errors="ignore").join(predicted)
        files = {layout.PREDICTIONS: table, layout.AUDITED_TABLE: table}
    filled_in = {"model": settings.model or OWN_MODULE, "device": str(hardware.device)}
    is_held = isinstance(given, Data)
    return Audited(
        labels, files, pictures, confusions, {name: classifier} if is_held else {}, data if is_held else None, filled_in
    )


def _data_and_classifier(data: Data, settings: AuditSettings, model: object) -> tuple[Data, str, Classifier]:
    """Return the data as the model reads it, and the model to audit with its name: of a run, the saved one."""
    if isinstance(model, str) and not is_run_name(model) and not settings.weights:
        raise UnskewError(f"--model {model} is not a run. For your own classifier, add its --weights.")
    data = as_given_to(None if settings.weights or is_users_own(model) else open_run(model), data)
    data = replace(data, class_order=data.class_order or sorted(set(data.rows["label"].unique())))
    if settings.weights:
        is_test = (data.rows["split"] == "test").to_numpy()
        rows = np.flatnonzero(~is_test | is_test.all())  # these may decide the order of the outputs
        positive = data.positive or evident_positive(data.classes)
        original = model_with_weights(str(model), settings, data, rows, settings.image_size, positive).original
        assert original is not None
        return data, AS_IS, original
    return data, *[*classifiers_for(model, data, settings.image_size).items()][-1]
