"""The ways to choose on validation data, and the size of a gap that matters. Flags import this, so it stays light."""

from typing import Literal, NamedTuple, get_args

TOLERANCE = 0.05

Rule = Literal["worst-group", "worst-class", "group-mean", "accuracy"]
ValidationKind = Literal["as-given", "train-like"]
SelectedOn = Literal["attributes", "inferred-groups", "classes"]  # what the groups of selection are made of


class Criterion(NamedTuple):
    """Which validation rows are looked at, and which figure on them is to be highest."""

    validation: ValidationKind
    select: Rule


RULES: tuple[Rule, ...] = get_args(Rule)
VALIDATION_KINDS: tuple[ValidationKind, ...] = get_args(ValidationKind)
CRITERIA = tuple(Criterion(kind, rule) for kind in VALIDATION_KINDS for rule in RULES)
