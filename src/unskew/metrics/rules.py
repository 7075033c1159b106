"""Model selection rules and the default gap tolerance. The CLI's flags import this, so it has no heavy imports."""

from typing import Literal, NamedTuple, get_args

TOLERANCE = 0.05

Rule = Literal["auto", "worst-group", "worst-class", "group-mean", "accuracy"]
ValidationKind = Literal["as-given", "train-like"]
Validation = Literal["auto", "as-given", "train-like"]
SelectedOn = Literal["attributes", "inferred-groups", "classes"]  # what defines the groups used for selection
# Why a method was recommended: it scored highest; nothing clearly beat the safe method; something did; or it corrects
# a shortcut that no attribute can confirm.
Basis = Literal["score", "prudence", "evidence", "bet"]


class Criterion(NamedTuple):
    """Which validation rows are used for model selection, and which metric is maximised on them."""

    validation: ValidationKind
    select: Rule

    @property
    def key(self) -> str:
        return f"{self.validation}:{self.select}"


RULES: tuple[Rule, ...] = get_args(Rule)
VALIDATION_KINDS: tuple[ValidationKind, ...] = get_args(ValidationKind)
CRITERIA = tuple(Criterion(kind, rule) for kind in VALIDATION_KINDS for rule in RULES)
