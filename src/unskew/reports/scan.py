"""The report of `scan`."""

import shlex
from collections.abc import Sequence

from unskew.metrics.intervals import ALPHA
from unskew.reports.annotate import suggestion
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.blocks import Block, Cell, Command, Entry, Gallery, Number, Part, Section, Table, Text
from unskew.reports.plots import Point, Scatter
from unskew.reports.provenance import pictures
from unskew.reports.wording import capital, count, joined, quoted
from unskew.results import Scan, ShortcutCandidate, ValueEvidence
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import ScanRecord

FEW_UNITS = 100
MAX_FLAGGED = 8  # on the first screen
MAX_CLASS_COLUMNS = 4
NOT_SEARCHED = "There are no images, so their properties were not measured and near-duplicates were not searched for."


def answer(record: ScanRecord) -> Answer:
    scan = record.results
    flagged = [candidate for candidate in scan.candidates if candidate.flagged]
    headline, action = _finding(scan, flagged)
    images = count(scan.n, "training and validation image")
    evidence = paragraph(f"{count(len(scan.candidates), 'candidate was', 'candidates were')} examined on {images}.")
    if flagged:
        columns = ["Possible shortcut", "Predicts the label", "Shows in the image"]
        evidence.append(Table("", columns, [_scores(candidate) for candidate in flagged[:MAX_FLAGGED]]))
        evidence.append(Text("A shortcut must do both. A score of 0.5 is chance, and 1 is perfect.", quiet=True))
    unclear = [candidate.name for candidate in scan.candidates if candidate.determines_label and not candidate.flagged]
    doubts = limits(
        "Whether a model does use these, or whether that would be wrong. No model was trained." if flagged else "",
        "Whether there is a shortcut that no column records, or that does not show in the features.",
        "With so little data, even a strong shortcut can be missed." if (scan.units or scan.n) < FEW_UNITS else "",
        f"The label follows from {quoted(unclear)}, and a scan cannot tell if that is a shortcut." if unclear else "",
        f"Anything about the columns that were skipped: {quoted(scan.skipped, most=6)}." if scan.skipped else "",
        "" if scan.has_images else NOT_SEARCHED,
    )
    parts = [advice(action), Part("What was found", evidence), _words(scan), Part("Copies", paragraph(_copies(scan)))]
    next_step = _next_step(record)
    if first_words := list(dict.fromkeys(words[0].replace(",", "") for words in scan.words.values() if words)):
        lead = "If those words name something that should not matter, a hundred answers make it an attribute:"
        values = [*first_words[:MAX_FLAGGED], "other"]
        next_step += suggestion(record, scan.compare_flags, lead, "scenery", values)
    return Answer(headline, [*parts, doubts], next_step)


def _words(scan: Scan) -> Part:
    rows = [[label, joined(words, most=len(words)) or "No word stands out."] for label, words in scan.words.items()]
    caveat = "These are model-labelled guesses. They may name the class itself, so check them against the images."
    blocks: list[Block] = [Table("", ["Class", "It goes with"], rows), Text(caveat, quiet=True)]
    return Part("What each class shows", blocks if rows else [])


def _finding(scan: Scan, flagged: Sequence[ShortcutCandidate]) -> tuple[str, str]:
    """Return the headline and the advice."""
    if not flagged:
        headline = "No possible shortcut was found." if scan.candidates else "No column could be scored."
        return headline, "Do not take that as proof that there is none. Train a model, and look for where it fails."
    first, *others = flagged
    headline = f"A model could use “{first.name}” as a shortcut."
    if others:
        headline += f" The same holds for {quoted(other.name for other in others)}."
    if first.determines_label:
        return headline, (
            f"“{first.name}” determines the label of every image, so no method can tell the two apart. Prepare the "
            "images of every class in the same way, or add images in which the two disagree."
        )
    return headline, (
        f"Decide whether “{first.name}” should bear on the label. If it should not, compare the remedies with it as "
        "the attribute, which also shows whether a model relies on it."
    )


def _copies(scan: Scan) -> str:
    if not scan.duplicates:
        return ""
    return (
        f"{count(len(scan.duplicates), 'pair was', 'pairs were')} found of nearly identical images in two splits, "
        "which makes results look better than they are. Remove one image of each pair, or move both into one split."
    )


def _next_step(record: ScanRecord) -> list[Block]:
    scan = record.results
    if not scan.command:
        lead = "To examine a candidate, give its column as the attributes of the Data, and run:"
        return [Text(lead), Command("unskew.compare(data)")]
    needs_array = record.settings.get("model") == "features" and not record.settings.get("features")
    sentences = [
        f"{layout.SPLITS} holds these rows with their splits, units and measured properties.",
        "To examine another candidate, give its name as --attribute." if "--attribute" in scan.compare_flags else "",
        "First save your feature array as features.npy, with numpy.save." if needs_array else "",
    ]
    return [*paragraph(*sentences), Command(scan.command)]


def _scores(candidate: ShortcutCandidate) -> list[Entry]:
    notes = [f"for {candidate.finding}"] if candidate.finding else []
    notes += [f"the same as {joined(candidate.same_as)}"] if candidate.same_as else []
    name = Cell(candidate.name, "; ".join(notes))
    return [name, Number(candidate.association, style="score"), Number(candidate.detectability, style="score")]


def _outcome(candidate: ShortcutCandidate) -> str:
    """Say in a few words which of the two tests a candidate passed."""
    if candidate.determines_label:
        return "flagged; determines the label" if candidate.flagged else "determines the label"
    if candidate.flagged:
        return "flagged"
    if candidate.association_p_value <= ALPHA:
        return "follows the label; " + ("cannot be tested" if candidate.detectability is None else "not detected")
    is_detected = candidate.detectability_p_value is not None and candidate.detectability_p_value <= ALPHA
    return "detected; no association found" if is_detected else "nothing found"


def details(run: Run, record: ScanRecord, *, images: bool) -> list[Section]:
    scan = record.results
    sections = [ranking(scan.candidates)]
    for candidate in scan.candidates:
        if values := record.evidence.get(candidate.name):
            blocks = [_classes_by_value(values), *(_examples(run, candidate.name, values) if images else [])]
            if scan.command:
                blocks.append(Text(f"To use it in another command, add {shlex.join(candidate.flags)}", quiet=True))
            sections.append(Section(f"Flagged: {candidate.name}", blocks))
    galleries = [
        Gallery(f"“{label}” with “{scan.words[label][0]}”", pictures(run, examples, lambda _: "A model-labelled guess"))
        for label, examples in record.described.items()
        if examples and images
    ]
    sections.append(Section("Images that fit each class’s first word", galleries, expanded=True))
    skipped = Table("", ["Column", "Reason"], [[name, f"It {reason}."] for name, reason in scan.skipped.items()])
    remedy = Text("To scan a column that was taken for an identifier or text, name it as an attribute.", quiet=True)
    return [
        *sections,
        Section("Near-duplicates across splits", _duplicates(run, record, images=images) if scan.has_images else []),
        Section("Skipped columns", [skipped, remedy] if scan.skipped else []),
    ]


def ranking(candidates: Sequence[ShortcutCandidate]) -> Section:
    lead = Text(
        "Association is how well a candidate alone predicts the label. Detectability is how well frozen features "
        "predict the candidate among rows of one class, so that the label cannot stand in for it. Both are "
        "cross-validated AUROCs, and test rows were not used. A candidate is flagged if both exceed chance at the 5% "
        "level. Each p is corrected for the number of candidates."
    )
    points = [
        Point(candidate.name, rank, (candidate.association, candidate.detectability), candidate.flagged)
        for rank, candidate in enumerate(candidates, start=1)
        if candidate.detectability is not None
    ]
    plot = Scatter(
        "Association against detectability",
        points,
        x="Association: AUROC of the label, from the candidate",
        y="Detectability: AUROC of the candidate, from features",
        note="Flagged candidates are orange diamonds",
    )
    rows: list[list[Entry]] = []
    for rank, candidate in enumerate(candidates, start=1):
        p_values = (
            Number(p, style="p-value") for p in (candidate.association_p_value, candidate.detectability_p_value)
        )
        rows.append([*_scores(candidate), *p_values, rank, Cell(_outcome(candidate), marked=candidate.flagged)])
    columns = ["Candidate", "Association", "Detectability", "Association p", "Detectability p", "Rank", "Outcome"]
    return Section("All candidates", [lead, plot, Table("Highest risk first", columns, rows)] if rows else [])


def _classes_by_value(values: Sequence[ValueEvidence]) -> Block:
    classes = list(values[0].counts)
    has_few_classes = len(classes) <= MAX_CLASS_COLUMNS
    rows: list[list[Entry]] = []
    for value in values:
        total = sum(value.counts.values())
        shares = {label: Number(n / total) for label, n in value.counts.items()}
        commonest = max(classes, key=value.counts.__getitem__)
        figures: list[Entry] = [*shares.values()] if has_few_classes else [commonest, shares[commonest]]
        rows.append([value.value, total, *figures])
    headers = [f"Labelled “{label}”" for label in classes] if has_few_classes else ["Most common class", "Its share"]
    return Table("The classes within each value", ["Value", "Rows", *headers], rows)


def _examples(run: Run, name: str, values: Sequence[ValueEvidence]) -> list[Block]:
    return [
        Gallery(
            f"Where {name} is “{value.value}”", pictures(run, value.examples, lambda image: f"Labelled “{image.label}”")
        )
        for value in values
        if value.examples
    ]


def _duplicates(run: Run, record: ScanRecord, *, images: bool) -> list[Block]:
    pairs = record.results.duplicates
    reach = "The search finds resized and re-compressed copies, but not cropped, rotated or mirrored ones."
    blocks = paragraph(_copies(record.results) or "None was found.", reach)
    if pairs and images:
        shown = pictures(
            run, record.copies, lambda copy: f"{capital(copy.attributes['split'])}, labelled “{copy.label}”"
        )
        rows: list[list[Entry]] = [
            [pair.path, pair.other, " and ".join(pair.splits), Number(pair.similarity, style="score")] for pair in pairs
        ]
        blocks += [
            Gallery("The first pairs, side by side", shown),
            Table("", ["Image", "Its copy", "Splits", "Similarity"], rows),
        ]
    return blocks
