"""The sentences that lead a summary when a model does clearly worse on the test rows than on the validation rows."""

from collections.abc import Iterator

from unskew.metrics.results import Metrics
from unskew.reports.compared_methods import BASELINES, ComparedMethods
from unskew.reports.evidence import clearly_drops
from unskew.reports.sentences.two_models import models_of
from unskew.reports.wording import capital, count, estimate
from unskew.runs.record import AnyRecord, AuditRecord, CompareRecord, MultiLabelRecord, TrainRecord

MAX_DROPS = 3
CAUSES = (
    "That is more than sampling error explains, so do not quote the validation figure. The test rows may differ from "
    "the others, in their source or in a shortcut that no longer holds, or the validation rows may be too much like "
    "the training rows."
)


def drop_on_test(record: AnyRecord) -> str:
    """Describe the largest clear drops in accuracy, or return "" if there is none."""
    drops = [figures for figures in _models(record) if clearly_drops(*figures[1:])]
    drops.sort(key=lambda figures: figures[2].accuracy - figures[1].accuracy)
    sentences = [
        f"{capital(subject)} falls from {estimate(validation.accuracy, validation.accuracy_interval)} on "
        f"{count(validation.n, 'validation row')} to {estimate(test.accuracy, test.accuracy_interval)} on "
        f"{count(test.n, 'test row')}."
        for subject, validation, test in drops[:MAX_DROPS]
    ]
    return " ".join([*sentences, CAUSES]) if drops else ""


def _models(record: AnyRecord) -> Iterator[tuple[str, Metrics, Metrics]]:
    """Yield the subject of a sentence, the validation metrics and the test metrics of each main model."""
    if isinstance(record, MultiLabelRecord):
        for finding, finding_record in record.findings.items():
            for subject, validation, test in _models(finding_record):
                yield f"for {finding}, {subject}", validation, test
    elif isinstance(record, AuditRecord):
        for audit in models_of(record.results):
            if audit.validation is not None:
                yield f"the accuracy of {f'“{audit.model}”' if audit.model else 'the model'}", audit.validation, audit
    elif isinstance(record, TrainRecord | CompareRecord):
        compared = ComparedMethods.of(record)
        for name in compared.main:
            method = compared.methods[name]
            yield f"the accuracy of {BASELINES.get(name, f'the {name} model')}", method.validation, method.test
