"""Whether a model relies on each attribute: one verdict for each, and the table of shifts behind them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.metrics.groups import MISSING
from unskew.metrics.independence import SIGNIFICANCE, expected_counts, independence_p_value
from unskew.metrics.reliance import NEGLIGIBLE
from unskew.metrics.results import Metrics, Reliance
from unskew.reports.blocks import Block, Cell, Entry, Facts, Number, Part, Section, Table, Text
from unskew.reports.models import ModelMetrics
from unskew.reports.wording import capital, estimate, quoted
from unskew.results import Audit
from unskew.runs.record import DataSummary

RELIES, SCORES_DIFFER, ACCURACY_DIFFERS = "evidence of reliance", "scores differ", "accuracy differs"
CANNOT_TELL, NO_RELIANCE, NO_GAP = "cannot tell", "no sign of reliance", "no gap in accuracy"
# The verdicts from the most to the least alarming, each with its sentence for a headline.
HEADLINES = {
    RELIES: "{model} appears to rely on {attributes}.",
    SCORES_DIFFER: "{model} scores images differently depending on {attributes}.",
    ACCURACY_DIFFERS: "the accuracy of {model} depends on {attributes}.",
    CANNOT_TELL: "the data cannot tell whether {model} relies on {attributes}.",
    NO_RELIANCE: "{model} shows no sign of relying on {attributes}.",
    NO_GAP: "the accuracy of {model} does not depend on {attributes}.",
}
FINDINGS = (RELIES, SCORES_DIFFER, ACCURACY_DIFFERS)
SHIFT_VERDICTS = {"relies": "scores differ", "no-reliance": "no difference", "too-little-data": CANNOT_TELL}
NOT_PROOF = (
    "Such a difference is evidence of reliance, not proof: the images may also differ in ways that should matter, "
    "such as how severe or how clear the case is."
)
MAX_EXPLAINED = 3  # verdicts whose evidence fits on the first screen
CLEAR_RESIDUAL = 3  # standard deviations by which a group's size differs from what independence predicts


@dataclass(frozen=True)
class AttributeVerdict:
    attribute: str
    verdict: str
    evidence: str


def verdicts(subject: str, metrics: Metrics, data: DataSummary) -> list[AttributeVerdict]:
    """Return one verdict for each attribute, the most alarming first."""
    by_shift = dict.fromkeys([*(row.attribute for row in metrics.reliance), *data.attributes])
    judged = [_verdict(name, subject, metrics, data) for name in by_shift]
    return sorted(judged, key=lambda item: list(HEADLINES).index(item.verdict))


def _verdict(name: str, subject: str, metrics: Metrics, data: DataSummary) -> AttributeVerdict:
    """Judge by the scores, which need fewer images. An audit's comparison of accuracies serves where they do not."""
    shifts = [row for row in metrics.reliance if row.attribute == name]
    gap = next((gap for gap in metrics.verdicts if gap.attribute == name), None) if isinstance(metrics, Audit) else None
    if shifts and shifts[0].verdict == "relies":
        could_be_learned, link = _link_in_training(shifts[0], data)
        evidence = f"{_shift_sentence(shifts[0], subject, metrics)} {link}".strip()
        return AttributeVerdict(name, RELIES if could_be_learned else SCORES_DIFFER, evidence)
    if gap and gap.verdict == "gap" and gap.gap and gap.interval:
        evidence = (
            f"Among images labelled “{gap.label}”, accuracy with {name} “{gap.better}” differs from that with "
            f"“{gap.worse}” by {estimate(gap.gap, gap.interval, 'points')}."
        )
        return AttributeVerdict(name, ACCURACY_DIFFERS, evidence)
    covers_every_class = {row.label for row in shifts} == {group.label for group in metrics.groups}
    if covers_every_class and all(row.verdict == "no-reliance" for row in shifts):
        return AttributeVerdict(
            name, NO_RELIANCE, "Within every class, it makes little or no difference to the scores."
        )
    if gap and gap.verdict == "no-gap" and not shifts:
        return AttributeVerdict(name, NO_GAP, "Within every class, accuracy is about the same for all its values.")
    if shifts:
        return AttributeVerdict(name, CANNOT_TELL, "There are too few images to show reliance or to rule it out.")
    if metrics.reliance or "varies" in (metrics.reliance_note or ""):
        return AttributeVerdict(name, CANNOT_TELL, "It has only one value within each class.")
    return AttributeVerdict(name, CANNOT_TELL, "The model’s scores were not examined, and they would show more.")


def _shift_sentence(row: Reliance, subject: str, metrics: Metrics) -> str:
    having, others = f"a higher {row.attribute}", "the others"
    if row.value is not None:
        having = f"{row.attribute} “{row.value}”"
        others = f"those with “{row.versus}”" if row.versus else others
    is_slight = NEGLIGIBLE[0] <= row.interval[0] and row.interval[1] <= NEGLIGIBLE[1]
    direction = ("slightly " if is_slight else "") + ("higher" if row.shift > 0.5 else "lower")
    return (
        f"Among images labelled “{row.label}”, {subject} gives those with {having} {direction} scores for "
        f"“{metrics.positive or row.label}” than {others}. Compared in pairs, they score higher "
        f"{'' if row.shift > 0.5 else 'only '}{estimate(row.shift, row.interval)} of the time, where 50% would mean "
        "no difference."
    )


def _link_in_training(row: Reliance, data: DataSummary) -> tuple[bool, str]:
    """Return whether the training rows could have taught this shortcut, and a sentence on what they show."""
    groups = data.splits["train"].groups if "train" in data.splits else []
    sizes = pd.DataFrame(
        [(group.label, group.attributes.get(row.attribute, MISSING), group.n) for group in groups],
        columns=["label", "value", "n"],
    )
    sizes = sizes[(sizes["n"] > 0) & (sizes["value"] != MISSING)]
    if sizes["label"].nunique() < 2 or sizes["value"].nunique() < 2:
        return True, ""
    counts = sizes.groupby(["label", "value"])["n"].sum().unstack(fill_value=0).astype(float)
    if independence_p_value(counts.to_numpy()) > SIGNIFICANCE:
        return False, "In training it does not clearly go with the label, so some of its images may simply be harder."
    expected = expected_counts(counts.to_numpy())
    residuals = (counts - expected).abs().div(np.sqrt(expected))
    by_label = residuals.max(axis=1)
    label = row.label if by_label.get(row.label, 0) >= CLEAR_RESIDUAL else str(by_label.idxmax())
    value = residuals.idxmax(axis=1)[label]
    inside = counts[value][label] / counts.sum(axis=1)[label]
    outside = counts[value].drop(label).sum() / counts.drop(label).to_numpy().sum()
    return True, (
        f"It could have learned this in training, where {inside:.0%} of the images labelled “{label}” have "
        f"{row.attribute} “{value}”, against {outside:.0%} of those with another label."
    )


def headline(subject: str, judged: Sequence[AttributeVerdict]) -> str:
    """Return a sentence on the most alarming verdict, or "" without attributes."""
    if not judged:
        return ""
    verdict = judged[0].verdict
    names = dict.fromkeys(item.attribute for item in judged if item.verdict == verdict)
    attributes = quoted(names, "and" if verdict in FINDINGS else "or")
    return capital(HEADLINES[verdict].format(model=subject, attributes=attributes))


def part(judged: Sequence[AttributeVerdict]) -> Part:
    """List the verdicts. Attributes that have the same verdict for the same reason share a line."""
    names: dict[tuple[str, str], list[str]] = {}
    for rank, item in enumerate(judged):
        is_brief = item.verdict in FINDINGS and rank >= MAX_EXPLAINED
        evidence = "The details give the evidence." if is_brief else item.evidence
        names.setdefault((item.verdict, evidence), []).append(item.attribute)
    facts = [(Cell(", ".join(own), tags=(verdict,)), evidence) for (verdict, evidence), own in names.items()]
    blocks: list[Block] = [Facts(facts)] if facts else []
    if any(item.verdict in FINDINGS for item in judged):
        blocks.append(Text(NOT_PROOF, quiet=True))
    return Part("What it relies on", blocks)


def after_remedy(before: Metrics, after: Metrics, subject: str) -> str:
    """Say whether the remedy's scores differ by an attribute, and what has become of the baseline's strongest shift."""
    differing = quoted(dict.fromkeys(row.attribute for row in after.reliance if row.verdict == "relies"))
    strongest = next((row for row in before.reliance if row.verdict == "relies"), None)
    if strongest is None or (now := counterpart(strongest, after)) is None:
        return f"The scores of {subject} differ by {differing}." if differing else ""
    change = f"With {subject}, the {strongest.shift:.1%} of pairs above becomes {estimate(now.shift, now.interval)}"
    if differing:
        return f"{change}, but some of its scores still differ by {differing}."
    if all(row.verdict == "no-reliance" for row in after.reliance if row.attribute == now.attribute):
        return f"{change}, and no sign of that reliance remains."
    return f"{change}, and the data cannot tell whether any reliance remains."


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


def section(tables: Sequence[Sequence[ModelMetrics]], others: Sequence[ModelMetrics] = ()) -> Section:
    """Give one table to each set of models that were evaluated on the same rows."""
    blocks: list[Block] = [_table(models) for models in tables if models[0].metrics.reliance]
    lead = Text(
        "Take two images of the same class that differ in an attribute. The shift is the chance that the first gets "
        f"the higher score. It is 50% if the scores ignore the attribute. {NOT_PROOF}"
    )
    key = Text(
        "The scores differ if the interval excludes 50%, and show no difference if it lies within 40% to 60%. “Cannot "
        "tell” is not evidence that all is well. The 95% intervals are widened for the number of comparisons (Holm’s "
        "method). A comparison has no interval if a side is a small group, or has only one unit.",
        quiet=True,
    )
    rest = Section("The other methods", [_table([model]) for model in others])
    return Section("Reliance on each attribute", [lead, *blocks, key, rest] if blocks else [])


def _table(models: Sequence[ModelMetrics]) -> Table:
    first = models[0].metrics
    columns: list[Cell | str] = ["Comparison", "Class", "Images", "Against"]
    for model in models:
        columns += [Cell(model.name, "shift", model.roles), "Verdict"]
    rows = []
    for row in first.reliance:
        sides = "higher against lower" if row.value is None else f"{row.value} against {row.versus or 'the rest'}"
        cells: list[Entry] = [f"{row.attribute} {sides}", row.label, row.n, Number(row.other_n, style="count")]
        for model in models:
            cells += _shift_cells(counterpart(row, model.metrics))
        rows.append(cells)
    score = f"“{first.positive}”" if first.positive else "each image’s own class"
    return Table(f"Shifts in the score for {score}, strongest first", columns, rows)


def _shift_cells(row: Reliance | None) -> list[Entry]:
    if row is None:
        return [Number(None), ""]
    verdict = Cell(SHIFT_VERDICTS[row.verdict], marked=row.verdict == "relies")
    return [Number(row.shift, row.interval if row.tested else None), verdict]
