"""The summary of `discover`."""

from unskew.reports.wording import count, estimate, percent
from unskew.results import Discovery
from unskew.runs import layout

FEW_ERRORS = 20


def sentences(found: Discovery) -> list[str]:
    confirmed = [one for one in found.slices if one.confirmed]
    if not confirmed:
        return _nothing(found)
    first, *others = confirmed
    match = next((f", where {m.column} is more often “{m.value}”" for m in first.matches if m.inside > m.outside), "")
    more = f", and on {count(len(others), 'other slice')}" if others else ""
    return [
        f"The model fails on a slice of the class “{first.label}”{match}{more}.",
        f"On {count(first.n, 'held-out image')} of that slice it scores {estimate(first.accuracy, first.interval)}, "
        f"against {percent(first.class_accuracy)} of {first.class_n:,} in the whole class.",
        "Look at the slice’s images for what they share, and for wrong labels; then run unskew compare on this run’s "
        f"{layout.SPLITS} with --attribute slice.",
    ]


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
        f"The model makes {count(found.errors, 'error')} on {count(rows, 'validation image')}.",
        f"Do not take that as proof that there is no weak group: {missed}.",
    ]
