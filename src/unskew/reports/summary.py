"""The three plain sentences that open a page, and that the terminal prints."""

from unskew.reports.contest import Contest
from unskew.reports.sentences import audit, discovery, pretraining, reproduction, supervised
from unskew.runs.record import AnyRecord, AuditRecord, DiscoverRecord, PretrainRecord, ReproduceRecord


def summary(record: AnyRecord) -> list[str]:
    """What fails, by how much, and what we recommend. After `pretrain`: what ran, what it shows, and what is next."""
    if isinstance(record, PretrainRecord):
        return pretraining.sentences(record)
    if isinstance(record, DiscoverRecord):
        return discovery.sentences(record.results)
    if isinstance(record, ReproduceRecord):
        return reproduction.sentences(record.results)
    if isinstance(record, AuditRecord):
        return audit.sentences(record)
    return supervised.sentences(Contest.of(record))
