"""The paired differences between two audited models."""

from unskew.metrics.paired import Difference
from unskew.metrics.rules import TOLERANCE
from unskew.reports.blocks import Block, Cell, Section, Table, Text, long_table
from unskew.reports.sentences import two_models as words
from unskew.reports.wording import points
from unskew.runs.record import AuditRecord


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
        blocks += long_table(Table(caption, head, []), rows, _row)
    note = (
        "A model is called better only if its lead holds after correcting for the number of comparisons. “About "
        f"equal” means that the whole interval lies within {points(record.settings.get('tolerance', TOLERANCE))}. "
        "Accuracy, sensitivity and specificity depend on each model’s threshold, and AUROC does not."
    )
    return Section(title, [*blocks, Text(note, quiet=True)])


def _row(one: Difference) -> list[Cell]:
    first, second, difference, interval = words.figures(one)
    return [
        Cell(words.row_name(one), f"n = {one.n:,}"),
        Cell(first),
        Cell(second),
        Cell(difference, interval),
        Cell(words.VERDICTS[one.verdict], words.verdict_reason(one), marked=one.verdict.endswith("better")),
    ]
