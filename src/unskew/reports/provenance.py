"""The warnings, data, example images and settings of a run, and how to run it again."""

import json
import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from unskew.data.settings import FRAME_NAME
from unskew.reports.blocks import Block, Bullets, Cell, Command, Entry, Facts, Number, Picture, Section, Table, Text
from unskew.reports.models import group_key
from unskew.reports.wording import joined
from unskew.results import Example, SplitSizes
from unskew.runs.reading import Run
from unskew.runs.record import AnyRecord, DataSummary

# Patterns that remove the names of images and patients from warnings, for --no-images.
REDACTIONS = {
    r"^Units? .* (is|are) (?=in (train|validation) and in )": "At least one unit is ",
    r"(?<=in no class's folder): .*": ".",
    r"(?<=trained on) \(.*\)(?=, so results may look better)": "",
}
OVERLAP = re.compile(r"so results (will|may) look better")


def warnings(records: Mapping[str, AnyRecord], *, images: bool) -> Section:
    texts = []
    by_data: dict[str, list[str]] = {}
    for name, record in records.items():
        by_data.setdefault(record.data.fingerprint, []).append(name)
        for text in record.results.warnings:
            shown = text if images else _redacted(text)
            texts.append(f"{name}: {shown}" if len(records) > 1 else shown)
    if len(by_data) > 1:
        sets = "; ".join(f"{fingerprint[:12]} for {joined(names)}" for fingerprint, names in by_data.items())
        texts.insert(0, f"These runs did not use the same data, so they may not be comparable. Fingerprints: {sets}.")
    return Section("Warnings", [Bullets(texts)] if texts else [], expanded=len(by_data) > 1)


def _redacted(text: str) -> str:
    for pattern, replacement in REDACTIONS.items():
        text = re.sub(pattern, replacement, text, flags=re.DOTALL)
    return text


def overlap_warning(record: AnyRecord) -> str:
    """Repeat the one kind of warning that undermines every figure of the answer."""
    if not any(OVERLAP.search(text) for text in record.results.warnings):
        return ""
    return (
        "Some images or patients were used both to build the model and to evaluate it, so these results may look "
        "better than they are. The warnings say more."
    )


def sizes(splits: Mapping[str, SplitSizes]) -> Table:
    names = {group_key(group): group.name for split in splits.values() for group in split.groups}
    counts = [{group_key(group): group.n for group in split.groups} for split in splits.values()]
    rows: list[list[Entry]] = [
        [Cell(name), *(Number(split.get(key, 0), style="count", marked=not split.get(key)) for split in counts)]
        for key, name in names.items()
    ]
    columns = [Cell(name.capitalize(), n=split.n) for name, split in splits.items()]
    return Table("Images in each group", ["Group", *columns], rows)


def sizes_section(data: DataSummary) -> Section:
    table = sizes(data.splits)
    return Section("Group sizes", [table] if len(table.rows) > 1 else [])


def skipped(data: DataSummary) -> Section:
    rows = [[image.path, image.group or "", image.problem] for image in data.skipped]
    table = Table("Images that could not be read", ["Image", "Group", "Problem"], rows)
    return Section("Skipped images", [table] if rows else [])


def pictures(run: Run, examples: Sequence[Example], caption: Callable[[Example], str]) -> list[Picture]:
    return [
        Picture(run.picture(example), f"The image {example.path}", Cell(caption(example), example.path))
        for example in examples
    ]


def has_data_in_memory(record: AnyRecord) -> bool:
    """Return whether a run was given objects in Python, which no command line can name."""
    has_array = record.settings.get("model") == "features" and not record.settings.get("features")
    return not record.command_line or has_array or record.data.name.endswith(FRAME_NAME)


def rerun(records: Mapping[str, AnyRecord], *, has_pictures: bool) -> Section:
    blocks: list[Block] = [Text("The same data, settings, versions and machine give the same result.")]
    for name, record in records.items():
        own = _rerun(record)
        blocks += [Section(name, own)] if len(records) > 1 else own
    if has_pictures:
        [record] = records.values()
        command = 'unskew.report(result, out="shared.html", no_images=True)'
        if folder := record.results.folder:
            command = shlex.join(["unskew", "report", str(folder), "--no-images", "--out", "shared.html"])
        blocks += [Text("This writes the page without pictures and their paths:"), Command(command)]
    return Section("Run it again", blocks)


def _rerun(record: AnyRecord) -> list[Block]:
    blocks: list[Block] = []
    if record.command_line:
        lead = "Change --out to keep the original run."
        if has_data_in_memory(record):
            lead += " It was given its data in Python: save that, and name the files in this command."
        blocks += [Text(lead), Command(shlex.join(record.command_line))]
    versions = ", ".join(f"{package} {version}" for package, version in record.versions.items())
    settings = Facts([(name, _shown(value)) for name, value in record.settings.items()])
    facts = Facts([("Data fingerprint", record.data.fingerprint), ("Versions", versions)])
    return [*blocks, facts, Section("All settings", [settings])]


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
