"""Reading the findings of multi-label data, from a column each or from one column of lists."""

from collections import Counter

import numpy as np
import pandas as pd

from unskew import feedback
from unskew.data.cells import TEXT, category, map_flag, normalize
from unskew.data.labels import NEGATIVE_WORDS, POSITIVE_WORDS
from unskew.data.multi_label import MASKED, NEGATIVE, POSITIVE, rarest_finding
from unskew.data.settings import USER_MIN_GROUP, MultiLabelSettings, TableSettings
from unskew.errors import UnskewError, did_you_mean, listing, quoted
from unskew.io.labels import MISSING_MARKERS, Labels
from unskew.io.lists import NO_FINDING, split_lists
from unskew.io.shaping import BLANK, list_counts
from unskew.io.tables import Table

LABEL = "label:"  # in a run's tables, the prefix of each finding's column
MAX_FINDINGS = 100
_UNCERTAIN = {"", "-1", "u", "uncertain", "unsure", "unknown", "equivocal", "indeterminate", *MISSING_MARKERS}


def is_multi_label(table: Table, settings: TableSettings) -> bool:
    """Return whether the flags ask for several findings, or name no label and the table is a multi-label run's."""
    return settings.is_multi_label or (not settings.label and bool(_run_columns(table)))


def read_findings(table: Table, settings: TableSettings) -> Labels:
    """Read a column of `POSITIVE`, `NEGATIVE` or `MASKED` for each finding."""
    if not isinstance(settings, MultiLabelSettings):
        raise UnskewError(f"{table.name} has several findings, and this command takes one. Name it with --label.")
    if not settings.is_multi_label:
        columns = _run_columns(table)
        findings = {name: read_finding(table, column, None) for name, column in columns.items()}
    elif len(settings.label) > 1:
        headers = [table.column(name, "--label") for name in settings.label]
        if len(set(headers)) < len(headers):
            raise UnskewError("--label names a column twice. Give each finding once.")
        columns = {header.removeprefix(LABEL): header for header in headers}
        findings = {name: read_finding(table, column, settings.positive) for name, column in columns.items()}
    else:
        columns = {"": table.column(settings.label_column, "--label")}
        findings = _from_lists(table, columns[""], settings)
    if len(findings) > MAX_FINDINGS:
        raise UnskewError(
            f"{table.name} has {len(findings):,} findings, and a run takes at most {MAX_FINDINGS}. Name fewer."
        )
    frame = pd.DataFrame(findings, index=table.cells.index).astype(np.int8)
    if masked := [f"{name} ({count:,})" for name, count in (frame == MASKED).sum().items() if count]:
        feedback.note(f"Blank and uncertain labels are masked, and do not count as negative: {listing(masked)}.")
    return Labels(rarest_finding(frame), list(columns.values()), findings=frame)


def finding_columns(findings: pd.DataFrame) -> pd.DataFrame:
    """Return the findings as a run's tables hold them: 1, 0 or a blank."""
    return findings.astype(TEXT).replace(str(MASKED), "").add_prefix(LABEL)


def _run_columns(table: Table) -> dict[str, str]:
    return {header[len(LABEL) :]: header for header in table.cells.columns if header.lower().startswith(LABEL)}


def read_finding(table: Table, column: str, positive: str | None) -> pd.Series:
    """Read one column of values such as 1 and 0, or yes and no."""
    cells = table.values(column)
    codes = dict.fromkeys((*NEGATIVE_WORDS, "n", "f", "-"), NEGATIVE) | dict.fromkeys(POSITIVE_WORDS, POSITIVE)
    if positive is not None:
        codes = dict.fromkeys(map(normalize, cells.unique()), NEGATIVE)
    codes |= dict.fromkeys(_UNCERTAIN, MASKED) | ({normalize(category(positive)): POSITIVE} if positive else {})
    values = cells.map({cell: codes.get(normalize(cell)) for cell in cells.unique()})
    if (unknown := values.isna()).any():
        example = map_flag(column, f"{cells[unknown].iloc[0]}=1")
        raise UnskewError(
            f"{table.locate(unknown)}: with several labels, each must be 1, 0, or blank or -1 if unknown, and {column} "
            f"holds: {list_counts(cells)}. Recode it, as in {example}, or name the positive value with --positive."
        )
    if (values == MASKED).any() and not (values == NEGATIVE).any():
        raise UnskewError(
            f"{column} has no negative rows, because blank and uncertain labels are masked. It holds: "
            f"{list_counts(cells)}. If they mean no, add {map_flag(column, f'{cells[values < 0].iloc[0] or BLANK}=0')}."
        )
    return values


def _from_lists(table: Table, column: str, settings: TableSettings) -> dict[str, pd.Series]:
    """Read cells such as `Edema|Effusion`. A finding that ends in a question mark is uncertain."""
    cells = table.cells[column]  # as they are written, since 1,0 is a list here and no number
    cell_counts = cells.value_counts()
    known_cells = [cell for cell in cell_counts.index if normalize(category(cell)) not in _UNCERTAIN]
    listed: dict[str, dict[str, int]] = {}  # by cell, the value of each finding that it mentions
    spellings: Counter[str] = Counter()
    for cell, parts in split_lists(known_cells, column, settings.asked_findings).items():
        values = {category(part.rstrip("? ")): MASKED if part.endswith("?") else POSITIVE for part in parts}
        listed[cell] = {normalize(name): value for name, value in values.items()}
        spellings.update(dict.fromkeys(values, cell_counts[cell]))
    names = {normalize(name): name for name, _ in reversed(spellings.most_common())}
    if (unknown := ~cells.isin(listed)).any():
        feedback.warn(
            f"{table.locate(unknown)}: {column} is blank or uncertain, so the row is masked for every finding. "
            f"If a blank means no finding, add {map_flag(column, 'blank=No Finding')}."
        )

    def values_of(key: str) -> pd.Series:
        return cells.map({cell: mentioned.get(key, NEGATIVE) for cell, mentioned in listed.items()}).fillna(MASKED)

    if asked := list(dict.fromkeys(normalize(category(name)) for name in settings.asked_findings)):
        for name in (name for name in settings.asked_findings if normalize(category(name)) not in names):
            known = sorted(names.values())
            raise UnskewError(
                f"--finding {name} is not in {column}. It lists: {quoted(known, most=20)}.{did_you_mean(name, known)}"
            )
        return {names[key]: values_of(key) for key in asked}
    min_group, counts = settings.min_group or USER_MIN_GROUP, Counter[str]()
    for name, count in spellings.items():
        counts[normalize(name)] += count
    keys = sorted(set(names) - NO_FINDING)
    rare = [names[key] for key in keys if counts[key] < min_group]
    if len(rare) == len(keys):
        raise UnskewError(
            f"No finding in {column} has {min_group} rows (--min-group). --multi-label needs cells such as "
            f"Edema|Effusion, and {column} holds: {list_counts(cells)}."
        )
    if rare:
        feedback.warn(
            f"These findings have fewer than {min_group} rows (--min-group), and are left out: {quoted(rare)}."
        )
    return {names[key]: values_of(key) for key in keys if counts[key] >= min_group}
