"""What an audit says of each attribute."""

from collections.abc import Mapping

from unskew.metrics.rules import TOLERANCE
from unskew.metrics.verdicts import Verdict
from unskew.reports.blocks import Block, Cell, Section, Table, Text
from unskew.reports.wording import UNDEFINED, count, points, span
from unskew.results import Audit
from unskew.runs.record import AuditRecord

VERDICTS = {"gap": "Gap", "no-gap": "No gap", "too-little-data": "Too little data"}


def verdicts(audits: Mapping[str, AuditRecord]) -> Section:
    columns = [Cell("Attribute"), Cell("Verdict"), Cell("Largest gap", "95% interval"), Cell("Where")]
    tables: list[Block] = []
    for name, record in audits.items():
        title = f"{name}: the tolerance is {points(record.settings.get('tolerance', TOLERANCE))}"
        if rows := [_row(verdict) for verdict in record.results.verdicts]:
            tables.append(Table(title, columns, rows, words=(3,)))
    lead = Text(
        "An attribute’s gap is the largest difference in accuracy between two of its values within one class. The "
        "verdict is “gap” where its interval excludes zero, “no gap” where the interval lies within the tolerance, "
        "and otherwise “too little data”, which is not evidence that all is well."
    )
    return Section("Verdict by attribute", [lead, *tables] if tables else [])


def scope(audit: Audit) -> str:
    """Which rows were judged, and whether they passed the gate."""
    text = f"The whole table was judged: {count(audit.n, 'row')}. Any that the model trained on will flatter it."
    if audit.split:
        text = f"Only the table’s {count(audit.n, f'{audit.split} row')} were judged."
    if audit.passed is None:
        return text
    return f"{text} The worst group {'reached' if audit.passed else 'fell short of'} --min-worst-group."


def _row(verdict: Verdict) -> list[Cell]:
    heads = [Cell(verdict.attribute), Cell(VERDICTS[verdict.verdict], marked=verdict.verdict == "gap")]
    if verdict.gap is None or verdict.interval is None:
        return [*heads, Cell(UNDEFINED), Cell("No class has two of its values")]
    where = f"In the class “{verdict.label}”, “{verdict.worse}” scores below “{verdict.better}”"
    return [*heads, Cell(points(verdict.gap), span(verdict.interval)), Cell(where if verdict.gap else "Nowhere")]
