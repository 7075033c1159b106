"""Keeping the images that an earlier run trained on out of the test set of a run that starts from its model."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from unskew.data.dataset import SPLITS, Data
from unskew.data.grouping import Grouping
from unskew.errors import listing
from unskew.feedback import note, warn
from unskew.images.cache import Pixels
from unskew.images.sources import ImageSource
from unskew.io.tables import read_table
from unskew.runs import layout
from unskew.runs.initial_model import is_run_name
from unskew.runs.reading import open_run


def with_splits_of(model: str | None, dataset: Data) -> Data:
    """Replace splits that unskew made with those of the `pretrain` run that `model` names, if it has the same rows.

    They are used only if they keep every unit whole and put every class into training.
    """
    if not (dataset.made_splits and model and is_run_name(model)):
        return dataset
    run = open_run(model)
    if run.record.command != "pretrain":
        return dataset
    theirs = read_table(run.file(layout.SPLITS)).cells.drop_duplicates("path").set_index("path")["split"]
    splits = dataset.rows["path"].map(theirs)
    if set(splits) != set(SPLITS) or splits.equals(dataset.rows["split"]):
        return dataset
    taken = replace(dataset, rows=dataset.rows.assign(split=splits))
    if taken.classes != dataset.classes or (splits.groupby(dataset.clusters()).nunique() > 1).any():
        return dataset
    note(f"Taking the splits of {model} instead, so that no test image is one that it was pretrained on.")
    return taken


def seen_images(model: str, size: int) -> NDArray[np.bytes_]:
    """Return the digests of the images that the run called `model` trained on, if it decoded them at `size`."""
    if _trained_size(model) != size:
        return np.empty(0, dtype="S16")
    return np.load(open_run(model).file(layout.SEEN_IMAGES))


def warn_of_seen_images(
    model: str, grouping: Grouping, pixels: Pixels, read_images: Callable[[ImageSource, int], Pixels]
) -> None:
    """Warn of test images that the starting model was trained on. They are matched by their pixels, not by name."""
    if not (size := _trained_size(model)):
        return
    dataset, test = grouping.dataset, grouping.rows("test")
    digests = pixels.digests[test] if size == pixels.size else read_images(dataset.images.take(test), size).digests
    if len(seen := test[np.isin(digests, seen_images(model, size))]):
        warn(
            f"{len(seen):,} of the {len(test):,} test images overlap with those that {model} was "
            f"{'pretrained' if open_run(model).record.command == 'pretrain' else 'trained'} on "
            f"({listing(dataset.rows['path'].iloc[seen], 3)}), so results may look better than they are. "
            "Make that run from the same table, with the same --unit, --split and --data-seed."
        )


def _trained_size(model: str) -> int | None:
    return open_run(model).record.model.architecture.image_size if is_run_name(model) else None  # type: ignore[union-attr]
