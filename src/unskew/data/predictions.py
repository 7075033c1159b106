"""A model's predictions, with the labels, attributes and units of their rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
