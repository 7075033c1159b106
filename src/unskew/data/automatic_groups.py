"""Keeping groups large enough to evaluate: continuous attributes get bands, and rare values are pooled."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.attributes import AS_WRITTEN, attribute_flag, band_names, cut, suggest_edges
from unskew.data.cells import to_numbers
from unskew.data.dataset import Data
from unskew.data.shaping import map_flag
from unskew.data.units import is_id_name
from unskew.errors import listing, quoted
from unskew.metrics.groups import MISSING

OTHER = "(other)"
MAX_UNPOOLED_VALUES = 5
MAX_CODES = 20  # whole numbers with no more distinct values than this may be codes for categories
MAX_LEVELS = 10  # the same for any numbers
_SOURCES = "site|hospital|cent(?:er|re)|clinic|institution|scanner|device|machine|camera|batch|ward|code|zip|location"
_CATEGORY_NAME = re.compile(rf"(?:.*[\W_])?(?:{_SOURCES})(?:[\W_]*(?:no|nr|num|number))?", re.I)
_PATTERN_NAME = re.compile(r":.*[\\\[*+?|]")  # as in site:.+, whose matches are always categories

Numbers = Mapping[str, NDArray[np.float64]]
Mask = NDArray[np.bool_]


def with_automatic_groups(dataset: Data, min_group: int) -> Data:
    """Band and pool the attributes of a dataset that has its splits. Test rows decide nothing about the other rows."""
    deciding = (dataset.rows["split"] != "test").to_numpy()
    attributes, numbers = band_numbers(dataset.attributes, deciding)
    pooled = pool_rare_values(attributes, deciding, min_group)
    return replace(dataset, attributes=pooled, numbers={**dataset.numbers, **numbers})


def with_provisional_bands(dataset: Data) -> Data:
    """Band the continuous attributes of a dataset that may lack splits, so that the splits can be stratified."""
    deciding = (dataset.rows["split"] != "test").to_numpy()
    return replace(dataset, attributes=band_numbers(dataset.attributes, deciding, quiet=True)[0])


def band_numbers(attributes: pd.DataFrame, deciding: Mask, *, quiet: bool = False) -> tuple[pd.DataFrame, Numbers]:
    """Cut each continuous attribute into thirds of the `deciding` rows. Return the attributes, and the raw numbers."""
    banded, numbers = attributes.copy(), {}
    for name in map(str, attributes.columns):
        codes, distinct = pd.factorize(attributes[name])
        if len(distinct) <= MAX_LEVELS:
            continue
        values, filled = to_numbers(pd.Series(distinct))[codes], (attributes[name] != MISSING).to_numpy()
        rows = filled & deciding if (filled & deciding).any() else filled
        is_text = np.isnan(values) & filled
        if not _is_continuous(name, values[rows & ~is_text]):
            continue
        if is_text.any() and not quiet:
            text = attributes[name][is_text].iloc[0]
            effect = "each of its values counts as a category" if (is_text & rows).any() else "that counts as blank"
            feedback.warn(
                f'{name} holds numbers and also text such as "{text}", so {effect}. '
                f"If the text stands for a missing number, add {map_flag(name, f'{text}=blank')}."
            )
        if (is_text & rows).any():
            continue
        edges = suggest_edges(values[rows])
        banded[name], numbers[name] = cut(values, edges).set_axis(attributes.index), values
        if not quiet:
            feedback.note(
                f"{name} is continuous. The reliance table uses its numbers, and groups use the bands "
                f"{listing(band_names(edges))}. Set the edges as in {attribute_flag(name, edges)}, or use "
                f"{attribute_flag(name + AS_WRITTEN)} if the numbers are codes."
            )
    return banded, numbers


def pool_rare_values(attributes: pd.DataFrame, deciding: Mask, min_group: int) -> pd.DataFrame:
    """Rename values with fewer than `min_group` rows to `OTHER`, in attributes that have many values.

    Only `deciding` rows are counted. A value that they lack, such as an external hospital, is counted in the rest.
    """
    pooled = attributes.copy()
    for name, values in attributes.items():
        filled = (values != MISSING).to_numpy()
        counts, everywhere = values[filled & deciding].value_counts(), values[filled].value_counts()
        rare = _rare_values(counts, min_group)
        elsewhere = everywhere.drop(counts.index)
        rare_elsewhere = elsewhere.index[elsewhere < min_group].tolist()
        if rare or len(set(rare_elsewhere) & set(_rare_values(everywhere, min_group))) > 1:
            rare = sorted(rare + rare_elsewhere)
            pooled[name] = values.mask(values.isin(rare), OTHER)
            feedback.note(
                f"{len(rare):,} values of {name} have fewer than {min_group} rows each (--min-group), so they are "
                f"pooled as {OTHER}: {quoted(rare)}."
            )
    return pooled


def _rare_values(counts: pd.Series, min_group: int) -> list[str]:
    """Return the values worth pooling. One alone would only be renamed, and all of them would leave no attribute."""
    rare = counts.index[counts < min_group].tolist()
    return rare if len(counts) > MAX_UNPOOLED_VALUES and 1 < len(rare) < len(counts) else []


def _is_continuous(name: str, numbers: NDArray[np.float64]) -> bool:
    distinct = np.unique(numbers)
    if len(distinct) <= MAX_LEVELS or _PATTERN_NAME.search(name):
        return False
    if (distinct % 1).any():
        return not is_id_name(name)
    is_code = is_id_name(name) or _CATEGORY_NAME.fullmatch(name)
    return not is_code and len(distinct) > min(MAX_CODES, len(numbers) / 2)
