"""What `scan` found."""

import shlex

from unskew.reports.blocks import Block, Cell, Charts, Command, Gallery, Section, Table, Text, long_table
from unskew.reports.scatter import candidate_plot
from unskew.reports.sections.examples import pictures
from unskew.reports.sentences.scan import NOT_SEARCHED, auroc, finding
from unskew.reports.wording import capital, count, percent
from unskew.results import NearDuplicate, Scan, ShortcutCandidate, ValueEvidence
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import ScanRecord


def sections(run: Run, record: ScanRecord, *, images: bool) -> list[Section]:
    found = record.results
    shown = [one for one in found.candidates if one.name in record.evidence]
    return [
        ranking(found),
        *(_evidence(run, one, record.evidence[one.name], images=images) for one in shown),
        _duplicates(run, record, images=images),
        _skipped(found),
    ]


def ranking(found: Scan, prefix: str = "") -> Section:
    def row(ranked: tuple[int, ShortcutCandidate]) -> list[Cell]:
        rank, one = ranked
        return [
            Cell(one.name),
            Cell(str(rank)),
            Cell(auroc(one.association), _p_value(one.association_p_value)),
            Cell(auroc(one.detectability), _p_value(one.detectability_p_value)),
            Cell(finding(one), marked=one.flagged),
        ]

    lead = Text(
        "Association is how well a candidate alone predicts the label. Detectability is how well frozen features "
        "predict the candidate among rows of one class, so that the label cannot stand in for it. Both are "
        "cross-validated AUROCs, for which chance is 0.5. Test rows were not used."
    )
    columns = [Cell(name) for name in ("Candidate", "Rank", "Association", "Detectability", "Finding")]
    table = Table("Candidates, highest risk first", columns, [])
    key = Text(
        "A candidate is flagged if both exceed chance at the 5% level. Each p is corrected for the number of "
        "candidates. A flag means that a model could use the candidate, not that it does or that it should not.",
        quiet=True,
    )
    plot = Charts([candidate_plot(found.candidates)], large=True)
    blocks = [lead, plot, *long_table(table, list(enumerate(found.candidates, start=1)), row), key]
    return Section(f"{prefix}Possible shortcuts", blocks if found.candidates else [])


def next_step(record: ScanRecord) -> Section:
    found = record.results
    lead = f"{layout.SPLITS} holds these rows with their splits, units and measured properties."
    if "--attribute" in found.compare_flags:
        lead += " To examine another candidate, give its name as --attribute."
    else:
        lead += " Without an attribute, compare infers the groups."
    if record.settings["model"] == "features" and not record.settings["features"]:
        lead += " First save your feature array as features.npy, with numpy.save."
    return Section("What to run next", [Text(lead), Command(found.command)])


def _p_value(p_value: float | None) -> str:
    return "" if p_value is None else f"p = {p_value:.3f}" if p_value >= 0.001 else "p < 0.001"


def _evidence(run: Run, one: ShortcutCandidate, values: list[ValueEvidence], *, images: bool) -> Section:
    classes = list(values[0].counts)

    def row(value: ValueEvidence) -> list[Cell]:
        total = sum(value.counts.values())
        if len(classes) <= 4:
            return [Cell(value.value), Cell(f"{total:,}"), *(Cell(percent(n / total)) for n in value.counts.values())]
        label = max(classes, key=value.counts.__getitem__)
        return [Cell(value.value), Cell(f"{total:,}"), Cell(label), Cell(percent(value.counts[label] / total))]

    headers = [f"Labelled “{name}”" for name in classes] if len(classes) <= 4 else ["Most common class", "Its share"]
    table = Table("The classes within each value", [Cell(name) for name in ("Value", "Rows", *headers)], [])
    blocks = long_table(table, values, row)
    for value in values if images else ():
        if shown := pictures(run, value.examples, lambda example: f"Labelled “{example.label}”"):
            blocks.append(Gallery(f"Where {one.name} is “{value.value}”", shown))
    blocks.append(Text(f"To use it in another command, add {shlex.join(one.flags)}", quiet=True))
    return Section(f"Flagged: {one.name}", blocks)


def _duplicates(run: Run, record: ScanRecord, *, images: bool) -> Section:
    title, pairs = "Near-duplicates across splits", record.results.duplicates

    def row(pair: NearDuplicate) -> list[Cell]:
        return [Cell(pair.path), Cell(pair.other), Cell(" and ".join(pair.splits)), Cell(f"{pair.similarity:.3f}")]

    limits = "The search finds resized and re-compressed copies, but not cropped, rotated or mirrored ones."
    if not pairs:
        return Section(title, [Text(f"None was found. {limits}" if record.results.has_images else NOT_SEARCHED)])
    remedy = "Remove one image of each pair, or move both into one split."
    blocks: list[Block] = [Text(f"{count(len(pairs), 'pair was', 'pairs were')} found. {remedy} {limits}")]
    if images:
        table = Table("", [Cell(name) for name in ("Image", "Its copy", "Splits", "Similarity")], [])
        shown = pictures(run, record.copies, lambda one: f"{capital(one.attributes['split'])}, labelled “{one.label}”")
        blocks += [Gallery("The first pairs, side by side", shown), *long_table(table, pairs, row)]
    return Section(title, blocks)


def _skipped(found: Scan) -> Section:
    table = Table("", [Cell("Column"), Cell("Reason")], [], words=(1,))
    blocks = long_table(table, list(found.skipped.items()), lambda pair: [Cell(pair[0]), Cell(f"It {pair[1]}.")])
    advice = Text("To scan a column that was taken for an identifier or text, name it with --attribute.", quiet=True)
    return Section("Skipped columns", [*blocks, advice] if found.skipped else [])
