"""What `discover` found."""

from collections.abc import Mapping

from unskew.reports.blocks import (
    Bar,
    Block,
    Cell,
    Collapsible,
    Command,
    Facts,
    Gallery,
    Intervals,
    Panel,
    Section,
    Text,
)
from unskew.reports.sections.examples import pictures
from unskew.reports.sentences.discovery import WORDS_CAVEAT, compare_command, rule_text, words_text
from unskew.reports.wording import count, percent
from unskew.results import Discovery, Example, Slice, SliceRule
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import DiscoverRecord


def overview(discoveries: Mapping[str, Discovery]) -> Section:
    """Plot each slice's accuracy beside that of its class, for one run or several."""
    blocks: list[Block] = [
        Text(
            "A slice is a part of one class whose images have something in common. It is confirmed if its failure "
            "holds, at the 5% level, on images that played no part in proposing it; p is corrected for the number of "
            "slices tried."
        )
    ]
    for name, found in discoveries.items():
        if len(discoveries) > 1:
            blocks.append(Facts([], name))
        search = (
            f"The model of the run “{found.source.name}” was searched on "
            f"{count(found.fitting_rows, f'{found.searched} image')}, with {found.confirming_rows:,} others held out."
        )
        if found.slices:
            blocks.append(Text(f"{search} The plots show accuracies on those, with 95% intervals."))
            blocks.append(Intervals([_panel(one) for one in found.slices]))
        else:
            blocks.append(Text(f"{search} No slice was proposed."))
        if found.searched != "audited":
            blocks.append(Text("The table’s test images were not used.", quiet=True))
    return Section("Slices", blocks if discoveries else [])


def details(run: Run, record: DiscoverRecord, *, images: bool) -> list[Section]:
    """Return a section for each confirmed slice. The others may be due to chance, so they are collapsed."""
    found = record.results
    described = [(one, _described(run, record, one, images=images)) for one in found.slices]
    confirmed = [Section(_title(one), blocks) for one, blocks in described if one.confirmed]
    doubtful: list[Block] = [Collapsible(_title(one), blocks) for one, blocks in described if not one.confirmed]
    if doubtful:
        doubtful.insert(0, Text("The held-out images did not confirm these. They may be chance or label noise."))
    use = f"{layout.SLICES} gives every row’s slice, and {layout.SPLITS} is the run’s table with that column added."
    remedy: list[Block] = [Text(use), Command(compare_command(record))]
    return [*confirmed, Section("Not confirmed", doubtful), Section("Look for a remedy", remedy if confirmed else [])]


def _title(one: Slice) -> str:
    return f"{one.id}, in the class “{one.label}”"


def _panel(one: Slice) -> Panel:
    chance = f"p = {one.p_value:.3f}" if one.p_value >= 0.001 else "p < 0.001"
    bars = [
        Bar(Cell("The slice", f"n = {one.n:,}"), one.accuracy, one.interval, "confirmed" * one.confirmed),
        Bar(Cell(f"All of “{one.label}”", f"n = {one.class_n:,}"), one.class_accuracy, one.class_interval),
    ]
    return Panel(Cell(one.id, chance, ("confirmed" if one.confirmed else "unconfirmed",)), bars)


def _described(run: Run, record: DiscoverRecord, one: Slice, *, images: bool) -> list[Block]:
    matches = [
        f"In {percent(match.inside)} of it, {match.column} is “{match.value}”, against {percent(match.outside)} of "
        "the rest of its class."
        for match in one.matches
    ]
    facts = matches or ["No column of the table matches it."]
    if one.train_n or record.results.searched != "audited":
        facts.insert(0, f"The slice holds {count(one.train_n, 'training image')}.")
    blocks: list[Block] = [Text(_rule(one.rule))] if one.rule else []
    blocks.append(Text(" ".join(facts)))
    if record.results.described:
        blocks.append(Text(f"In words: {words_text(one)}."))
        blocks += [Text(WORDS_CAVEAT, quiet=True)] if one.words else []
    if images and (kept := record.pictures.get(one.id)):
        galleries = (("Typical of the slice", kept.typical), ("The rest of its class", kept.rest))
        blocks += [Gallery(title, pictures(run, shown, _caption), large=True) for title, shown in galleries if shown]
        if one.rule and one.rule.box and kept.typical:
            blocks.append(Text("The orange outline shows the region. It is not part of the images.", quiet=True))
    return blocks


def _rule(rule: SliceRule) -> str:
    text = f"These are the images where {rule_text(rule)}."
    if rule.box is None:
        return text
    left, top, right, bottom = rule.box
    text += (
        f" The region spans {left:.0%} to {right:.0%} of the width and {top:.0%} to {bottom:.0%} of the height, and "
        "pixel values run from 0 to 1."
    )
    if rule.heatmap_share is not None:
        text += (
            f" It covers {percent((right - left) * (bottom - top))} of the image, and holds "
            f"{percent(rule.heatmap_share)} of the model’s mean heatmap over a few images."
        )
    return text


def _caption(example: Example) -> str:
    if example.prediction == example.label:
        return "Model agrees with the label"
    return f"Model error: predicted “{example.prediction}”"
