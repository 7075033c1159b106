"""A table as CSV. Numbers keep all their digits, and each part of a cell has its own column."""

import csv
import io
import re

from unskew.reports.blocks import Entry, Number, Table, as_cell

FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")

Value = str | float


def table_csv(table: Table) -> str:
    """Return all rows of a table. Percentages and percentage points are fractions, as in the JSON."""
    headers: list[Value] = []
    columns: list[list[Value]] = []
    for index, header in enumerate(map(as_cell, table.columns)):
        name = f"{header.text} ({header.detail})" if header.detail else header.text
        cells = [_parts(row[index]) for row in table.rows]
        for suffix in dict.fromkeys(["", *(suffix for parts in cells for suffix in parts)]):
            headers.append(f"{name} {suffix}" if suffix else name)
            columns.append([parts.get(suffix, "") for parts in cells])
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in (headers, *zip(*columns, strict=True)):
        writer.writerow(map(_inert, row))
    return buffer.getvalue()


def _parts(entry: Entry) -> dict[str, Value]:
    """Return what a cell holds, by the suffix of its column's header."""
    cell = as_cell(entry)
    parts: dict[str, Value | None]
    if isinstance(cell, Number):
        low, high = cell.interval or (None, None)
        parts = {"": cell.value, "low": low, "high": high, "sd": cell.spread, "n": cell.n}
    else:
        parts = {"": cell.text, "note": cell.note, "n": cell.n, "units": cell.units, "tags": ", ".join(cell.tags)}
    return {suffix: value for suffix, value in parts.items() if value is not None and value != ""}


def _inert(value: Value) -> Value:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
