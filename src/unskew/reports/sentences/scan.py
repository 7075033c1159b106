"""The summary of `scan`, and the wording of its tables."""

import shlex

from unskew.metrics.intervals import ALPHA
from unskew.reports.wording import UNDEFINED, count, from_units, joined
from unskew.results import Scan, ShortcutCandidate

FEW_UNITS = 100
NOT_SEARCHED = "There are no images, so their properties were not measured and near-duplicates were not searched for."


def sentences(found: Scan) -> list[str]:
    flagged = [one for one in found.candidates if one.flagged]
    scope = f"{count(found.n, 'training and validation row')}{from_units(found.units)}"
    if not flagged:
        return _nothing(found, scope)
    first, *others = flagged
    more = f" So could {joined(f'“{one.name}”' for one in others)}." if others else ""
    opening = f"A model could use “{first.name}” as a shortcut.{more}"
    if first.determines_label:
        return [
            opening,
            f"“{first.name}” determines the label of all {scope}.",
            "No method can tell it from the label. Prepare the images of every class in the same way, or add images in "
            "which the two disagree.",
        ]
    source = "images" if found.has_images else "features"
    return [
        opening,
        f"On {scope}, “{first.name}” predicts the label with an AUROC of {auroc(first.association)}. Within a "
        f"class, the {source} predict it with an AUROC of {auroc(first.detectability)}. Chance is 0.50.",
        f"Only you can say whether that is legitimate. If it is not, run unskew compare with "
        f"{shlex.join(first.flags)}, which shows whether a model relies on it and tries the remedies.",
    ]


def _nothing(found: Scan, scope: str) -> list[str]:
    opening = "No candidate is flagged." if found.candidates else "No column could be scored."
    if unclear := [f"“{one.name}”" for one in found.candidates if one.determines_label]:
        opening += f" The label follows from {joined(unclear)}, and a scan cannot tell whether that is a shortcut."
    missed = "one that no column records, or that these features do not show, would be missed"
    if (found.units or found.n) < FEW_UNITS:
        missed = f"with so few {'units' if found.units else 'rows'}, even a strong one can be missed"
    return [
        opening,
        f"{count(len(found.candidates), 'candidate was', 'candidates were')} tested on {scope}.",
        f"Do not take that as proof that there is no shortcut: {missed}. Run unskew compare, and then unskew discover.",
    ]


def auroc(value: float | None) -> str:
    return UNDEFINED if value is None else f"{value:.2f}"


def finding(one: ShortcutCandidate) -> str:
    """Say in a few words which of the two tests a candidate passed."""
    if one.determines_label:
        return "flagged; determines the label" if one.flagged else "determines the label"
    if one.flagged:
        return "flagged"
    if one.association_p_value <= ALPHA:
        return "follows the label; " + ("cannot be tested" if one.detectability is None else "not detected")
    is_detected = one.detectability_p_value is not None and one.detectability_p_value <= ALPHA
    return "detected; no association found" if is_detected else "nothing found"
