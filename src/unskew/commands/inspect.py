"""`unskew inspect`: check the data before training."""

from typing import Unpack

import numpy as np

from unskew.commands.options import DataArgument, Features, InspectOptions, Names
from unskew.data import associations
from unskew.data.checks import leaked_copies, warn_of_conflicting_labels
from unskew.data.grouping import Grouping, groupings_by_finding
from unskew.datasets.catalog import BENCHMARKS
from unskew.datasets.opening import min_group_of, open_data
from unskew.feedback import collect_warnings, warn
from unskew.images.cache import check_images_once, describe_problems
from unskew.results import Inspection
from unskew.settings import InspectSettings


def inspect(
    data: DataArgument,
    *,
    attributes: Names | None = None,
    unit: str | None = None,
    features: Features | None = None,
    **options: Unpack[InspectOptions],
) -> Inspection:
    """Check a data set before training on it.

    Args:
        data: A table with one row per image (a path or a DataFrame), a folder of classes, a benchmark or a `Data`.
        attributes: The columns that may be shortcuts, such as the hospital.
        unit: The column that names the patient or other source of each row.
        features: An N×D array or `.npy` file to use instead of images, with one row per table row.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The size of each group in each split, the columns that predict the label, and unreadable or leaked images.

    Example:
        >>> list(unskew.inspect("scans.csv", attributes="hospital", unit="patient").splits)
        ['train', 'validation', 'test']
    """
    main: dict[str, object] = {"attributes": attributes, "unit": unit, "features": features}
    settings = InspectSettings.parse({"data": data, **main, **options})
    with collect_warnings() as warnings:
        dataset = open_data(settings, keep_leaks=True).with_copies()
        grouping = Grouping(dataset, min_group_of(settings), settings.data_seed, settings.validation)
        grouping.warn_of_thin_groups("auto")
        unreadable, identical = [], []
        if dataset.image_files is not None:
            check = check_images_once(dataset.image_files)
            if unreadable := check.problems:
                warn(describe_problems(unreadable, len(dataset)))
            ids = dataset.copy_ids()
            digests = np.where(np.bincount(ids)[ids] > 1, check.digests, b"")  # blank images are not copies
            identical = associations.identical_images(dataset, digests)
        if settings.data not in BENCHMARKS:
            leaked_copies(dataset)
        warn_of_conflicting_labels(dataset)
        strengths, suggestions = [], []
        for name, of_finding in groupings_by_finding(grouping).items():
            strengths += associations.attribute_strengths(of_finding.dataset, name or None)
            suggestions += associations.suggested_attributes(of_finding.dataset, name or None)
        if suggestions:
            flags = " ".join(list(dict.fromkeys(suggestion.flag for suggestion in suggestions))[:3])
            warn(
                "Other columns are correlated with the label, and may be shortcuts. unskew scan tests which of them "
                f"show in the images. Consider: {flags}"
            )
        return Inspection(
            classes=dataset.classes,
            positive=None if dataset.is_multi_label else grouping.positive,
            splits=grouping.sizes(),
            attributes=strengths,
            suggestions=suggestions,
            unreadable=[*(image.problem for image in dataset.skipped), *unreadable],
            identical_images=identical,
            warnings=warnings,
        )
