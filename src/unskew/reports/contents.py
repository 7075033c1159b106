"""What a report holds: its heading, the answer, and then the details. Each command's own module supplies them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from unskew.reports import (
    annotate,
    audit,
    clinical,
    compare,
    discover,
    explain,
    groups,
    multi_label,
    pretrain,
    provenance,
    reliance,
    reproduce,
    scan,
)
from unskew.reports.answers import Answer, paragraph
from unskew.reports.blocks import Block, Gallery, Heatmaps, Part, Section, Text
from unskew.reports.models import ComparedMethods, ModelMetrics
from unskew.reports.wording import count, file_name, joined
from unskew.runs.reading import Run
from unskew.runs.record import AnyRecord, AuditRecord, CompareRecord, MultiLabelRecord, PretrainRecord, TrainRecord

# Each command's title, and its module. A module has `answer(record)` and `details(run, record, images=...)`.
COMMANDS: dict[str, tuple[str, ModuleType]] = {
    "train": ("Training", compare),
    "compare": ("Comparison", compare),
    "audit": ("Audit", audit),
    "scan": ("Scan", scan),
    "annotate": ("Annotation", annotate),
    "discover": ("Slices", discover),
    "explain": ("Heatmaps", explain),
    "pretrain": ("Pretraining", pretrain),
    "reproduce": ("Reproduction", reproduce),
    "multi-label train": ("Multi-label training", multi_label),
    "multi-label compare": ("Multi-label comparison", multi_label),
    "multi-label audit": ("Multi-label audit", multi_label),
}
PICTURES_WARNING = (
    "The details below contain pictures from the data. They may show burned-in text, such as a patient’s name or a "
    "date, so check them before you share this page. Its last section says how to leave them out."
)


@dataclass(frozen=True)
class Heading:
    kind: str
    title: str
    facts: list[str]


def heading(runs: Sequence[Run]) -> Heading:
    names = list(_named(runs))
    if len(runs) > 1:
        return Heading("Side by side", count(len(runs), "run"), names)
    record = runs[0].record
    facts = [f"run {names[0]}"] if record.results.folder else []
    return Heading(COMMANDS[record.command][0], file_name(record.data.name), [*facts, *_about(record)])


def answer(record: AnyRecord) -> Answer:
    """Return a run's first screen. The terminal prints it too."""
    own: Answer = COMMANDS[record.command][1].answer(record)
    overlap = Part("Take care", paragraph(provenance.overlap_warning(record)))
    inferred = [annotate.inference_sentence(attribute) for attribute in getattr(record.results, "inferred", [])]
    return replace(own, parts=[overlap, Part("Inferred groups", paragraph(*inferred)), *own.parts])


def blocks(runs: Sequence[Run], *, images: bool = True) -> list[Block]:
    """Return the whole report of one run, or of several side by side."""
    named = _named(runs)
    records = {name: run.record for name, run in named.items()}
    first_screen: list[Block] = []
    if len(runs) == 1:
        [record] = records.values()
        opening = answer(record)
        first_screen += opening.blocks
        details = [Section("What to run next", opening.next_step)]
        details += COMMANDS[record.command][1].details(runs[0], record, images=images)
        details += [provenance.skipped(record.data)] if images else []
    else:
        first_screen += [Part(name, [Text(answer(record).headline)]) for name, record in records.items()]
        details = _side_by_side(named)
    has_pictures = images and _has_pictures(details)
    if has_pictures:
        first_screen.append(Text(PICTURES_WARNING, quiet=True))
    warnings = provenance.warnings(records, images=images)
    return [*first_screen, warnings, *details, provenance.rerun(records, has_pictures=has_pictures)]


def _side_by_side(runs: Mapping[str, Run]) -> list[Section]:
    answers, models, pretrained = [], [], {}
    for name, run in runs.items():
        record = run.record
        title = f"{name}: unskew {record.command} on {file_name(record.data.name)}"
        own = answer(record).blocks
        if record.command == "scan":
            own.append(scan.ranking(record.results.candidates))
        elif record.command == "discover":
            own.append(discover.overview(record.results))
        answers.append(Section(title, own))
        models += _main_models(name, record)
        if isinstance(record, PretrainRecord):
            pretrained[name] = pretrain.Pretrained(record, run.history())
    sections = [Section("Each run’s answer", answers), *pretrain.curves(pretrained)]
    if not models:
        return sections
    lead = "A comparison appears with its baseline and its saved model. Lines are 95% intervals."
    return [
        replace(groups.worst_groups(models, lead), expanded=True),
        *sections,
        reliance.section([[model] for model in models]),
        groups.by_group(models, "Models that were evaluated on the same groups list them in the same order."),
        groups.averages(models),
        *clinical.sections(models),
    ]


def _main_models(name: str, record: AnyRecord) -> list[ModelMetrics]:
    if isinstance(record, AuditRecord):
        models = audit.models_of(record)
        return [replace(model, name=f"{name}: {model.name}" if len(models) > 1 else name) for model in models]
    if isinstance(record, TrainRecord | CompareRecord):
        compared = ComparedMethods.of(record)
        return [replace(compared.model(method), name=f"{name}: {method}") for method in compared.main]
    return []


def _has_pictures(blocks: Iterable[Block]) -> bool:
    return any(
        _has_pictures(block.blocks) if isinstance(block, Section) else isinstance(block, Gallery | Heatmaps)
        for block in blocks
    )


def _about(record: AnyRecord) -> list[str]:
    if record.command == "reproduce":
        return [record.results.title, f"{record.results.scale} scale", record.results.hardware]
    data, facts = record.data, []
    if isinstance(record, MultiLabelRecord):
        facts.append(count(len(record.findings), "finding"))
    elif len(data.classes) > 1:
        label = record.settings.get("label")
        facts.append(
            count(len(data.classes), "class", "classes") + ("" if label in (None, "label") else f" of {label}")
        )
    if data.attributes and record.command != "discover":
        hidden = ", in testing only" if record.settings.get("blind") else ""
        facts.append(f"examined by {joined(data.attributes)}{hidden}")
    if model := getattr(record, "model", None):
        facts.append(f"model {model.architecture.name}")
    return facts


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """Name each run after its folder, with enough parent folders to make it unique. Repeats are numbered."""
    paths = []
    for number, run in enumerate(runs, start=1):
        folder = run.record.results.folder
        # Symbolic links must not be resolved.
        paths.append(Path(os.path.abspath(folder)).parts if folder else (f"run {number}",))  # noqa: PTH100
    named = {}
    for index, parts in enumerate(paths):
        depth = 1
        while any(other != parts and other[-depth:] == parts[-depth:] for other in paths):
            depth += 1
        repeat = paths[:index].count(parts)
        named[Path(*parts[-depth:]).as_posix() + (f" ({repeat + 1})" if repeat else "")] = runs[index]
    return named
