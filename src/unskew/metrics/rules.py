"""Model selection rules and the default gap tolerance. The CLI's flags import this, so it has no heavy imports."""

from typing import Literal, NamedTuple, get_args

TOLERANCE = 0.05

Rule = Literal["worst-group", "worst-class", "group-mean", "accuracy"]
ValidationKind = Literal["as-given", "train-like"]
SelectedOn = Literal["attributes", "inferred-groups", "classes"]  # what defines the groups used for selection


class Criterion(NamedTuple):
    """Which validation rows are used for model selection, and which metric is maximised on them."""

    validation: ValidationKind
    select: Rule


RULES: tuple[Rule, ...] = get_args(Rule)
VALIDATION_KINDS: tuple[ValidationKind, ...] = get_args(ValidationKind)
CRITERIA = tuple(Criterion(kind, rule) for kind in VALIDATION_KINDS for rule in RULES)
