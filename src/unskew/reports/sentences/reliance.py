"""The answer to “does my model rely on this attribute?”, which opens the page and the terminal's summary."""

import shlex
from dataclasses import dataclass

from unskew.data.settings import FRAME_NAME
from unskew.datasets.catalog import BENCHMARKS
from unskew.metrics.reliance import NEGLIGIBLE
from unskew.metrics.results import Interval, Metrics, Reliance
from unskew.reports.compared_methods import BASELINES, ComparedMethods
from unskew.reports.wording import capital, joined
from unskew.runs.record import AnyRecord, AuditRecord, CompareRecord, MultiLabelRecord, TrainRecord

NOT_WHY = (
    "A shift shows that the scores depend on the attribute, not why: "
    "one of its values may also go with more severe cases."
)
ADVISED_FOLDS, MIN_ADVISED_FOLDS = 5, 3
VERDICTS = {"relies": "relies", "no-reliance": "no reliance", "too-little-data": "too little data"}


@dataclass(frozen=True)
class RelianceAnswer:
    text: str
    remedy: str = ""  # the same question for the recommended model
    advice: str = ""  # how to get more test data
    command: str = ""  # repeats the run with cross-validation, and follows `advice`

    @property
    def parts(self) -> list[tuple[str, str]]:
        """Return the paragraphs that have text, each with its heading."""
        headings = "What it relies on", "After the remedy", "For a firmer answer"
        texts = self.text, self.remedy, f"{self.advice} {self.command}".strip()
        return [(heading, text) for heading, text in zip(headings, texts, strict=True) if text]


def reliance_answer(record: AnyRecord) -> RelianceAnswer | None:
    """Return the answer, or None if the run has no attributes or was made before reliance was measured."""
    metrics: Metrics
    if isinstance(record, AuditRecord):
        subject, metrics, remedy, role = "the model", record.results, None, ""
    elif isinstance(record, TrainRecord | CompareRecord):
        compared = ComparedMethods.of(record)
        base, best = compared.baseline, compared.recommended
        subject, metrics = BASELINES.get(base.method, f"the {base.method} model"), base.test
        remedy = None if best.method == base.method else best
        role = f"{'recommended' if compared.has_winner else 'saved'} model, {best.method},"
    else:
        return None
    if not record.data.attributes or not (metrics.reliance or metrics.reliance_note):
        return None
    if not metrics.reliance:
        needs_scores = isinstance(record, AuditRecord) and "scores" in (metrics.reliance_note or "")
        how = "with --score" if metrics.positive else "as one probability:<class> column per class"
        return RelianceAnswer(f"{metrics.reliance_note}" + f" Give the scores {how}." * needs_scores)

    relied, cleared, undecided = attributes_by_verdict(metrics, record.data.attributes)
    strongest = metrics.reliance[0]
    parts = []
    if relied:
        slightly = " slightly" if _is_negligible(strongest.interval) else ""
        parts.append(f"{capital(subject)} relies{slightly} on {joined(relied)}. {_finding(strongest, metrics)}")
        parts.append(NOT_WHY)
    if cleared:
        who = "The model" if parts else capital(subject)
        parts.append(f"{who} shows no reliance on {joined(cleared, 'or')}: every shift lies within 0.4 to 0.6.")
    if undecided:
        who = "the model" if parts else subject
        parts.append(f"There is too little data to tell whether {who} relies on {joined(undecided, 'or')}.")
    after = ""
    if remedy and relied:
        after = _after_remedy(strongest, role, remedy.test)
    elif remedy and (found := attributes_by_verdict(remedy.test, record.data.attributes)[0]):
        finding = _finding(remedy.test.reliance[0], remedy.test)
        after = f"The {role} relies on {joined(found)}. {finding} {NOT_WHY}"
    too_small = undecided or any(group.small for group in metrics.groups)
    return RelianceAnswer(" ".join(parts), after, *(cross_validation_advice(record) if too_small else ()))


def counterpart(row: Reliance, metrics: Metrics) -> Reliance | None:
    """Return the same comparison for another model, mirrored if that model scores the other of two values higher."""
    for other in metrics.reliance:
        if (other.attribute, other.label) != (row.attribute, row.label):
            continue
        if other.value == row.value:
            return other
        if row.versus is not None and other.value == row.versus:
            low, high = other.interval
            mirrored = {"shift": 1 - other.shift, "interval": (1 - high, 1 - low), "verdict": other.verdict}
            return row.model_copy(update=mirrored)
    return None


def comparison_name(row: Reliance) -> str:
    """Name a comparison, as in `view AP against PA`."""
    if row.value is None:
        return f"{row.attribute}, higher against lower"
    return f"{row.attribute} {row.value} against {row.versus or 'the rest'}"


def decimal_span(interval: Interval) -> str:
    """Format an interval of shifts, with enough digits to show on which side of 0.5 it ends."""
    digits = next((n for n in (2, 3) if all(round(end, n) != 0.5 or end == 0.5 for end in interval)), 4)
    return f"{interval[0]:.{digits}f}–{interval[1]:.{digits}f}"


def attributes_by_verdict(metrics: Metrics, attributes: list[str]) -> tuple[list[str], list[str], list[str]]:
    """Return the attributes that the model relies on, those that every class clears, and the undecided rest."""
    relied = list(dict.fromkeys(row.attribute for row in metrics.reliance if row.verdict == "relies"))
    classes = {group.label for group in metrics.groups}
    cleared = []
    for name in attributes:
        rows = [row for row in metrics.reliance if row.attribute == name]
        if {row.label for row in rows} == classes and all(row.verdict == "no-reliance" for row in rows):
            cleared.append(name)
    return relied, cleared, [name for name in attributes if name not in relied + cleared]


def _finding(row: Reliance, metrics: Metrics) -> str:
    pair = f"an image with a higher {row.attribute}", "one with a lower"
    if row.value is not None:
        pair = f"an image with {row.attribute} “{row.value}”", f"one with “{row.versus}”" if row.versus else "any other"
    return (
        f"Within the class “{row.label}”, {pair[0]} scores higher for “{metrics.positive or row.label}” than {pair[1]} "
        f"{row.shift:.0%} of the time: a shift of {_estimate(row)}, where 0.5 means no reliance."
    )


def _after_remedy(before: Reliance, role: str, metrics: Metrics) -> str:
    after = counterpart(before, metrics)
    if after is None:
        return ""
    text = f"For the {role} that shift is {_estimate(after)}"
    if after.verdict == "relies":
        same_way = (after.shift > 0.5) == (before.shift > 0.5)
        return f"{text}, so it still relies on {after.attribute}{'' if same_way else ', in the opposite direction'}."
    gone = after.verdict == "no-reliance"
    text += ", so that reliance is gone." if gone else ", so there is too little data to tell whether any remains."
    if (other := metrics.reliance[0]).verdict == "relies":
        text += f" It does rely on {other.attribute} in the class “{other.label}”, with a shift of {_estimate(other)}."
    return text


def cross_validation_advice(record: AnyRecord) -> tuple[str, str]:
    """Return the advice to test on every row, and the command for it, if the run was tested on a single split."""
    if record.settings.get("folds") or record.settings.get("validation") == "train-like":
        return "", ""
    folds = min(ADVISED_FOLDS, _possible_folds(record))
    if folds < MIN_ADVISED_FOLDS or record.data.name in BENCHMARKS:
        return "", ""
    words = list(record.command_line)
    if words[-2:-1] == ["--out"]:
        words[-2:] = ["--folds", str(folds), "--out", f"{words[-1]}-folds"]
    else:
        words += ["--folds", str(folds)]
    advice = "One split tests on only a part of the data. To test on all of it, "
    if record.data.has_own_test:
        advice = "The data’s own test split stays the test under cross-validation. To test on all rows, remove it and "
    if has_data_in_memory(record):
        return f"{advice}make the same Python call with folds={folds} (--folds {folds}).", ""
    return f"{advice}run:", shlex.join(words)


def has_data_in_memory(record: AnyRecord) -> bool:
    """Return whether a run was given a DataFrame or an array, which its command line cannot name."""
    has_array = record.settings.get("model") == "features" and not record.settings.get("features")
    return has_array or record.data.name.endswith(FRAME_NAME)


def _possible_folds(record: AnyRecord) -> int:
    """Return a lower bound on the number of units in the rarest class, since every fold needs one of each class."""
    if isinstance(record, MultiLabelRecord):
        return min(map(_possible_folds, record.findings.values()))
    if not isinstance(record, TrainRecord | CompareRecord):
        return 0
    method, units = ComparedMethods.of(record).baseline, []
    held_out = [method.validation] if record.data.has_own_test else [method.validation, method.test]
    for label in record.data.classes:
        trained = sum(group.n for group in record.data.splits["train"].groups if group.label == label)
        by_split = [[group.units or group.n for group in split.groups if group.label == label] for split in held_out]
        if record.data.has_units:  # a unit can be in several groups, and those of training were not counted
            units.append(min(trained, 1) + sum(max(sizes, default=0) for sizes in by_split))
        else:
            units.append(trained + sum(map(sum, by_split)))
    return min(units)


def _is_negligible(interval: Interval) -> bool:
    return NEGLIGIBLE[0] <= interval[0] and interval[1] <= NEGLIGIBLE[1]


def _estimate(row: Reliance) -> str:
    return f"{row.shift:.2f} (95% interval {decimal_span(row.interval)})"
