"""A page's tables and interval plots as CSV, with plain numbers and one column for each part of a cell."""

import csv
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from urllib.parse import quote

from unskew.reports.blocks import Cell, Intervals, Table
from unskew.reports.wording import UNDEFINED

NUMBER = r"[-+−±]?\d+(?:,\d{3})*(?:\.\d+)?"
VALUE = re.compile(rf"({NUMBER})(%| points)?")
INTERVAL = re.compile(rf"\(?(?P<low>{NUMBER})(?:–| to )(?P<high>{NUMBER})\)?|± (?P<sd>{NUMBER})")
COUNTS = re.compile(
    rf"(?P<count>{NUMBER}) of (?P<total>{NUMBER})"
    rf"|(?:n = |(?={NUMBER} rows?))(?P<n>{NUMBER})(?: rows?)?(?: from (?P<units>{NUMBER}) units?)?"
)
FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")

Parts = dict[str, str | Decimal]  # by the suffix of their column's header, which is "" for the cell's own value


def table_csv(table: Table) -> str:
    """Return a table as CSV. Percentages and percentage points become fractions, as in the JSON."""
    rows = [
        [_parts(cell, numeric=index > 0 and index not in table.words) for index, cell in enumerate(row)]
        for row in table.saved_rows or table.rows
    ]
    return _write([f"{cell.text} ({cell.detail})" if cell.detail else cell.text for cell in table.columns], rows)


def intervals_csv(plot: Intervals) -> str:
    """Return an interval plot as CSV, with one row per bar."""
    rows = []
    for panel in plot.panels:
        for bar in panel.bars:
            figures = zip(("", "low", "high"), (bar.value, *(bar.interval or ())), strict=False)
            value: Parts = {part: Decimal(f"{figure:.6f}") for part, figure in figures if figure is not None}
            rows.append([_parts(panel.title, numeric=False), _parts(bar.name, numeric=False), value])
    return _write(["Plot", "Row", "Value"], rows)


def csv_url(block: Table | Intervals) -> str:
    """Return a block's CSV as a data URL. The byte order mark tells Excel that it is UTF-8."""
    text = table_csv(block) if isinstance(block, Table) else intervals_csv(block)
    return "data:text/csv;charset=utf-8," + quote("\ufeff" + text, safe=",()")


def _parts(cell: Cell, *, numeric: bool) -> Parts:
    value = VALUE.fullmatch(cell.text) if numeric else None
    shift = -2 if value and value[2] else 0
    parts: Parts = {"": _number(value[1], shift) if value else "" if numeric and cell.text == UNDEFINED else cell.text}
    if value and (interval := INTERVAL.fullmatch(cell.detail)):
        parts |= {name: _number(text, shift) for name, text in interval.groupdict().items() if text}
    elif counts := COUNTS.fullmatch(cell.detail):
        parts |= {name: _number(text) for name, text in counts.groupdict().items() if text}
    elif cell.detail:
        parts["detail"] = cell.detail
    if change := VALUE.fullmatch(cell.change):
        parts["change"] = _number(change[1], shift)
    if cell.tags:
        parts["tags"] = ", ".join(cell.tags)
    return parts


def _number(text: str, shift: int = 0) -> Decimal:
    return Decimal(text.replace(",", "").replace("−", "-").lstrip("±")).scaleb(shift)


def _write(headers: Sequence[str], rows: Sequence[Sequence[Parts]]) -> str:
    columns = [
        (index, part)
        for index in range(len(headers))
        for part in dict.fromkeys(["", *(part for row in rows for part in row[index])])
    ]
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(_inert(f"{headers[index]} {part}".strip()) for index, part in columns)
    writer.writerows([_inert(row[index].get(part, "")) for index, part in columns] for row in rows)
    return buffer.getvalue()


def _inert(value: str | Decimal) -> str | Decimal:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value
