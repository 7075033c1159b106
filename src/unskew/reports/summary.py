"""The three-part summary that opens a page and that the terminal prints."""

from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.sentences import audit, discovery, heatmaps, pretraining, reproduction, scan, supervised
from unskew.runs.record import (
    AuditRecord,
    DiscoverRecord,
    ExplainRecord,
    PretrainRecord,
    ReproduceRecord,
    ScanRecord,
    SingleLabelRecord,
)


def summary(record: SingleLabelRecord) -> list[str]:
    """Return what fails, by how much, and what we recommend; or what ran, what it shows, and what to do next."""
    if isinstance(record, PretrainRecord):
        return pretraining.sentences(record)
    if isinstance(record, DiscoverRecord):
        return discovery.sentences(record.results)
    if isinstance(record, ExplainRecord):
        return heatmaps.sentences(record.results)
    if isinstance(record, ReproduceRecord):
        return reproduction.sentences(record.results)
    if isinstance(record, ScanRecord):
        return scan.sentences(record.results)
    if isinstance(record, AuditRecord):
        return audit.sentences(record)
    return supervised.sentences(ComparedMethods.of(record))
