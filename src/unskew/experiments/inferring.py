"""Filling in the attributes that most training rows lack, before any method is trained."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch

from unskew.data.attributes import is_mostly_blank
from unskew.data.cells import map_flag
from unskew.data.dataset import Data
from unskew.diagnosis.inference import AttributeInputs, infer
from unskew.engine.features import extract_features
from unskew.engine.sources import CachedImages, Source
from unskew.engine.trainer import Trainer
from unskew.feedback import note, warn
from unskew.images.cache import SampledPixels
from unskew.io.attributes import ANSWERED_BY, safe_name
from unskew.metrics.groups import MISSING
from unskew.models.encoder import Encoder
from unskew.models.initial import seeded
from unskew.reports.annotate import inference_sentence
from unskew.results import InferredAttribute

Call = Callable[[str, Callable[[Trainer], Any]], Any]  # runs a function where the hardware is


def partly_annotated(data: Data) -> list[str]:
    """Return the attributes whose blanks are unknown values, to be inferred from the rows that are not test rows.

    A column with one value and blanks, such as a flag for rulers, has two values already, unless `annotate` made it.
    """
    is_train, is_usable, names = data.rows["split"] == "train", data.rows["split"] != "test", []
    for name, cells in data.attributes.items():
        values = set(cells[is_usable].unique()) - {MISSING}
        is_answered = ANSWERED_BY + safe_name(str(name)) in data.others
        if is_mostly_blank(cells[is_train]) and (len(values) > 1 or is_answered):
            names.append(str(name))
    return names


def with_inferred_attributes(data: Data, encoder: Encoder, source: Source, call: Call) -> Data:
    """Return the data with those attributes filled in. One that cannot be inferred is hidden from training."""
    if not (names := partly_annotated(data)):
        return data
    if isinstance(source, CachedImages) and isinstance(source.pixels, SampledPixels):  # a dry run needs only the sizes
        drawn = {name: _drawn(data.attributes[name]) for name in names}
        return replace(data, attributes=data.attributes.assign(**drawn))
    inputs = call("Encoding images", partial(_inputs, data, encoder, source))
    attributes, answers, inferred = data.attributes.copy(), data.attributes[[]], []
    for name in names:
        cells = data.attributes[name]
        values = sorted(set(cells[inputs.is_usable].unique()) - {MISSING})
        inference = infer(inputs, pd.Index(values).get_indexer(pd.Index(cells)), len(values))
        answered = int((cells != MISSING)[inputs.is_usable].sum())
        answers = answers.assign(**{name: cells})
        if inference is None or not inference.beats_chance:
            reason = (
                "have fewer than two values" if inference is None else "predict it no better than chance within a class"
            )
            validates = not is_mostly_blank(cells.iloc[data.where("validation")]) and len(data.where("validation"))
            outcome = "only the validation rows' values are used" if validates else "no model is corrected for it"
            warn(
                f"{name} is blank in most training rows, and its {answered:,} answers {reason}. So {outcome}. Add "
                f"answers with unskew annotate or, if a blank means something, use {map_flag(name, 'blank=none')}."
            )
            attributes[name] = cells.mask(data.rows["split"] == "train" if validates else inputs.is_usable, MISSING)
            continue
        attributes[name] = cells.where(cells != MISSING, np.take(values, inference.values))
        result = InferredAttribute(
            attribute=name,
            answered=answered,
            model_labelled=int((data.others.get(ANSWERED_BY + safe_name(name), cells[:0]) == "model").sum()),
            accuracy=inference.accuracy,
            accuracy_interval=inference.interval,
            estimated_test_rows=int((cells == MISSING)[~inputs.is_usable | (data.test_folds is not None)].sum()),
        )
        note(inference_sentence(result))
        inferred.append(result)
    numbers = {name: values for name, values in data.numbers.items() if name not in names}
    return replace(data, attributes=attributes, answers=answers, inferred=tuple(inferred), numbers=numbers)


def _inputs(data: Data, encoder: Encoder, source: Source, trainer: Trainer) -> AttributeInputs:
    is_vectors = encoder.architecture.takes_vectors
    with seeded(0):  # a data set may augment its items
        features = (
            torch.as_tensor(source) if is_vectors else extract_features(encoder, source, trainer.hardware, early=True)
        )
    return AttributeInputs.of(data, features, encoder.width)


def _drawn(cells: pd.Series) -> pd.Series:
    answers = cells[cells != MISSING].to_numpy()
    return (
        cells.where(cells != MISSING, np.random.default_rng(0).choice(answers, len(cells))) if len(answers) else cells
    )
