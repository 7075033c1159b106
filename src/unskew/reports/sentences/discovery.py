"""The summary of `discover`."""

import shlex

from unskew.reports.wording import count, estimate, percent
from unskew.results import Discovery, Slice, SliceRule
from unskew.runs import layout
from unskew.runs.record import DiscoverRecord

FEW_ERRORS = 20
WORDS_CAVEAT = (
    "The words are model-labelled guesses: an image-text model found that they fit a sample of the slice better than "
    "the rest of its class. Check them against the images."
)
PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))


def sentences(found: Discovery) -> list[str]:
    confirmed = [one for one in found.slices if one.confirmed]
    if not confirmed:
        return _nothing(found)
    first, *others = confirmed
    match = next((f", where {m.column} is more often “{m.value}”" for m in first.matches if m.inside > m.outside), "")
    match = match or (f", where {rule_text(first.rule)}" if first.rule else "")
    guess = f" A model-labelled guess at what sets it apart: {words_text(first, most=3)}." if first.words else ""
    more = f", and on {count(len(others), 'other slice')}" if others else ""
    return [
        f"The model fails on a slice of the class “{first.label}”{match}{more}.{guess}",
        f"On {count(first.n, 'held-out image')} of that slice it scores {estimate(first.accuracy, first.interval)}, "
        f"against {percent(first.class_accuracy)} of {first.class_n:,} in the whole class.",
        "Look at the slice’s images for what they share, and for wrong labels; then run the unskew compare command "
        "below, which looks for a remedy with --attribute slice.",
    ]


def compare_command(record: DiscoverRecord) -> str:
    """Return the command that compares the remedies, with the slices as the attribute."""
    table = record.results.folder / layout.SPLITS
    return shlex.join(["unskew", "compare", str(table), "--attribute", "slice", *record.compare_flags])


def rule_text(rule: SliceRule) -> str:
    """Return the condition that defines a slice, such as "image.brightness is below 0.31"."""
    if isinstance(rule.value, str):
        return f"{rule.measurement} {rule.relation} “{rule.value}”"
    subject = rule.measurement
    if rule.box:
        left, top, right, bottom = rule.box
        subject = f"the {subject} of a region at the {PLACES[int(1.5 * (top + bottom))][int(1.5 * (left + right))]}"
    value = f"{rule.value:,.0f}" if abs(rule.value) >= 1000 else f"{rule.value:.3g}"
    return f"{subject} is {rule.relation} {value}"


def words_text(one: Slice, most: int | None = None) -> str:
    return ", ".join(f"“{word}”" for word in one.words[:most]) or "no word stands out"


def _nothing(found: Discovery) -> list[str]:
    reason = "the model’s errors are not concentrated in any part of a class"
    if found.slices:
        reason = f"{count(len(found.slices), 'slice was', 'slices were')} proposed, but held-out images confirmed none"
    missed = "a small one, or one that the encoder cannot see, would be missed"
    if found.errors < FEW_ERRORS:
        missed = "with so few errors, only a very weak one could be detected"
    rows = found.fitting_rows + found.confirming_rows
    return [
        f"Nothing was found: {reason}.",
        f"The model makes {count(found.errors, 'error')} on {count(rows, f'{found.searched} image')}.",
        f"Do not take that as proof that there is no weak group: {missed}.",
    ]
