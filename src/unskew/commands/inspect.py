"""`unskew inspect`: check the data before training."""

import os
from dataclasses import asdict
from typing import Any

import pandas as pd

from unskew.commands.settings import InspectSettings
from unskew.data import findings
from unskew.data.cache import check_images_once, describe_problems
from unskew.data.grouping import Grouping
from unskew.datasets.opening import min_group_of, open_data
from unskew.feedback import collect_warnings, warn
from unskew.results import AttributeStrength, Inspection, SuggestedAttribute


def inspect(
    data: str | os.PathLike[str] | pd.DataFrame, *, features: object | None = None, **options: Any
) -> Inspection:
    """Check data before training on it.

    Args:
        data: A table's path, a DataFrame, a folder of images or a benchmark's name.
        features: A .npy file, array, DataFrame or tensor with one row per table row, to use in place of images.
        options: The command's other flags, with `_` for `-`.

    Returns:
        The size of each group in each split, the columns that predict the label, and unreadable or leaked images.

    Example:
        >>> import numpy, pandas, unskew
        >>> table = pandas.DataFrame({"label": ["cat", "dog"] * 50})
        >>> unskew.inspect(table, features=numpy.ones((100, 8))).splits["train"].n
        60
    """
    settings = InspectSettings.parse({"data": data, "features": features, **options})
    with collect_warnings() as warnings:
        dataset = open_data(settings)
        grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, settings.validation)
        grouping.warn_of_thin_groups()
        unreadable, identical = [], []
        if dataset.image_files is not None:
            check = check_images_once(dataset.image_files)
            unreadable, identical = check.problems, findings.identical_images(dataset, check.digests)
        if unreadable:
            warn(describe_problems(unreadable, len(dataset)))
        for found in identical:
            warn(found.warning)
        suggestions = findings.suggested_attributes(dataset)
        if suggestions:
            flags = " ".join(suggestion.flag for suggestion in suggestions[:3])
            warn(f"Other columns are correlated with the label, and may be shortcuts. Consider: {flags}")
        return Inspection(
            classes=dataset.classes,
            positive=grouping.positive,
            splits=grouping.sizes(),
            attributes=[AttributeStrength(**asdict(strength)) for strength in findings.attribute_strengths(dataset)],
            suggestions=[SuggestedAttribute(flag=found.flag, **asdict(found.strength)) for found in suggestions],
            unreadable=[*(image.problem for image in dataset.skipped), *unreadable],
            identical_images=[paths for found in identical for paths in found.copies],
            warnings=warnings,
        )
