"""An audit's verdict on each attribute."""

from collections.abc import Mapping

from unskew.metrics.rules import TOLERANCE
from unskew.metrics.verdicts import Verdict
from unskew.reports.blocks import Block, Cell, Section, Table, Text
from unskew.reports.sentences.audit import gate_text
from unskew.reports.wording import UNDEFINED, comparison_text, count, points, span
from unskew.runs.record import AuditRecord

VERDICTS = {"gap": "Gap", "no-gap": "No gap", "too-little-data": "Too little data"}


def verdicts(audits: Mapping[str, AuditRecord]) -> Section:
    columns = [Cell("Attribute"), Cell("Verdict"), Cell("Gap", "95% interval"), Cell("Where")]
    tables: list[Block] = []
    for name, record in audits.items():
        title = f"{name}: the tolerance is {points(record.settings.get('tolerance', TOLERANCE))}"
        if rows := [_row(verdict) for verdict in record.results.verdicts]:
            tables.append(Table(title, columns, rows, words=(3,)))
    lead = Text(
        "Accuracy is compared between every two values of an attribute within each class, leaving out groups under "
        "--min-group. The verdict is “gap” if an interval excludes zero, and the clearest such comparison is shown. It "
        "is “no gap” if every class was compared and all intervals lie within the tolerance. Otherwise it is “too "
        "little data”, which is not evidence that all is well."
    )
    return Section("Verdict by attribute", [lead, *tables] if tables else [])


def scope(record: AuditRecord) -> str:
    """Say which rows were evaluated, and whether they passed --min-worst-group."""
    audit = record.results
    text = f"The whole table was evaluated: {count(audit.n, 'row')}. Any training rows among them inflate the results."
    if audit.split:
        text = f"Only the table’s {count(audit.n, f'{audit.split} row')} were evaluated."
    return f"{text} {gate_text(audit, record.settings)}".strip()


def _row(verdict: Verdict) -> list[Cell]:
    heads = [Cell(verdict.attribute), Cell(VERDICTS[verdict.verdict], marked=verdict.verdict == "gap")]
    gap = Cell(points(verdict.gap or 0), span(verdict.interval)) if verdict.interval else Cell(UNDEFINED)
    return [*heads, gap, Cell(comparison_text(verdict))]
