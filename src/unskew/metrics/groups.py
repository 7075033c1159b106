"""Groups. A group is a label combined with one value of each attribute."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
MISSING = "(missing)"
INFERRED = [{"inferred": "majority"}, {"inferred": "minority"}]


@dataclass(frozen=True)
class Groups:
    """Each row's class and subgroup. Every class is paired with every subgroup, so a group may have no rows."""

    classes: list[str]
    subgroups: list[dict[str, str]]  # each combination of attribute values that occurs
    labels: Indices
    subgroup_ids: Indices

    @classmethod
    def of(cls, labels: pd.Series, attributes: pd.DataFrame, classes: Sequence[str]) -> Self:
        """Number the groups in an order that depends on neither the order of rows nor that of attributes."""
        ids = np.zeros(len(labels), dtype=np.intp)
        for name in sorted(attributes.columns):
            values = pd.Index(sorted(attributes[name].unique(), key=_natural_sort_key))
            ids = np.unique(ids * len(values) + values.get_indexer(pd.Index(attributes[name])), return_inverse=True)[1]
        firsts = np.unique(ids, return_index=True)[1]
        columns = {str(name): attributes[name].iloc[firsts].tolist() for name in attributes.columns}
        subgroups = [{name: values[i] for name, values in columns.items()} for i in range(len(firsts))]
        return cls(list(classes), subgroups, pd.Index(classes).get_indexer(pd.Index(labels)), ids)

    @property
    def count(self) -> int:
        return len(self.classes) * len(self.subgroups)

    @property
    def ids(self) -> Indices:
        """Return each row's group index."""
        return self.labels * len(self.subgroups) + self.subgroup_ids

    @property
    def sizes(self) -> Indices:
        """Return the number of rows in each group."""
        return np.bincount(self.ids, minlength=self.count)

    @property
    def blanks(self) -> Indices:
        """Return the number of blank attributes in each subgroup."""
        return np.array([list(values.values()).count(MISSING) for values in self.subgroups])

    @property
    def largest_of_class(self) -> NDArray[np.bool_]:
        """Return, for each group, whether it is the largest of the most fully annotated groups in its class.

        Groups with more blanks count as majority too, because that is where most of their rows belong.
        """
        annotated = self.blanks == self.blanks[self.subgroup_ids].min()
        sizes = self.sizes.reshape(len(self.classes), -1) * annotated
        return ((sizes == sizes.max(axis=1, keepdims=True)) | ~annotated).ravel()

    def take(self, rows: Indices) -> Self:
        """Return the given rows, keeping the numbering of the groups."""
        return replace(self, labels=self.labels[rows], subgroup_ids=self.subgroup_ids[rows])

    def by_class(self, minority: NDArray[np.bool_] | None = None) -> Self:
        """Return the same rows grouped by class alone, or by class and membership of an inferred `minority`."""
        if minority is None:
            return replace(self, subgroups=[{}], subgroup_ids=np.zeros_like(self.labels))
        return replace(self, subgroups=INFERRED, subgroup_ids=minority.astype(np.intp))

    def by_attribute(self, name: str) -> Self:
        """Return the same rows grouped by class and one attribute."""
        values = sorted({subgroup[name] for subgroup in self.subgroups}, key=_natural_sort_key)
        index_of = {value: index for index, value in enumerate(values)}
        ids = np.array([index_of[subgroup[name]] for subgroup in self.subgroups])
        return replace(self, subgroups=[{name: value} for value in values], subgroup_ids=ids[self.subgroup_ids])

    def key(self, group: int | np.integer) -> tuple[str, dict[str, str]]:
        """Return a group's label and attribute values."""
        label, subgroup = divmod(int(group), len(self.subgroups))
        return self.classes[label], self.subgroups[subgroup]

    def name(self, group: int | np.integer) -> str:
        return group_name(*self.key(group))


def group_name(label: str, attributes: Mapping[str, str]) -> str:
    """Return a group's display name, such as `sick (hospital North, sex F)`."""
    return f"{label} ({subgroup_name(attributes)})" if attributes else label


def subgroup_name(attributes: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value}" for name, value in attributes.items()) or "all rows"


def _natural_sort_key(value: str) -> tuple[float, bool, str]:
    """Return a sort key that orders numbers and ranges by size, and other values alphabetically after them."""
    number = re.match(r"<?(-?\d+(?:\.\d+)?)", value)
    return (float(number[1]) if number else math.inf, not value.startswith("<"), value)
