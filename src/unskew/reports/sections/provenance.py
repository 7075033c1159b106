"""The warnings, data and settings of a run, and how to run it again."""

import json
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from unskew.reports.blocks import (
    OPEN_ROWS,
    Block,
    Cell,
    Collapsible,
    Command,
    Facts,
    Notices,
    Section,
    Table,
    Text,
    long_table,
)
from unskew.reports.model_metrics import GroupKey, group_key
from unskew.reports.sentences.reliance import has_data_in_memory
from unskew.reports.wording import joined
from unskew.runs.record import AnyRecord, DataSummary

# Patterns that remove the names of images and patients from warnings, for --no-images.
REDACTIONS = {
    r"^Units? .* (is|are) (?=in (train|validation) and in )": "At least one unit is ",
    r"(?<=in no class's folder): .*": ".",
    r"(?<=trained on) \(.*\)(?=, so results may look better)": "",
}


def sizes(data: DataSummary) -> Section:
    title = "Group sizes"
    names = {group_key(group): group.name for split in data.splits.values() for group in split.groups}
    if len(names) < 2:
        return Section(title, [])
    counts = [{group_key(group): group.n for group in split.groups} for split in data.splits.values()]

    def row(key: GroupKey) -> list[Cell]:
        return [Cell(names[key]), *(Cell(f"{split.get(key, 0):,}", marked=not split.get(key)) for split in counts)]

    keys, caption = list(names), "Images in each split"
    if len(keys) > 2 * OPEN_ROWS:
        keys.sort(key=lambda key: counts[0].get(key, 0))
        caption += ", the rarest groups first"
    columns = [Cell("Group"), *(Cell(name.capitalize(), f"{split.n:,} in all") for name, split in data.splits.items())]
    return Section(title, long_table(Table(caption, columns, []), keys, row))


def skipped(data: DataSummary) -> Section:
    """List the images that `--skip-unreadable` left out."""
    table = Table("Images that could not be read", [Cell("Image"), Cell("Group"), Cell("Problem")], [])
    blocks = long_table(table, data.skipped, lambda one: [Cell(one.path), Cell(one.group or ""), Cell(one.problem)])
    return Section("Skipped images", blocks if data.skipped else [])


def use(folder: Path) -> Section:
    lead = "Replace DATA with a table, a folder or a benchmark. Every method then starts from this encoder."
    command = shlex.join(["unskew", "compare", "DATA", "--model", str(folder)])
    return Section("Use this encoder", [Text(lead), Command(command)])


def rerun(records: Mapping[str, AnyRecord]) -> Section:
    blocks: list[Block] = [
        Text("The same data, versions and machine give the same result. Change --out to keep the original run.")
    ]
    for name, record in records.items():
        versions = ", ".join(f"{package} {version}" for package, version in record.versions.items())
        facts = Facts([("Data fingerprint", record.data.fingerprint), ("Versions", versions)])
        settings = Collapsible(
            "All settings", [Facts([(key, _shown(value)) for key, value in record.settings.items()])]
        )
        if len(records) > 1:
            blocks.append(Facts([], name))
        if has_data_in_memory(record):
            blocks.append(Text("This run was given its data in Python. Save it, and name the files in this command."))
        blocks += [Command(shlex.join(record.command_line)), facts, settings]
    return Section("Run it again", blocks)


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def notices(records: Mapping[str, AnyRecord], *, images: bool) -> Section:
    texts = _different_data_warning(records)
    for name, record in records.items():
        own = [text if images else _redacted(text) for text in record.results.warnings]
        texts += [f"{name}: {text}" if len(records) > 1 else text for text in own]
    return Section("Warnings", [Notices(texts)] if texts else [])


def _redacted(text: str) -> str:
    for pattern, replacement in REDACTIONS.items():
        text = re.sub(pattern, replacement, text, flags=re.DOTALL)
    return text


def _different_data_warning(records: Mapping[str, AnyRecord]) -> list[str]:
    by_data: dict[str, list[str]] = {}
    for name, record in records.items():
        by_data.setdefault(record.data.fingerprint, []).append(name)
    if len(by_data) == 1:
        return []
    sets = "; ".join(f"{fingerprint[:12]} for {joined(names)}" for fingerprint, names in by_data.items())
    return [f"These runs did not use the same data, so their results may not be comparable. Fingerprints: {sets}."]
