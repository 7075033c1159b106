"""Filtering and recoding a table's rows with --where and --map."""

import json
import re
from collections.abc import Iterable

import pandas as pd

from unskew import feedback
from unskew.data.cells import blanks, category, map_distinct, map_flag, normalize
from unskew.data.settings import TableSettings
from unskew.errors import UnskewError, listing, quoted
from unskew.io.lists import is_bracketed, split_lists
from unskew.io.properties import FindImages, is_measured, with_properties
from unskew.io.tables import Table

BLANK = "blank"
DROP = "drop"
SHAPED_BY = "shaped_by"  # the column of a run's splits.csv that lists the flags already applied


def filter_and_recode(table: Table, settings: TableSettings, find_images: FindImages) -> Table:
    """Apply every --where, then every --map. Skip those that a run already applied, which could undo a label swap.

    Measured properties that the flags name become columns. Rows that another column filters out are not measured.
    """
    flags = _unapplied_flags(table, settings)
    named = [*(value for _, value in flags), *settings.attributes, settings.split or ""]
    for flag, value in flags:
        table = with_properties(table, named, find_images) if is_measured(value) else table
        table = (_where if flag == "--where" else _map)(table, value)
    return with_properties(_with_plain_lists(table, settings), named, find_images)


def _with_plain_lists(table: Table, settings: TableSettings) -> Table:
    """For --positive, rewrite labels that another tool wrote as lists, such as ['A', 'B'], to A|B."""
    if settings.positive is None or settings.is_multi_label or not (column := table.find(settings.label_column)):
        return table
    cells = [cell for cell in table.cells[column].unique() if cell]
    bracketed = [cell for cell in cells if is_bracketed(cell)]
    if not bracketed or match_value(settings.positive, bracketed):  # a class may be a range, such as [0, 10]
        return table
    lists = {cell: "|".join(names) or "none" for cell, names in split_lists(cells, column).items()}
    return table.with_column(column, map_distinct(table.cells[column], lambda cell: lists.get(cell, "")))


def with_applied_flags(table: Table, settings: TableSettings) -> Table:
    """Add the column that records the applied flags, so that reopening a run's splits.csv does not repeat them."""
    entries = [_entry(flag, value) for flag, value in _unapplied_flags(table, settings)]
    if not entries:
        return table
    before = table.cells.get(SHAPED_BY, blanks(table.cells.index))
    return table.with_column(SHAPED_BY, map_distinct(before, lambda cell: " ".join([cell, *entries]).strip()))


def match_value(typed: str, known: Iterable[str]) -> str | None:
    """Return the known value that the user typed, preferring an exact match to another case. `blank` matches ""."""
    wanted, values = category(typed), list(known)
    if wanted in values:
        return wanted
    alike = [value for value in values if normalize(value or BLANK) == normalize(wanted)]
    return alike[0] if len(alike) == 1 else None


def first_value(text: str, known: list[str]) -> tuple[str, str]:
    """Split a comma-separated list into its first value and the rest. A known value that has commas is taken whole."""
    parts = text.split(",")
    with_commas = [value for value in known if "," in value]  # so 1,0 is two values, and never the number 1
    longest = max((value.count(",") + 1 for value in with_commas), default=1)
    length = next((n for n in range(longest, 1, -1) if match_value(",".join(parts[:n]), with_commas) is not None), 1)
    return ",".join(parts[:length]), ",".join(parts[length:])


def list_counts(values: pd.Series) -> str:
    """List a column's values with their counts, for a message."""
    counts = values.value_counts()
    return listing((f'"{value}"' if value else BLANK) + f" ({count:,})" for value, count in counts.items())


def require_filled(table: Table, column: str) -> None:
    """Raise an error if the column has a blank cell."""
    if (blank := table.cells[column] == "").any():
        raise UnskewError(
            f"{table.locate(blank)}: {column} is blank. Leave such rows out with {map_flag(column, 'blank=drop')}."
        )


def _unapplied_flags(table: Table, settings: TableSettings) -> list[tuple[str, str]]:
    flags = [("--where", value) for value in settings.where] + [("--map", value) for value in settings.map]
    records = table.cells[SHAPED_BY].unique() if SHAPED_BY in table.cells else [""]
    return [flag for flag in flags if not all(_entry(*flag) in record for record in records)]


def _entry(flag: str, value: str) -> str:
    return json.dumps(f"{flag} {value}", ensure_ascii=False)


def _where(table: Table, condition: str) -> Table:
    if "=" not in condition:
        raise UnskewError(f"--where {condition} needs a column and its values, as in --where view=PA,AP.")
    name, wanted = table.parse(condition, "--where", "=")
    column = table.column(name, "--where")
    values = table.values(column)
    known = values.unique().tolist()
    matches: dict[str, str | None] = {}
    while wanted or not matches:
        typed, wanted = first_value(wanted, known)
        matches[typed.strip()] = match_value(typed, known)
    rows = values.isin([value for value in matches.values() if value is not None])
    if not rows.any():
        raise UnskewError(f"--where {condition} leaves no row of {table.name}. {column} holds: {list_counts(values)}.")
    if absent := [value for value, match in matches.items() if match is None]:
        feedback.warn(f"--where {condition}: no row has {quoted(absent)}. {column} holds: {list_counts(values)}.")
    feedback.note(f"--where {condition} keeps {rows.sum():,} rows and leaves out {(~rows).sum():,}.")
    return table.keep(rows)


def _map(table: Table, recoding: str) -> Table:
    name, rest = table.parse(recoding, "--map")
    column = table.column(name, "--map")
    values = table.values(column)
    known = values.unique().tolist()
    changes: dict[str, str] = {}
    for typed, new in _map_pairs(rest, known, recoding):
        old = match_value(typed, known)
        if old is None:
            feedback.warn(f'--map {recoding}: no row has "{typed}". {column} holds: {list_counts(values)}.')
        elif changes.setdefault(old, category(new)) != category(new):
            raise UnskewError(f'--map {recoding} gives "{typed}" two new values. Give it one.')
    dropped = values.isin([old for old, new in changes.items() if new == DROP])
    if dropped.all():
        raise UnskewError(f"--map {recoding} drops every row of {table.name}.")
    if dropped.any():
        feedback.note(f"--map {recoding} keeps {(~dropped).sum():,} rows and drops {dropped.sum():,}.")
    changes = {old: "" if new == BLANK else new for old, new in changes.items()}
    recoded = map_distinct(table.cells[column], lambda value: changes.get(category(value), value))
    return table.with_column(column, recoded).keep(~dropped)


def _map_pairs(text: str, known: list[str], recoding: str) -> list[tuple[str, str]]:
    """Parse OLD=NEW,OLD=NEW. A known value may contain commas and equals signs, on either side."""
    pairs: list[tuple[str, str]] = []
    while text or not pairs:
        old = _known_old_value(text, known)
        if old is None and (unknown := re.match(r"(.*?)=[^,=]*(?:,|$)", text)):
            old = unknown[1]
        after = text[len(old or "") + 1 :]
        new, _, text = after.partition(",")
        if _known_old_value(text, known) is None:
            new, text = first_value(after, known)
        if old is None or ("=" in new.lstrip(" <>=") and match_value(new, known) is None):
            raise UnskewError(
                f"--map {recoding} needs a column and OLD=NEW pairs, as in --map 'Edema:blank=0,-1=drop'."
            )
        pairs.append((old, new))
    return pairs


def _known_old_value(text: str, known: list[str]) -> str | None:
    """Return the longest start of `text` that is a known value and is followed by an equals sign."""
    parts = text.split("=")
    longest = min(len(parts) - 1, max(value.count("=") + 1 for value in known))
    starts = ("=".join(parts[:n]) for n in range(longest, 0, -1))
    return next((start for start in starts if match_value(start, known) is not None), None)
