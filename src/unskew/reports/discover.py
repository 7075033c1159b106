"""The report of `discover`. A slice is a set of images of one class that have something in common."""

import shlex

from unskew.reports.annotate import suggestion
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.blocks import Bar, Block, Cell, Command, Gallery, Intervals, Number, Part, Section, Text
from unskew.reports.provenance import pictures
from unskew.reports.wording import count, estimate, formatted, place, quoted
from unskew.results import Discovery, Example, Slice, SliceRule
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import DiscoverRecord

FEW_ERRORS = 20
MAX_SLICES = 4  # on the first screen
WORDS_CAVEAT = (
    "Whether the words are right. They are model-labelled guesses, which an image-text model found to fit a sample of "
    "the slice better than the rest of its class. Check them against the images."
)


def answer(record: DiscoverRecord) -> Answer:
    discovery = record.results
    confirmed = [weak for weak in discovery.slices if weak.confirmed]
    if not confirmed:
        return _nothing_found(discovery)
    first, *others = confirmed
    common = [
        f"{match.column} is more often “{match.value}”" for match in first.matches if match.inside > match.outside
    ]
    common += [_condition(first.rule)] if first.rule else []
    where = f", where {common[0]}" if common else ""
    more = f" It also fails on {count(len(others), 'other set')}." if others else ""
    action = (
        "Look at these images for what they share, and for wrong labels. If they share something that should not "
        "matter, compare the remedies with these sets, called slices, as the attribute."
    )
    parts = [
        advice(action),
        *(Part(weak.id, paragraph(_accuracy(weak), *_description(weak, discovery))) for weak in confirmed[:MAX_SLICES]),
        limits(
            "Why the model fails there. It may follow a shortcut, or these images may be harder or wrongly labelled.",
            WORDS_CAVEAT if any(weak.words for weak in discovery.slices) else "",
        ),
    ]
    headline = f"The model fails on a set of similar images labelled “{first.label}”{where}.{more}"
    lead = "If you can name what these images share, a hundred answers give a better attribute than the slices:"
    values = [first.words[0].replace(",", ""), "other"] if first.words else ["present", "absent"]
    check = suggestion(record, record.compare_flags, lead, "suspect", values)
    return Answer(headline, parts, [*_next_step(record), *check])


def _nothing_found(discovery: Discovery) -> Answer:
    reason = "the model’s errors are not concentrated in any part of a class"
    if discovery.slices:
        reason = f"{count(len(discovery.slices), 'set was', 'sets were')} suspected, but held-out images confirmed none"
    missed = "a small one, or one that does not show in the features, would be missed"
    if discovery.errors < FEW_ERRORS:
        missed = "with so few errors, only a very weak one could be detected"
    searched = count(discovery.fitting_rows + discovery.confirming_rows, f"{discovery.searched} image")
    parts = [
        Part("What was searched", paragraph(f"The model makes {count(discovery.errors, 'error')} on {searched}.")),
        limits(f"Do not take this as proof that there is no weak group: {missed}."),
    ]
    return Answer(f"Nothing was found: {reason}.", parts)


def _accuracy(weak: Slice) -> str:
    return (
        f"On {count(weak.n, 'held-out image')} of this set, accuracy is {estimate(weak.accuracy, weak.interval)}, "
        f"against {weak.class_accuracy:.1%} of all {weak.class_n:,} labelled “{weak.label}”."
    )


def _description(weak: Slice, discovery: Discovery) -> list[str]:
    sentences = [f"These are the images where {_condition(weak.rule)}."] if weak.rule else []
    sentences += [
        f"In {match.inside:.1%} of them, {match.column} is “{match.value}”, against {match.outside:.1%} of the rest of "
        "the class."
        for match in weak.matches
    ]
    if discovery.described:
        words = quoted(weak.words, most=len(weak.words)) or "no word stands out"
        sentences.append(f"A model-labelled guess at what they share: {words}.")
    return sentences


def _condition(rule: SliceRule) -> str:
    """Return the condition that defines a slice, such as "image.brightness is below 0.31"."""
    if isinstance(rule.value, str):
        return f"{rule.measurement} {rule.relation} “{rule.value}”"
    subject = rule.measurement
    if rule.box:
        left, top, right, bottom = rule.box
        subject = f"the {subject} of a region at the {place((left + right) / 2, (top + bottom) / 2)}"
    value = f"{rule.value:,.0f}" if abs(rule.value) >= 1000 else f"{rule.value:.3g}"
    return f"{subject} is {rule.relation} {value}"


def _next_step(record: DiscoverRecord) -> list[Block]:
    folder = record.results.folder
    if folder is None or record.data.is_in_memory:
        lead = "To look for a remedy, give this result’s slice_of_rows as the attributes of the Data, and run:"
        return [Text(lead), Command("unskew.compare(data)")]
    lead = f"{layout.SLICES} gives every row’s slice, and {layout.SPLITS} is the run’s table with that column added."
    words = ["unskew", "compare", str(folder / layout.SPLITS), "--attribute", "slice", *record.compare_flags]
    return [Text(lead), Command(shlex.join(words))]


def details(run: Run, record: DiscoverRecord, *, images: bool) -> list[Section]:
    """Return a section for each confirmed slice. The others may be due to chance, so they share one."""
    confirmed, doubtful = [], []
    for rank, weak in enumerate(record.results.slices):
        title = f"{weak.id}, in the class “{weak.label}”"
        blocks = _evidence(run, record, weak, images=images)
        if weak.confirmed:
            confirmed.append(Section(title, blocks, expanded=rank == 0))
        else:
            doubtful.append(Section(title, blocks))
    caveat = Text("The held-out images did not confirm these. They may be chance or label noise.")
    return [*confirmed, overview(record.results), Section("Not confirmed", [caveat, *doubtful] if doubtful else [])]


def overview(discovery: Discovery) -> Section:
    model = f"The model of the run “{discovery.source.name}”" if discovery.source else "The model"
    blocks = paragraph(
        f"{model} was searched on {count(discovery.fitting_rows, f'{discovery.searched} image')}, with "
        f"{discovery.confirming_rows:,} others held out.",
        "" if discovery.searched == "audited" else "The test images were not used.",
        "A slice is confirmed if its failure holds, at the 5% level, on the held-out images. Each p is corrected for "
        "the number of slices tried.",
    )
    panels = []
    for weak in discovery.slices:
        status = "confirmed" if weak.confirmed else "unconfirmed"
        inside = Bar(Cell("The slice", n=weak.n), Number(weak.accuracy, weak.interval), status)
        whole = Bar(Cell(f"All of “{weak.label}”", n=weak.class_n), Number(weak.class_accuracy, weak.class_interval))
        p_value = f"p = {formatted(weak.p_value, 'p-value')}".replace("= <", "<")
        panels.append((Cell(weak.id, p_value, (status,)), [inside, whole]))
    return Section("Slices", [*blocks, Intervals(panels)] if panels else blocks)


def _evidence(run: Run, record: DiscoverRecord, weak: Slice, *, images: bool) -> list[Block]:
    has_training_rows = weak.train_n or record.results.searched != "audited"
    blocks = paragraph(
        *_description(weak, record.results),
        "" if weak.matches else "No column of the table matches it.",
        f"The slice holds {count(weak.train_n, 'training image')}." if has_training_rows else "",
    )
    if weak.rule and weak.rule.box:
        left, top, right, bottom = weak.rule.box
        share = weak.rule.heatmap_share
        blocks += paragraph(
            f"The region spans {left:.0%} to {right:.0%} of the width and {top:.0%} to {bottom:.0%} of the height, and "
            "pixel values run from 0 to 1.",
            "" if share is None else f"It holds {share:.1%} of the model’s mean heatmap over a few images.",
            "An orange outline shows it, and is not part of the images." if images else "",
        )
    if images and (kept := record.pictures.get(weak.id)):
        galleries = (("Typical of the slice", kept.typical), ("The rest of its class", kept.rest))
        blocks += [Gallery(title, pictures(run, shown, _caption), large=True) for title, shown in galleries if shown]
    return blocks


def _caption(example: Example) -> str:
    if example.prediction == example.label:
        return "Model agrees with the label"
    return f"Model error: predicted “{example.prediction}”"
