"""The warnings of one run or of several."""

import re
from collections.abc import Mapping

from unskew.reports.blocks import Notices, Section
from unskew.reports.wording import joined
from unskew.runs.record import AnyRecord

# Patterns that remove the names of images and patients from warnings, for --no-images.
REDACTIONS = {
    r"^Units? .* (is|are) (?=in (train|validation) and in )": "At least one unit is ",
    r"(?<=in no class's folder): .*": ".",
    r"(?<=trained on) \(.*\)(?=, so results may look better)": "",
}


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
