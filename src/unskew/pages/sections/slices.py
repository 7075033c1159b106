"""What `discover` found."""

import shlex

from unskew.pages.blocks import Block, Cell, Command, Facts, Gallery, Section, Table, Text, accuracy_cell
from unskew.pages.sections.examples import pictures
from unskew.pages.wording import count, estimate, percent
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import DiscoverRecord, Example
from unskew.runs.results import Discovery, Slice

FEW_ERRORS = 20


def sentences(found: Discovery) -> list[str]:
    confirmed = [one for one in found.slices if one.confirmed]
    if not confirmed:
        tried = f"none of {count(len(found.slices), 'proposed slice')} held up on fresh rows"
        caution = (
            "with so few errors only a glaring one could have shown"
            if found.errors < FEW_ERRORS
            else ("a small one, or one that the encoder cannot see, would have been missed")
        )
        return [
            f"Nothing found: {tried if found.slices else 'the errors do not gather in any part of a class'}.",
            f"The model makes {count(found.errors, 'error')} on "
            f"{count(found.fitting_rows + found.confirming_rows, 'validation image')}.",
            f"Do not take that as proof that there is no weak group: {caution}.",
        ]
    first = confirmed[0]
    match = f", where {first.matches[0].column} is often {first.matches[0].value}" if first.matches else ""
    others = f"; {count(len(confirmed) - 1, 'other slice')} held up too" if len(confirmed) > 1 else ""
    return [
        f"The model fails on a part of the class “{first.label}” ({first.id}{match}){others}.",
        f"On {count(first.n, 'fresh image')} of that slice it scores {estimate(first.accuracy, first.interval)}, "
        f"against {percent(first.class_accuracy)} on all {first.class_n:,} of the class.",
        "Look at the slice’s images for what they share, and for wrong labels; then give unskew compare the "
        f"{layout.SPLITS} of this run, with --attribute slice.",
    ]


def sections(run: Run, record: DiscoverRecord, *, images: bool) -> list[Section]:
    found = record.results
    lead = Text(
        f"Slices were proposed on {count(found.fitting_rows, 'validation image')}, and judged on "
        f"{found.confirming_rows:,} others. A slice is confirmed at the 5% level, allowing for the number tried. "
        "The test images were only assigned to slices."
    )
    if not found.slices:
        return [Section("Slices", [lead])]
    rows = [
        [
            Cell(one.id, one.label, tags=("confirmed",) * one.confirmed),
            Cell(f"{one.n:,}", f"of {one.class_n:,}"),
            accuracy_cell(one.accuracy, one.interval),
            accuracy_cell(one.class_accuracy, one.class_interval),
            Cell(f"{one.p_value:.3f}" if one.p_value >= 0.001 else "below 0.001"),
        ]
        for one in found.slices
    ]
    columns = [*map(Cell, ("Slice", "Images", "Accuracy", "Whole class", "p-value"))]
    command = ["unskew", "compare", str(found.folder / layout.SPLITS), "--attribute", "slice"]
    use = f"{layout.SLICES} gives every row’s slice, and {layout.SPLITS} is the run’s table with that column joined."
    return [
        Section("Slices", [lead, Table("On the confirming images, with 95% intervals", columns, rows)]),
        *(_one(run, record, one, images=images) for one in found.slices),
        Section("Train past them", [Text(use), Command(shlex.join(command))]),
    ]


def _one(run: Run, record: DiscoverRecord, one: Slice, *, images: bool) -> Section:
    verdict = (
        "It held up on fresh images." if one.confirmed else "It did not hold up on fresh images, and may be chance."
    )
    blocks: list[Block] = [Text(f"{verdict} Training has {count(one.train_n, 'image')} like these.")]
    facts = [
        (
            f"{match.column} is {match.value}",
            f"{percent(match.inside)} of the slice, {percent(match.outside)} of the rest",
        )
        for match in one.matches
    ]
    blocks.append(
        Facts(facts, "Columns that match it") if facts else Text("No column of the table matches it.", quiet=True)
    )
    if images and (kept := record.pictures.get(one.id)):
        galleries = (("Typical of the slice", kept.typical), ("The rest of its class", kept.rest))
        blocks += [Gallery(title, pictures(run, examples, _caption)) for title, examples in galleries if examples]
    return Section(f"{one.id}: {one.label}", blocks)


def _caption(example: Example) -> str:
    return "Right" if example.prediction == example.label else f"Called “{example.prediction}”"
