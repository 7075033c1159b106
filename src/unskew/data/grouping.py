"""The groups in each split of a data set, with checks and warnings about their sizes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from unskew.data.dataset import FOLD, MISSING, ONLY_LABEL, SPLITS, Data
from unskew.data.labels import default_positive, evident_positive
from unskew.data.multi_label import for_finding
from unskew.errors import UnskewError, listing
from unskew.feedback import warn
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.results import GroupSize
from unskew.metrics.rules import Rule, ValidationKind
from unskew.results import SplitSizes


@dataclass(frozen=True)
class Grouping:
    """Assigns every row of a data set to the group under which its results are reported."""

    dataset: Data
    min_group: int
    data_seed: int = 0
    validation: ValidationKind = "as-given"
    blind: bool = False
    findings: int = 0  # the number of findings in the run, if this is one of them

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.dataset.rows["label"], self.dataset.attributes, self.dataset.classes)

    @cached_property
    def train_sizes(self) -> Indices:
        return self.groups.take(self.dataset.where("train")).sizes

    @cached_property
    def train_like(self) -> Indices:
        """Return the indices, among the validation rows, of those that train-like validation keeps."""
        validation = self.groups.take(self.dataset.where("validation"))
        if self.validation == "train-like":
            self._check_train_like(validation)
        return train_like_rows(validation, self.train_sizes, self.data_seed)

    @cached_property
    def positive(self) -> str | None:
        classes = self.groups.classes
        return self.dataset.positive or default_positive(classes) if len(classes) == 2 else None

    @property
    def positive_is_arbitrary(self) -> bool:
        """Whether there are two classes, and neither --positive nor their names say which is the positive one."""
        return self.positive is not None and not (self.dataset.positive or evident_positive(self.groups.classes))

    @cached_property
    def annotated(self) -> set[str]:
        """Return the splits in which any attribute is filled in."""
        filled = set(self.dataset.rows["split"][(self.dataset.attributes != MISSING).any(axis=1)].unique())
        return {split for split in SPLITS if self.source_of(split) in filled}

    def source_of(self, split: str) -> str:
        """Return the split whose rows play this role. With folds, the training rows validate, and may also test."""
        return "train" if FOLD in self.dataset.rows and not (self.dataset.rows["split"] == split).any() else split

    @property
    def out_of_fold_role(self) -> str:
        """The split under which out-of-fold predictions are reported: `test`, unless the data has a test split."""
        return "test" if self.source_of("test") == "train" else "validation"

    @cached_property
    def is_labelled(self) -> NDArray[np.bool_]:
        """Return a mask of the rows that are in a split. The others are masked for this finding, or are copies."""
        return self.dataset.rows["split"].isin(SPLITS).to_numpy()

    def knows_attributes(self, split: str) -> bool:
        """Return whether this split has attributes that training and selection may use."""
        return not self.blind and split in self.annotated

    def of(self, split: str, rows: Indices | None = None) -> Groups:
        """Return the groups of a split, or of `rows` in its role. Without attributes, they are the classes."""
        rows = self.rows(split) if rows is None else rows
        if split not in self.annotated or (self.blind and split != "test"):
            return self.groups.take(rows).by_class()
        return self._annotated_groups(rows)

    def train_sizes_of(self, groups: Groups) -> Indices | None:
        """Return the training sizes of groups returned by `of`, or None if the training attributes are all blank."""
        if groups.subgroups == [{}]:
            return self.train_sizes.reshape(len(groups.classes), -1).sum(axis=1)
        return self._annotated_groups(self.rows("train")).sizes if "train" in self.annotated else None

    def rows(self, split: str) -> Indices:
        """Return the indices of the rows on which a split is evaluated."""
        rows = self.dataset.where(self.source_of(split))
        return rows[self.train_like] if split == "validation" and self.validation == "train-like" else rows

    def units(self, rows: Indices) -> Indices | None:
        return unit_ids(self.dataset.rows["unit"].iloc[rows])

    def sizes(self) -> dict[str, SplitSizes]:
        """Return the size of each split and group. In multi-label data, a row is in one group of every finding."""
        if self.dataset.is_multi_label:
            parts = [finding.sizes() for finding in groupings_by_finding(self).values()]
            return {
                split: SplitSizes(
                    n=len(self.dataset.where(split)), groups=[g for finding in parts for g in finding[split].groups]
                )
                for split in parts[0]
            }
        return {
            split: sizes_of(self.groups.take(self.rows(split))) for split in SPLITS if self.source_of(split) == split
        }

    def warn_of_thin_groups(self, select: Rule) -> None:
        """Warn of small groups. Under the rule "auto", those of the validation split still count."""
        if self.dataset.is_multi_label:
            _warn_of_thin_findings(self)
            return
        for split in SPLITS:
            if len(self.dataset.where(split)) and not (split == "validation" and select == "auto"):
                pooled = split == "train" and FOLD in self.dataset.rows
                warn_of_thin_groups(self.of(split), "" if pooled else split, self.min_group)

    def check_validation(self, select: Rule) -> None:
        """Refuse validation rows that lack a class which the selection rule needs.

        Every rule needs two classes. All but `accuracy` need every class with `min_group` training rows or more.
        """
        classes = np.array(self.groups.classes)
        train, validation = (
            np.bincount(self.groups.labels[self.rows(split)], minlength=len(classes)) for split in SPLITS[:2]
        )
        needed = (np.count_nonzero(validation) < 2) | ((train >= self.min_group) & (select != "accuracy"))
        if lacking := [f'"{name}"' for name in classes[needed & (validation == 0)]]:
            raise UnskewError(
                f"The validation rows of {self.dataset.name} have no image of the class {listing(lacking)}, so they "
                "cannot show which model is best. Move some rows of each class to validation, or add more."
            )

    def _check_train_like(self, validation: Groups) -> None:
        annotated = (validation.blanks == 0) & bool(len(self.dataset.attributes.columns))
        by_class = self.train_sizes.reshape(len(validation.classes), -1)[:, annotated].sum(axis=1)
        if not by_class.all():
            rows = f'training row of the class "{validation.classes[by_class.argmin()]}"'
        elif not annotated[validation.subgroup_ids].any():
            rows = "validation row"
        else:
            return
        raise UnskewError(
            f"--validation train-like needs attributes on training and validation rows, and no {rows} in "
            f"{self.dataset.name} has them all. Name an --attribute that is filled in, or use --validation as-given."
        )

    def _annotated_groups(self, rows: Indices) -> Groups:
        """Return the groups of these rows, leaving out groups that occur only in a split without attributes."""
        groups = self.groups
        used = np.unique(groups.subgroup_ids[self.dataset.rows["split"].isin(self.annotated)])
        subgroups = [groups.subgroups[index] for index in used]
        return Groups(groups.classes, subgroups, groups.labels[rows], np.searchsorted(used, groups.subgroup_ids[rows]))


def groupings_by_finding(grouping: Grouping) -> dict[str, Grouping]:
    """Return the grouping of each finding of multi-label data, or else the one grouping under ONLY_LABEL."""
    names = list(grouping.dataset.findings.columns)
    by_finding = {
        name: replace(grouping, dataset=for_finding(grouping.dataset, name), findings=len(names)) for name in names
    }
    return by_finding or {ONLY_LABEL: grouping}


def _warn_of_thin_findings(grouping: Grouping) -> None:
    """Give one warning for all findings, in place of several for each."""
    sizes = {
        name: np.concatenate([finding.of(split).sizes for split in SPLITS if len(finding.rows(split))])
        for name, finding in groupings_by_finding(grouping).items()
    }
    if thin := [name for name, group_sizes in sizes.items() if group_sizes.min() < grouping.min_group]:
        warn(
            f"These findings have a group with fewer than {grouping.min_group} rows (--min-group) in some split: "
            f"{listing(thin, 14)}. Such a group is too small to evaluate."
        )


def unit_ids(units: pd.Series) -> Indices | None:
    """Return an integer id for each row's unit, or None if no row has one. A row without a unit gets its own id."""
    blank = (units == "").to_numpy()
    return None if blank.all() else np.where(blank, len(units) + np.arange(len(units)), pd.factorize(units)[0])


def sizes_of(groups: Groups) -> SplitSizes:
    keys = map(groups.key, range(groups.count))
    sizes = [
        GroupSize(label=label, attributes=values, n=n) for (label, values), n in zip(keys, groups.sizes, strict=True)
    ]
    return SplitSizes(n=len(groups.labels), groups=sizes)


def warn_of_thin_groups(groups: Groups, split: str, min_group: int) -> None:
    """Warn about groups that are empty or smaller than `min_group`. `split` is "" for a table without splits."""
    sizes, rows = groups.sizes, f"{split} rows".replace("train", "training").strip()
    if absent := [f"“{groups.name(group)}”" for group in np.flatnonzero(sizes == 0)]:
        effect = "Training leaves them out" if split == "train" else "Their accuracy there is undefined"
        warn(f"These groups have no {rows}: {listing(absent, 8, '; ')}. {effect}.")
    if small := [f"“{groups.name(g)}” has {sizes[g]}" for g in np.flatnonzero((sizes > 0) & (sizes < min_group))]:
        effects = {"train": "do not set the size of downsampling", "validation": "do not decide the selection"}
        effect = effects.get(split, "are too small to evaluate")
        named = listing(small, 8, "; ")
        warn(f"These groups have fewer than {min_group} {rows} (--min-group), so they {effect}: {named}.")


def train_like_rows(validation: Groups, train_sizes: Indices, seed: int) -> Indices:
    """Subsample validation rows to the training proportions within each class (Nguyen et al., Table 2).

    The group that is largest in training keeps all its rows. If it has no validation rows, its whole class is kept.
    Rows with a blank attribute have no known group, so they set no proportion and are all kept.
    """
    annotated = validation.blanks == 0
    train_by_class = train_sizes.reshape(len(validation.classes), -1) * annotated
    largest = train_by_class.max(axis=1, keepdims=True)
    sizes = validation.sizes.reshape(train_by_class.shape)
    majority_size = np.take_along_axis(sizes, train_by_class.argmax(axis=1, keepdims=True), axis=1)
    wanted = np.floor(majority_size * train_by_class / np.maximum(largest, 1) + 0.5)
    quota = np.where((majority_size > 0) & (largest > 0) & annotated, np.maximum(wanted, 1), sizes).ravel()

    ids = validation.ids
    shuffled = np.random.default_rng(seed).permutation(len(ids))
    by_group = shuffled[np.argsort(ids[shuffled], kind="stable")]
    rank_in_group = np.arange(len(ids)) - np.searchsorted(ids[by_group], ids[by_group])
    return np.sort(by_group[rank_in_group < quota[ids[by_group]]])
