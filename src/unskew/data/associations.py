"""What `inspect` looks for: identical images in different splits, and columns that predict the label."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.attributes import attribute_flag, cut, suggest_edges
from unskew.data.cells import determines, to_numbers
from unskew.data.checks import shared_between_splits
from unskew.data.dataset import Data
from unskew.data.units import is_id_name
from unskew.errors import listing
from unskew.metrics.independence import chi_squared, design_effect, independence_p_value
from unskew.results import AttributeStrength, SuggestedAttribute

_FALSE_ALARM_RATE = 0.01  # the chance of suggesting any column of a table in which none is correlated with the label
_MIN_CRAMERS_V = 0.1
_MAX_CODES = 10  # a column with up to this many different numbers holds codes, not measurements
_MAX_VALUES = 100
_MIN_ROWS_PER_VALUE = 5


def identical_images(dataset: Data, digests: NDArray[np.bytes_]) -> list[list[str]]:
    """Return the sets of files with the same pixels in two splits, and warn of them. An empty digest matches none."""
    images = pd.Series(np.unique(digests, return_inverse=True)[1])[digests != b""]
    paths, identical = dataset.rows["path"], []
    for splits, shared in shared_between_splits(images, dataset.rows["split"]).items():
        repeated = images[images.isin(shared)]
        sets = (sorted(set(same)) for _, same in paths[repeated.index].groupby(repeated))
        if copies := sorted(same for same in sets if len(same) > 1):
            subject = "An identical image is" if len(copies) == 1 else f"{len(copies):,} identical images are"
            named = listing((listing(same, most=3, separator=" = ") for same in copies), most=5, separator="; ")
            feedback.warn(f"{subject} {splits}: {named}. Keep each in one split.")
            identical += copies
    return identical


def attribute_strengths(dataset: Data, finding: str | None = None) -> list[AttributeStrength]:
    """Measure how well each attribute alone predicts the label of the training rows."""
    train = dataset.take(dataset.where("train"))
    return [
        _strength(str(name), pd.crosstab(values, train.rows["label"]).to_numpy(float), finding)
        for name, values in train.attributes.items()
    ]


def suggested_attributes(dataset: Data, finding: str | None = None) -> list[SuggestedAttribute]:
    """Return the unused columns that are significantly correlated with the training labels, strongest first.

    A column that determines the label gets a warning instead, because half of its groups would have no rows.
    """
    train = dataset.take(dataset.where("train"))
    not_test = dataset.take(np.flatnonzero(dataset.rows["split"] != "test"))
    labels, units = train.rows["label"], train.rows["unit"]
    if labels.nunique() < 2:
        return []
    unit_numbers, suggestions = train.unit_numbers(), []
    for name in train.others.columns:
        values, edges = as_attribute(train.others[name])
        if not 1 < values.nunique() <= min(_MAX_VALUES, len(values) / _MIN_ROWS_PER_VALUE):
            continue
        if name == dataset.label_column or _is_identifier(name, train.others[name], units):
            continue
        counts = pd.crosstab(values, labels).to_numpy(float)
        inflation = design_effect(pd.factorize(values)[0], pd.factorize(labels)[0], unit_numbers)
        p_value = independence_p_value(counts, inflation)
        strength = _strength(name, counts, finding)
        if p_value >= _FALSE_ALARM_RATE / train.others.shape[1] or strength.cramers_v < _MIN_CRAMERS_V:
            continue
        cells = not_test.others[name]
        if cells.nunique() <= len(cells) / 2 and determines(cells, not_test.rows["label"]):
            feedback.warn(
                f"{name} determines the label of every training and validation row. That is harmless if the label "
                "was made from it. If it is a source, such as a hospital, no method can tell it from the label: "
                "add rows in which the two disagree."
            )
        else:
            suggestions.append(SuggestedAttribute(flag=attribute_flag(name, edges), **dict(strength)))
    return sorted(suggestions, key=lambda suggestion: (-suggestion.cramers_v, suggestion.attribute))


def as_attribute(cells: pd.Series) -> tuple[pd.Series, list[float]]:
    """Return the cells, cut into bands if they are measurements, and the edges of the bands."""
    numbers = to_numbers(cells)
    if cells.nunique() <= _MAX_CODES or (np.isnan(numbers) & (cells != "")).any():
        return cells, []
    edges = suggest_edges(numbers)
    return cut(numbers, edges) if edges else cells, edges


def _is_identifier(name: str, cells: pd.Series, units: pd.Series) -> bool:
    """Return whether a column is a serial number or repeats the unit. Neither is visible in an image."""
    distinct = cells.nunique()
    if distinct == units.nunique() and determines(cells, units):
        return True
    numbers = to_numbers(cells)
    serial = distinct == len(cells) and (numbers % 1 == 0).all()
    return bool(serial) or (is_id_name(name) and distinct > _MAX_CODES)


def _strength(name: str, counts: NDArray[np.float64], finding: str | None) -> AttributeStrength:
    n, class_sizes = int(counts.sum()), counts.sum(axis=0)
    return AttributeStrength(
        attribute=name,
        finding=finding,
        n=n,
        accuracy=float(counts.max(axis=1).sum() / n),
        baseline=float(class_sizes.max() / n),
        balanced_accuracy=float((counts / class_sizes).max(axis=1).sum() / len(class_sizes)),
        cramers_v=_cramers_v(counts),
    )


def _cramers_v(counts: NDArray[np.float64]) -> float:
    """Return Cramér's V with Bergsma's correction, without which many values on few rows look correlated."""
    n, (height, width) = counts.sum(), counts.shape
    if min(height, width) < 2 or max(height, width) >= n:
        return 0.0
    phi_squared = max(0, chi_squared(counts) / n - (height - 1) * (width - 1) / (n - 1))
    smaller = min(side - (side - 1) ** 2 / (n - 1) for side in (height, width))
    return float(min(1, np.sqrt(phi_squared / (smaller - 1))))
