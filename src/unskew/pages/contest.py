"""`train` and `compare` seen alike: some methods, a baseline among them, and the one that validation chose."""

from dataclasses import dataclass
from typing import Self

from unskew.runs.record import CompareRecord, TrainRecord
from unskew.runs.results import MethodResult

BASELINES = {"as-is": "your model (as-is)", "erm": "ordinary training (erm)"}


@dataclass(frozen=True)
class Contest:
    record: TrainRecord | CompareRecord
    methods: dict[str, MethodResult]
    recommended: MethodResult
    tied: list[str]
    skipped: dict[str, str]

    @classmethod
    def of(cls, record: TrainRecord | CompareRecord) -> Self:
        if isinstance(record, TrainRecord):
            return cls(record, {record.results.method: record.results}, record.results, [], {})
        results = record.results
        return cls(record, results.methods, results.methods[results.recommended], results.tied, results.skipped)

    @property
    def baseline(self) -> MethodResult:
        """The method whose failures are told. It is the recommended one where none of `BASELINES` ran."""
        return self.methods[self.record.errors_of]

    @property
    def has_baseline(self) -> bool:
        return self.baseline.method in BASELINES

    def roles(self, method: str) -> tuple[str, ...]:
        if len(self.methods) == 1:
            return ()
        held = {
            "recommended": method == self.recommended.method,
            "baseline": method == self.baseline.method and self.has_baseline,
            "tied": method in self.tied,
        }
        return tuple(role for role, holds in held.items() if holds)


def spoken(method: str) -> str:
    """A method's name in a sentence."""
    return BASELINES.get(method, method)
