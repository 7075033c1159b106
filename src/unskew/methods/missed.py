"""A minority that is inferred from a model's errors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unskew.selection.validation import ValidationSet

FEWEST_JUDGED = 20  # rows of a class's minority; an accuracy on fewer would choose a model by luck
MOST_ADDED_SHARE = 0.25


@dataclass(frozen=True)
class Missed:
    """Whether the model misses each row. `margins` are its lead for each validation row's label."""

    train: NDArray[np.bool_]
    validation: NDArray[np.bool_]
    margins: NDArray[np.floating] | None = None

    def among(self, judge: ValidationSet) -> NDArray[np.bool_]:
        """The minority of a judge's rows. Given `margins`, a small one is filled up with the nearest misses."""
        minority = self.validation[judge.rows]
        if self.margins is not None:
            for label in range(len(judge.groups.classes)):
                own = np.flatnonzero(judge.groups.labels == label)
                fewest = min(FEWEST_JUDGED, int(MOST_ADDED_SHARE * len(own)))
                minority[own[self.margins[judge.rows[own]].argsort(kind="stable")[:fewest]]] = True
        return minority
