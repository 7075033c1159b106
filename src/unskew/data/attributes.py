"""Keeping the groups of attributes large enough: numbers are cut into bands, and rare values are pooled."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew import feedback
from unskew.data.cells import TEXT, map_distinct, map_flag, normalize, to_numbers
from unskew.data.dataset import MISSING, Data
from unskew.data.labels import other_spellings
from unskew.data.units import PLACES, is_id_name
from unskew.errors import UnskewError, listing, quoted
from unskew.metrics.groups import Mask

MAX_GROUPS = 20_000
AS_WRITTEN = ":.+"  # after a column's name, this pattern takes each value as a code
_MAX_CODE_LENGTH = 3
OTHER = "(other)"
MAX_UNPOOLED_VALUES = 5
MAX_CODES = 20  # whole numbers with no more distinct values than this may be codes for categories
MAX_LEVELS = 10  # the same for any numbers
_CATEGORY_NAME = re.compile(rf"(?:.*[\W_])?(?:{PLACES})(?:[\W_]*(?:no|nr|num|number))?", re.I)
_PATTERN_NAME = re.compile(r":.*[\\\[*+?|]")  # as in site:.+, whose matches are always categories
Numbers = Mapping[str, NDArray[np.float64]]


def with_one_spelling(values: pd.Series, name: str) -> pd.Series:
    """Give the values that differ only in letter case or spacing their most common spelling.

    They stay apart under a name such as `site:.+`, and if they are short codes that nothing else tells apart, as the
    genotypes AA, Aa and aa are.
    """
    distinct = sorted(set(values.unique()) - {"", MISSING})
    folded = set(map(normalize, distinct))
    are_codes = len(folded) == 1 and max(map(len, folded)) <= _MAX_CODE_LENGTH
    if len(folded) == len(distinct) or are_codes or name.endswith(AS_WRITTEN):
        return values
    variants = other_spellings(values.sort_values())  # sorted, so that the order of the rows decides no tie
    merged = listing((f'"{rare}" as "{usual}"' for rare, usual in variants.items()), most=4)
    feedback.note(f"In {name}, taking {merged}. {attribute_flag(name + AS_WRITTEN)} keeps them apart.")
    return map_distinct(values, lambda value: variants.get(value, value))


def is_mostly_blank(values: pd.Series) -> bool:
    return bool(values.isin(["", MISSING]).mean() > 0.5)


def band_names(edges: Sequence[float]) -> list[str]:
    """Return the names of the bands: `<40`, `40 to <65` and `65+` for the edges 40 and 65."""
    texts = [f"{edge:.12g}" for edge in edges]
    return [f"<{texts[0]}", *(f"{low} to <{high}" for low, high in pairwise(texts)), f"{texts[-1]}+"]


def cut(numbers: NDArray[np.float64], edges: Sequence[float]) -> pd.Series:
    """Return each number's band, or `MISSING` for NaN."""
    names = pd.array([*band_names(edges), MISSING], dtype=TEXT)
    return pd.Series(names.take(np.where(np.isnan(numbers), len(names) - 1, np.digitize(numbers, edges))))


def suggest_edges(numbers: NDArray[np.float64]) -> list[float]:
    """Return edges that cut the numbers into thirds, as far as ties allow."""
    known = numbers[~np.isnan(numbers)]
    thirds = np.quantile(known, [1 / 3, 2 / 3], method="nearest")
    edges = sorted({float(f"{edge:.3g}") if abs(edge) < 100 else float(round(edge)) for edge in thirds})
    return [edge for edge in edges if edge > known.min()] or np.unique(known)[1:2].tolist()


def attribute_flag(name: str, edges: Sequence[float] = ()) -> str:
    """Return an --attribute flag that can be pasted into a shell."""
    bands = ":" + ",".join(f"{edge:.12g}" for edge in edges) if edges else ""
    return f"--attribute {shlex.quote(name + bands)}"


def check_groups(labels: pd.Series, attributes: pd.DataFrame) -> None:
    """Raise an error if an attribute differs in nearly every row, or if there are too many groups."""
    sizes = {str(name): values.nunique() for name, values in attributes.items()}
    for name, size in sizes.items():
        if size > max(10, len(attributes) / 2):
            raise UnskewError(
                f"--attribute {name} has {size:,} different values in {len(attributes):,} rows, so its groups would "
                f"be too small to evaluate. If it is a number, cut it into bands: {_band_hint(attributes[name])}. "
                f"If it names a patient or another source of images, use --unit {shlex.quote(name)}."
            )
    classes = labels.nunique()
    combinations = len(attributes.drop_duplicates()) if sizes else 1
    if classes * combinations > MAX_GROUPS:
        parts = [f"{name} has {size:,} values" for name, size in sizes.items()]
        raise UnskewError(
            f"There would be {classes * combinations:,} groups, and the limit is {MAX_GROUPS:,}: "
            f"{listing([f'the label has {classes:,} classes', *parts])}. "
            "Name fewer attributes, cut numbers into bands (--attribute age:40,65), or merge values with --map."
        )


def _band_hint(values: pd.Series) -> str:
    numbers = to_numbers(values)
    edges = suggest_edges(numbers) if np.isnan(numbers).mean() < 0.5 else []
    return attribute_flag(str(values.name), edges) if edges else attribute_flag("age", [40, 65])


def with_automatic_groups(dataset: Data, min_group: int, deciding: Mask | None = None) -> Data:
    """Band and pool the attributes as the `deciding` rows suggest. By default, those are all but the test rows."""
    if deciding is None:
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
        if is_mostly_blank(values[deciding]):  # the blanks are unknown, so each answer stands for several rows
            counts = counts * deciding.sum() / max(1, counts.sum())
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
