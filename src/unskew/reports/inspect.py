"""What `inspect` prints."""

from unskew.reports.blocks import Block, Bullets, Cell, Entry, Headline, Number, Table, Text
from unskew.reports.provenance import sizes
from unskew.reports.wording import count
from unskew.results import AttributeStrength, Inspection

WARNED_IMAGES = 20  # the warning about unreadable images lists only this many


def blocks(inspection: Inspection) -> list[Block]:
    shown: list[Block] = [sizes(inspection.splits)]
    if inspection.positive is not None:
        shown.append(Text(f"The positive class is “{inspection.positive}”. --positive names another."))
    attributes = [(strength.attribute, strength) for strength in inspection.attributes]
    suggestions = [(suggestion.flag, suggestion) for suggestion in inspection.suggestions]
    if attributes:
        shown.append(_strengths("Predicting the label from one attribute alone", "Attribute", attributes))
    if suggestions:
        shown.append(_strengths("Other columns that predict the label", "Flag", [*suggestions]))
    if len(inspection.unreadable) > WARNED_IMAGES:
        shown += [Text("All the images that cannot be read:"), Bullets(inspection.unreadable)]
    return [
        *shown,
        Headline(f"{count(len(inspection.warnings), 'warning')}." if inspection.warnings else "No warnings."),
        Text("To rank every column and image property as a possible shortcut, run unskew scan on the same data."),
    ]


def _strengths(title: str, header: str, named: list[tuple[str, AttributeStrength]]) -> Table:
    rows: list[list[Entry]] = []
    for name, strength in named:
        accuracies = map(Number, (strength.accuracy, strength.baseline, strength.balanced_accuracy))
        cell = Cell(name, f"for {strength.finding}" if strength.finding else "")
        rows.append([cell, *accuracies, Number(strength.cramers_v, style="score")])
    columns = [header, "Accuracy", "Largest class", "Class-balanced", "Cramér's V"]
    return Table(f"{title}, on {count(named[0][1].n, 'training row')}", columns, rows)
