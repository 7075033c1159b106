"""The rows that a command works on."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.sources import ImageSource
from unskew.results import SkippedImage

SPLITS = ("train", "validation", "test")
MISSING = "(missing)"


@dataclass(frozen=True)
class Dataset:
    """A row an image. Every cell is text, and the frames share one `RangeIndex`.

    `rows` has `path` (as the user's table spells it), `split`, `unit` and `label`. A unit is "" where there is none,
    and a label is "" only in data read for pretraining. `attributes` has a column an attribute, with blanks as
    `MISSING`. `others` has the table's remaining columns.
    """

    name: str
    rows: pd.DataFrame
    attributes: pd.DataFrame
    others: pd.DataFrame
    images: ImageSource
    root: Path | None  # where `path` starts; None for a benchmark's made images
    positive: str | None = None  # the class that the user or the benchmark called positive
    label_column: str | None = None  # the table's column that the labels were made from, which may be in `others`
    made_splits: bool = False  # the data stated none
    skipped: tuple[SkippedImage, ...] = ()  # the rows that --skip-unreadable removed

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def classes(self) -> list[str]:
        """The training labels, sorted. A class's place here is its index."""
        return sorted(set(self.rows["label"].iloc[self.where("train")].unique()) - {""})

    def where(self, split: str) -> NDArray[np.intp]:
        """The positions of one split's rows."""
        return np.flatnonzero(self.rows["split"] == split)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """These rows, in this order."""
        frames = [frame.iloc[rows].reset_index(drop=True) for frame in (self.rows, self.attributes, self.others)]
        return replace(self, rows=frames[0], attributes=frames[1], others=frames[2], images=self.images.take(rows))
