"""A model's predictions, with the labels, attributes and units of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, logsumexp

from unskew.data.dataset import Data
from unskew.data.labels import default_positive, evident_positive
from unskew.data.splitting import external_site
from unskew.metrics.intervals import Floats
from unskew.results import ExternalSite


@dataclass(frozen=True)
class Predictions:
    """The rows to evaluate, with one `RangeIndex`. `scores` favour `positive`, or else each row's own class."""

    classes: list[str]  # includes classes that occur only in other splits or in the probability columns
    labels: pd.Series
    predictions: pd.Series
    scores: NDArray[np.float64] | None
    positive: str | None
    attributes: pd.DataFrame
    units: pd.Series | None
    split: str | None
    train_labels: pd.Series | None
    train_attributes: pd.DataFrame | None
    external: ExternalSite | None
    probabilities: NDArray[np.float64] | None = None  # of `positive`, if the scores lie between 0 and 1
    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # of continuous attributes
    positive_is_arbitrary: bool = False
    class_scores: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # by class, if all have one

    @classmethod
    def of(cls, data: Data, split: str | None, classes: list[str], logits: Floats, risks: Floats) -> Self:
        """Return the predictions for a split, or for all rows, from a model's outputs for every row of `data`.

        The largest of the rows × `classes` logits decides, and the softmax of `risks` gives the probabilities.
        """
        splits = data.rows["split"]
        indices = np.flatnonzero(splits == split if split else splits != "masked")
        rows, train = data.take(indices), data.take(data.where("train") if split else indices[:0])
        labels, units, risks = rows.rows["label"], rows.rows["unit"], log_softmax(risks[indices], axis=1)
        positive = (data.positive or default_positive(classes)) if len(classes) == 2 else None
        is_scored = np.array(classes)[None] == (labels.to_numpy(dtype=str)[:, None] if positive is None else positive)
        scores = (risks * is_scored).sum(axis=1) - logsumexp(np.where(is_scored, -np.inf, risks), axis=1)
        return cls(
            classes=sorted(classes),
            labels=labels,
            predictions=pd.Series(np.take(classes, logits[indices].argmax(axis=1)), dtype=labels.dtype),
            scores=scores,
            positive=positive,
            attributes=rows.attributes,
            units=units if (units != "").any() else None,
            split=split,
            train_labels=train.rows["label"] if len(train) else None,
            train_attributes=train.attributes if len(train) else None,
            external=external_site(splits, data.attributes, data.others, None),
            probabilities=None if positive is None else expit(scores),
            numbers=rows.numbers,
            positive_is_arbitrary=positive is not None and not (data.positive or evident_positive(classes)),
            class_scores=dict(zip(classes, risks.T, strict=True)),
        )
