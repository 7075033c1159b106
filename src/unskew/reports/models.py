"""The models that a report evaluates: the methods of a run with its baseline and its saved model, or an audit's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from unskew.metrics.results import GroupMetrics, GroupSize, Metrics
from unskew.metrics.rules import Basis, Rule, SelectedOn
from unskew.reports.blocks import Cell
from unskew.results import Audit, CrossValidation, MethodResult
from unskew.runs.record import CompareRecord, TrainRecord

BASELINES = {"as-is": "your model", "erm": "the ordinarily trained model"}

GroupKey = tuple[str, frozenset[tuple[str, str]]]


def group_key(group: GroupSize) -> GroupKey:
    return group.label, frozenset(group.attributes.items())


@dataclass(frozen=True)
class ModelMetrics:
    """One model's metrics, with its name and its roles, such as baseline or recommended."""

    name: str
    metrics: Metrics
    roles: tuple[str, ...] = ()

    @property
    def cell(self) -> Cell:
        return Cell(self.name, tags=self.roles)

    @property
    def role(self) -> str:
        return next(iter(self.roles), "")

    def result_for(self, group: GroupSize) -> GroupMetrics:
        """Return this model's result for a group of another model that was evaluated on the same rows."""
        return self._groups[group_key(group)]

    @cached_property
    def _groups(self) -> dict[GroupKey, GroupMetrics]:
        return {group_key(group): group for group in self.metrics.groups}


def audited_models(audit: Audit) -> list[Audit]:
    return [audit, audit.second] if audit.second else [audit]


@dataclass(frozen=True)
class ComparedMethods:
    """The results of `train` or `compare`, in one form."""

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
    def has_remedy(self) -> bool:
        """Return whether the saved model is another one than the baseline."""
        return self.recommended.method != self.baseline.method

    @property
    def split(self) -> str:
        """Return what the evaluated rows are called. Without test rows, they are those that selected the model."""
        return "test" if self.record.tested else "held-out"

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
    def has_winner(self) -> bool:
        """Return whether the saved model is clearly ahead of the baselines or, if it is the baseline, of all others."""
        if self.has_remedy:
            return not any(name in self.tied for name in BASELINES)
        return not self.tied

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

    def model(self, method: str) -> ModelMetrics:
        return ModelMetrics(method, self.methods[method].test, self.roles(method))

    def subject(self, method: str) -> str:
        """Return what a sentence calls the baseline or the saved model."""
        if method == self.baseline.method:
            return BASELINES.get(method, "the model")
        return "the retrained model" if method == "erm" else "the corrected model"
