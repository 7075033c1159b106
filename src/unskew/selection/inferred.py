"""Groups that are inferred from a model's errors, for methods that are given no attributes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unskew.metrics.rules import Criterion
from unskew.selection.validation import ValidationSet

MIN_VALIDATION_ROWS = 20  # in a class's minority; an accuracy on fewer rows would select a model by luck
MAX_PADDED_SHARE = 0.25
CREDIBLE_SHARE = 0.3  # of the way from chance to a perfect score


@dataclass(frozen=True)
class InferredGroups:
    """Masks of the rows in their class's minority. `margins` are each validation row's logit margin for its label."""

    train: NDArray[np.bool_]
    validation: NDArray[np.bool_]
    margins: NDArray[np.floating] | None = None

    def minority_of(self, validation: ValidationSet) -> NDArray[np.bool_]:
        """Return the mask for a validation set. A small minority is padded with the rows of lowest margin."""
        minority = self.validation[validation.rows]
        if self.margins is not None:
            for label in range(len(validation.groups.classes)):
                own = np.flatnonzero(validation.groups.labels == label)
                count = min(MIN_VALIDATION_ROWS, int(MAX_PADDED_SHARE * len(own)))
                minority[own[self.margins[validation.rows[own]].argsort(kind="stable")[:count]]] = True
        return minority


def is_credible(worst_group_accuracy: float, classes: int) -> bool:
    """Return whether an accuracy on the worst inferred group is far enough above chance to select by.

    Without a shortcut, the inferred minority holds only hard or mislabelled rows, and a model that guesses at random
    has the best worst-group accuracy on them.
    """
    return worst_group_accuracy >= 1 / classes + CREDIBLE_SHARE * (1 - 1 / classes)


def by_class(criterion: Criterion) -> Criterion:
    """Return this criterion with worst-class accuracy as its rule. Plain accuracy uses no groups, so it is kept."""
    return criterion if criterion.select == "accuracy" else criterion._replace(select="worst-class")
