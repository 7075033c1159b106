"""The inputs and their rows, which everything works on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.arrays import fields_of
from unskew.data.copies import Copies, cluster_ids, copy_ids, feature_copies, image_copies, image_copies_once
from unskew.data.features import FeatureRows
from unskew.errors import quoted
from unskew.images.cache import check_images_once, common_range, with_range
from unskew.images.items import Items
from unskew.images.levels import ValueRange
from unskew.images.sources import ImageFiles, ImageSource
from unskew.metrics.groups import MISSING as MISSING
from unskew.results import InferredAttribute, SkippedImage

ONLY_LABEL = ""  # the key of a single label, in a dict that otherwise has an entry per finding
SPLITS = ("train", "validation", "test")
FOLD = "fold"  # the column of `rows` that cross-validation adds: 1 to K, and "" for test rows
_FRAMES = ("rows", "attributes", "others")


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Data:
    """Inputs with their labels, held in memory. Every command takes one in place of a table or a folder.

    Args:
        inputs: An N×D array or DataFrame, N×H×W×C uint8 images, an N×C×H×W float tensor, a list of image paths, a
            map-style torch `Dataset` that yields inputs (alone, or in tuples or dicts), or a Hugging Face column.
            They are not copied. Your own model gets them as they are, with your preprocessing.
        labels: One label per row, or a column per finding with 1, 0, and NaN or -1 where it is unknown. Only
            `explain`, `predict` and `pretrain` can do without.
        attributes: Possible shortcuts, such as the hospital: one value per row, or one column per attribute.
        units: The patient or other source of each row. A unit's rows stay in one split.
        split: "train", "validation" or "test" for each row. Without it, the commands that train make their own
            splits, and `audit`, `discover` and `explain` take every row as unseen by the model.

    Example:
        >>> import unskew
        >>> data = unskew.Data([[0.1, 2.0], [0.3, 1.0], [0.2, 0.0]], ["sick", "healthy", "sick"], units=[7, 7, 8])
        >>> len(data), data.classes
        (3, ['healthy', 'sick'])
    """

    # Every cell is text, and the frames share one `RangeIndex`. `rows` has `path` (as the user's table spells it),
    # `split`, `unit` and `label`, with "" where there is none. `attributes` has one column per attribute, with blanks
    # as `MISSING`, and `others` has the table's remaining columns.
    name: str
    rows: pd.DataFrame
    attributes: pd.DataFrame
    others: pd.DataFrame
    images: ImageSource  # with --features, these files need not exist
    root: Path | None  # the folder that `path` is relative to; None for generated images
    positive: str | None = None  # the class that the user or the benchmark called positive
    label_column: str | None = None  # the table's column that the labels came from, which may be in `others`
    made_splits: bool = False  # True if the data had no splits of its own
    skipped: tuple[SkippedImage, ...] = ()  # the rows that --skip-unreadable removed
    copies: Copies | None = None  # among the rows' inputs, if an earlier step has found them
    feature_rows: FeatureRows | None = None
    # Multi-label data has a column here for each finding, and `label` is then only the stratum of a row.
    findings: pd.DataFrame = field(default_factory=pd.DataFrame)
    finding_sources: tuple[str, ...] = ()  # the columns of `others` that the findings came from
    numbers: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)  # of attributes with automatic bands
    has_own_test: bool = False  # True if the data came with test rows
    has_own_validation: bool = False
    class_order: list[str] = field(default_factory=list)  # if it is not that of their names, as 2 comes before 10
    answers: pd.DataFrame = field(default_factory=pd.DataFrame)  # the attributes that were filled in, as they came
    inferred: tuple[InferredAttribute, ...] = ()
    is_in_memory: bool = False  # True if no file holds the inputs, so that `path` only names a row

    def __init__(
        self,
        inputs: Any = None,
        labels: Any = None,
        attributes: Any = None,
        units: Any = None,
        split: Any = None,
        **fields: Any,
    ) -> None:
        if "rows" in fields:  # readers and `dataclasses.replace` give the fields themselves
            fields["attributes"] = attributes
        elif fields:
            raise TypeError(f"Data takes inputs, labels, attributes, units and split, and not {quoted(fields)}.")
        else:
            fields = fields_of(inputs, labels, attributes, units, split)
        vars(self).update(
            {"findings": pd.DataFrame(), "answers": pd.DataFrame(), "numbers": {}, "class_order": []} | fields
        )

    def __repr__(self) -> str:
        return f"Data({len(self):,} rows, classes={self.classes}, attributes={list(self.attributes.columns)})"

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_multi_label(self) -> bool:
        return not self.findings.columns.empty

    @property
    def classes(self) -> list[str]:
        """The training labels, sorted, or else the findings. A class's index is its position in this list."""
        if self.is_multi_label:
            return list(self.findings.columns)
        return self.class_order or sorted(set(self.rows["label"].iloc[self.where("train")].unique()) - {""})

    @cached_property
    def features(self) -> NDArray[np.float32] | None:
        """The N×D features of these rows, or None without --features. It may be the user's array: do not change it."""
        return None if self.feature_rows is None else self.feature_rows.load()

    @property
    def image_files(self) -> ImageFiles | None:
        """The images, if the model's inputs are files and not features or generated images."""
        return self.images if self.feature_rows is None and isinstance(self.images, ImageFiles) else None

    @property
    def has_images(self) -> bool:
        """Whether the model's inputs are images, which a report can show."""
        return self.images.are_images if isinstance(self.images, Items) else self.feature_rows is None

    @property
    def value_range(self) -> ValueRange | None:
        """The black and white of the images that have over 8 bits and state no depth, if there are any."""
        return self.images.value_range if isinstance(self.images, ImageFiles | Items) else None

    def with_common_range(self, deciding: NDArray[np.bool_] | None = None) -> Self:
        """Return the data with one black and white for those images, which the `deciding` rows set."""
        value_range = common_range(self.images, deciding) if self.feature_rows is None else None
        return replace(self, images=with_range(self.images, value_range))

    def clusters(self) -> NDArray[np.intp]:
        """Return an id per row that is equal for rows that must stay in one split or fold, whatever their splits now.

        Units are merged if they share a path, or if an input of one is a copy of an input of the other. The result is
        computed once: do not change it.
        """
        return self._clusters

    def copy_ids(self) -> NDArray[np.intp]:
        """Return an id per row that is equal for rows with the same path, or whose inputs are copies of each other."""
        return copy_ids(self.rows["path"], self._copies)

    def unit_numbers(self) -> NDArray[np.intp]:
        """Number the units from 0, whatever the order of the rows. A row without a unit is named after its path."""
        units, paths = self.rows["unit"], self.rows["path"]
        return pd.factorize(("unit " + units).where(units != "", "path " + paths), sort=not self.is_in_memory)[0]

    def with_copies(self) -> Self:
        """Return the dataset with its `copies`, so that those made from it need not look for them again."""
        return replace(self, copies=self._copies)

    @cached_property
    def _clusters(self) -> NDArray[np.intp]:
        return cluster_ids(self.unit_numbers(), self.rows["path"], self._copies)

    @cached_property
    def _copies(self) -> Copies:
        if self.copies is not None:
            return self.copies
        if self.features is not None:
            return feature_copies(self.features)
        if self.image_files is not None:
            return image_copies_once(check_images_once(self.image_files))
        if isinstance(self.images, Items):
            return image_copies(check_images_once(self.images))
        return Copies.none(len(self))  # generated images

    @property
    def test_folds(self) -> NDArray[np.intp] | None:
        """The fold that tests each training row, counted from 0, or None if there is only a test split."""
        return self.rows[FOLD].iloc[self.where("train")].to_numpy(dtype=np.intp) - 1 if FOLD in self.rows else None

    def where(self, split: str) -> NDArray[np.intp]:
        """Return the indices of one split's rows."""
        return np.flatnonzero(self.rows["split"] == split)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return a dataset of these rows, in this order."""
        frames = {name: getattr(self, name).iloc[rows].reset_index(drop=True) for name in _FRAMES}
        frames |= {"findings": self.findings.iloc[rows].reset_index(drop=True)} if self.is_multi_label else {}
        frames |= {"answers": self.answers.iloc[rows].reset_index(drop=True)} if len(self.answers.columns) else {}
        feature_rows = None if self.feature_rows is None else self.feature_rows.take(rows)
        copies = None if self.copies is None else self.copies.take(rows)
        images, numbers = self.images.take(rows), {name: values[rows] for name, values in self.numbers.items()}
        return replace(self, **frames, images=images, copies=copies, feature_rows=feature_rows, numbers=numbers)
