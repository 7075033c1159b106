"""`--skip-unreadable`: leaving out the images that cannot be read."""

from collections import Counter
from dataclasses import replace

import numpy as np

from unskew import feedback
from unskew.data.cache import check_images_once, describe_problems
from unskew.data.copies import image_copies_once
from unskew.data.dataset import Data
from unskew.errors import UnskewError, listing
from unskew.metrics.groups import group_name
from unskew.results import SkippedImage


def skip_unreadable(dataset: Data) -> Data:
    """Return the data set without its unreadable images, which are then listed in its `skipped` field."""
    if dataset.image_files is None:
        return dataset
    check = check_images_once(dataset.images)
    dataset = replace(dataset, copies=image_copies_once(check))
    if not check.problems:
        return dataset
    if len(check.problems) == len(dataset):
        raise UnskewError(describe_problems(check.problems, len(dataset)))
    dropped = dataset.take(np.flatnonzero(check.digests == b""))
    groups = [group_name(label, dict(dropped.attributes.iloc[row])) for row, label in enumerate(dropped.rows["label"])]
    skipped = [
        SkippedImage(path=path, group=group or None, problem=problem)
        for path, group, problem in zip(dropped.rows["path"], groups, check.problems, strict=True)
    ]
    warn_of_skipped(skipped, len(dataset))
    return replace(dataset.take(np.flatnonzero(check.digests != b"")), skipped=tuple(skipped))


def warn_of_skipped(skipped: list[SkippedImage], total: int) -> None:
    """Warn with the count per group. The paths go in a note, because a report may show warnings but no paths."""
    counts = Counter(image.group for image in skipped if image.group)
    by_group = listing((f"{count:,} in {group}" for group, count in counts.most_common()), most=20, separator="; ")
    feedback.warn(f"Skipped {len(skipped):,} of {total:,} images, which cannot be read{': ' * bool(counts)}{by_group}.")
    feedback.note("  " + listing((image.problem for image in skipped), most=20, separator="\n  "))
