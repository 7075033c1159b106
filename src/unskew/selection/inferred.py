"""Groups that are inferred from a simpler model's predictions, for methods that are given no attributes."""

from dataclasses import dataclass, replace

from unskew.metrics.groups import Groups, Indices


@dataclass(frozen=True)
class InferredGroups:
    """An attribute of each training and validation row: a simpler model's prediction, at one of `levels` of confidence.

    A value is the predicted class times `levels`, plus the level.
    """

    train: Indices
    validation: Indices
    levels: int = 1
    may_be_shortcut: bool = True  # whether that model tells enough about the label to be worth correcting for

    def groups(self, classes: Groups, values: Indices) -> tuple[Groups, Groups]:
        """Group some rows by their values, and also by whether the simpler model got them wrong."""
        subgroups = [{"inferred": str(value)} for value in range(len(classes.classes) * self.levels)]
        by_value = replace(classes, subgroups=subgroups, subgroup_ids=values)
        return by_value, classes.by_class(values // self.levels != classes.labels)
