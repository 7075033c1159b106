"""One view of `train` and `compare` results: the methods, the baseline, and the recommended method."""

from dataclasses import dataclass
from typing import Self

from unskew.metrics.rules import Basis, Rule, SelectedOn
from unskew.results import CrossValidation, MethodResult
from unskew.runs.record import CompareRecord, TrainRecord

BASELINES = {"as-is": "your model (as-is)", "erm": "ordinary training (erm)"}


@dataclass(frozen=True)
class ComparedMethods:
    record: TrainRecord | CompareRecord
    methods: dict[str, MethodResult]
    recommended: MethodResult
    tied: list[str]
    skipped: dict[str, str]
    cross_validation: CrossValidation | None = None
    basis: Basis = "score"

    @classmethod
    def of(cls, record: TrainRecord | CompareRecord) -> Self:
        if isinstance(record, TrainRecord):
            return cls(record, {record.results.method: record.results}, record.results, [], {})
        results, methods, name = record.results, dict(record.results.methods), record.results.recommended
        if results.cross_validation and name != record.errors_of:
            # All rows took part in choosing this method, so its own out-of-fold metrics would be optimistic.
            split = "validation" if record.data.has_own_test else "test"
            methods[name] = methods[name].model_copy(update={split: results.cross_validation.recommended})
        return cls(
            record, methods, methods[name], results.tied, results.skipped, results.cross_validation, results.basis
        )

    @property
    def baseline(self) -> MethodResult:
        """Return the method whose errors the report describes: one of `BASELINES`, or else the recommended one."""
        return self.methods[self.record.errors_of]

    @property
    def has_baseline(self) -> bool:
        return self.baseline.method in BASELINES

    @property
    def ranked(self) -> list[MethodResult]:
        """Return the methods by validation score, best first."""
        return sorted(self.methods.values(), key=lambda m: (m is not self.recommended, -m.validation_score))

    @property
    def main(self) -> list[str]:
        """Return the names of the baseline and the recommended method, which may be the same."""
        return list(dict.fromkeys((self.baseline.method, self.recommended.method)))

    @property
    def order(self) -> list[str]:
        """Return the order in which test metrics are listed: the baseline first, then by validation score."""
        return list(dict.fromkeys((*self.main, *(method.method for method in self.ranked))))

    @property
    def all_tied(self) -> bool:
        return len(self.tied) == len(self.methods) - 1 > 0

    @property
    def tied_baselines(self) -> list[str]:
        return [name for name in BASELINES if name in self.tied]

    @property
    def has_winner(self) -> bool:
        """Return whether the saved model is clearly ahead of the baselines or, if it is the baseline, of all others."""
        return not (self.tied if self.recommended.method == self.baseline.method else self.tied_baselines)

    @property
    def selected_on(self) -> SelectedOn:
        """Return which groups were used to choose the recommended method, or a single method's settings."""
        groups = self.record.results.selected_on
        return "classes" if groups == "inferred-groups" and self.record.select == "worst-class" else groups

    def own_rule(self, method: MethodResult) -> Rule:
        """Return the rule that chose a method's settings. It is worst-class if no groups could be inferred."""
        rule = self.record.select
        if method.selected_on != "classes" or rule in ("auto", "accuracy"):
            return rule
        return "worst-class" if method.needs == "none" or rule == "worst-group" else rule

    def roles(self, method: str) -> tuple[str, ...]:
        if len(self.methods) == 1:
            return ()
        held = {
            "recommended": method == self.recommended.method and self.has_winner,
            "baseline": method == self.baseline.method and self.has_baseline,
            "saved": method == self.recommended.method and not self.has_winner,
            "tied": method in self.tied,
        }
        return tuple(role for role, holds in held.items() if holds)


def display_name(method: str) -> str:
    """Return a method's name as it is written in a sentence."""
    return BASELINES.get(method, method)
