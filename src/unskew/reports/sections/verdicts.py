"""An audit's verdict on each attribute, and the paired differences between two audited models."""

from collections.abc import Mapping

from unskew.metrics.paired import Difference
from unskew.metrics.rules import TOLERANCE
from unskew.metrics.verdicts import Verdict
from unskew.reports.blocks import Block, Cell, Section, Table, Text, long_table
from unskew.reports.sentences import two_models as words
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


def differences(record: AuditRecord) -> Section:
    title, audit = "The two models compared", record.results
    if audit.second is None:
        return Section(title, [])
    details = ("", audit.model or "", audit.second.model or "", "95% interval", "")
    columns = [Cell(*pair) for pair in zip(words.COLUMNS, details, strict=True)]
    units = ", and account for rows that share a unit" if audit.units else ""
    blocks: list[Block] = [
        Text(f"{words.which_is_which(audit)} The intervals are paired, since both models saw the same rows{units}.")
    ]
    for caption, rows in words.by_table(audit).items():
        head = columns if rows[0].label is None else [Cell("Group"), *columns[1:]]
        blocks += long_table(Table(caption, head, []), rows, _difference_row)
    note = (
        "A model is called better only if its lead holds after correcting for the number of comparisons. “About "
        f"equal” means that the whole interval lies within {points(record.settings.get('tolerance', TOLERANCE))}. "
        "Accuracy, sensitivity and specificity depend on each model’s threshold, and AUROC does not."
    )
    return Section(title, [*blocks, Text(note, quiet=True)])


def _difference_row(one: Difference) -> list[Cell]:
    first, second, difference, interval = words.figures(one)
    return [
        Cell(words.row_name(one), f"n = {one.n:,}"),
        Cell(first),
        Cell(second),
        Cell(difference, interval),
        Cell(words.VERDICTS[one.verdict], words.verdict_reason(one), marked=one.verdict.endswith("better")),
    ]
