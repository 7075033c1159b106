"""`unskew inspect`."""

import os
from dataclasses import asdict
from typing import Any

from unskew.commands.settings import InspectSettings
from unskew.data import findings
from unskew.data.cache import check_images, describe_problems
from unskew.data.grouping import Grouping
from unskew.data.sources import ImageArray
from unskew.datasets.opening import min_group_of, open_data
from unskew.feedback import collect_warnings, warn
from unskew.results import AttributeStrength, Inspection, SuggestedAttribute


def inspect(data: str | os.PathLike[str], **options: Any) -> Inspection:
    """Check data before training on it. The options are the command's flags, with `_` for `-`."""
    settings = InspectSettings.parse({"data": os.fspath(data), **options})
    with collect_warnings() as warnings:
        dataset = open_data(settings)
        grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, settings.validation)
        grouping.warn_of_thin_groups()
        unreadable, identical = [], []
        if not isinstance(dataset.images, ImageArray):  # a synthetic benchmark has no files to check
            check = check_images(dataset.images)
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
