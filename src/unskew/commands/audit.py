"""`unskew audit`. Nothing here imports torch."""

from contextlib import nullcontext
from typing import Unpack

import numpy as np
import pandas as pd

from unskew.commands.options import AuditOptions, DataArgument, Names, PathLike
from unskew.data.grouping import sizes_of, unit_ids, warn_of_thin_groups
from unskew.data.predictions import Predictions
from unskew.data.settings import USER_MIN_GROUP, PredictionSettings
from unskew.feedback import collect_warnings, current_warnings, silenced, warn
from unskew.files import digest
from unskew.io.findings import is_multi_label
from unskew.io.predictions import AuditedTable, finding_tables, read_audited
from unskew.io.tables import Table, path_or_frame
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.measure import measure
from unskew.metrics.paired import paired_differences
from unskew.metrics.results import Metrics
from unskew.metrics.verdicts import attribute_verdicts, check_gate
from unskew.results import Audit, MultiLabelAudit
from unskew.runs.audited_table import (
    model_settings,
    open_audited,
    read_models,
    read_validation,
    save_audited,
)
from unskew.runs.provenance import TABLE_LIBRARIES, command_line, fingerprint, versions
from unskew.runs.record import AuditRecord, DataSummary, MultiLabelRecord
from unskew.runs.writing import check_free, publishing, working_in
from unskew.settings import AuditSettings


def audit(
    table: DataArgument,
    *,
    attributes: Names | None = None,
    unit: str | None = None,
    score: Names | None = None,
    out: PathLike | None = None,
    **options: Unpack[AuditOptions],
) -> Audit:
    """Evaluate any model's predictions by group. This needs neither the model nor the images.

    Args:
        table: A path or a DataFrame with labels, and predictions or scores.
        attributes: The columns that may be shortcuts, such as the hospital.
        unit: The column that names the patient or other source of each row. The default is one that is named like
            `patient_id`, and "none" declines it.
        score: The column of scores for the positive class. Without it, the column `prediction` is used. Two
            columns are two models, which are compared in `differences`.
        out: A run folder to create, with a report. The default is to write nothing.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The metrics of each group with their intervals, and a verdict for each attribute. For multi-label data it is a
        `MultiLabelAudit`, whose `labels` holds those results for each finding.

    Example:
        >>> audit = unskew.audit("scores.csv", score="score", positive="sick", attributes="hospital", unit="patient")
        >>> [verdict.attribute for verdict in audit.verdicts]
        ['hospital']
    """
    main = {"attributes": attributes, "unit": unit, "score": score, "out": out}
    return audit_record(table, AuditSettings.parse({**main, **options})).results  # type: ignore[return-value]


def audit_record(table: DataArgument, settings: AuditSettings) -> AuditRecord | MultiLabelRecord:
    """Run the audit and return its full record. With `--out`, also save it as a run folder."""
    folder = settings.out and settings.out.expanduser()
    if folder:
        check_free(folder, overwrite=settings.overwrite)
    source = path_or_frame(table)
    with collect_warnings() as warnings:
        opened = open_audited(source, settings.models[0])
        record: AuditRecord | MultiLabelRecord
        if is_multi_label(opened, settings):
            record = _multi_label_record(source, opened, settings)
        else:
            record = _record(source, read_audited(opened, settings), model_settings(opened, settings), settings)
    results = record.results.model_copy(update={"folder": folder, "warnings": warnings})
    record = record.model_copy(update={"results": results})
    if folder:
        from unskew.reports.saving import write_record  # the page's libraries are slow to import

        with working_in(folder, {"the command": "audit"}, overwrite=settings.overwrite), publishing(folder) as staged:
            if isinstance(record, AuditRecord):
                save_audited(staged, source, settings)
            write_record(staged, record)
    return record


def _multi_label_record(source: str | pd.DataFrame, table: Table, settings: AuditSettings) -> MultiLabelRecord:
    tables = list(finding_tables(table, settings))
    findings: dict[str, AuditRecord] = {}
    for name, own, columns in tables:
        with silenced() if findings else nullcontext():  # the notes would repeat those of the first finding
            findings[name], warnings = _record(source, own, [columns], settings, len(tables)), current_warnings()
        for text in warnings:
            warn(text)
    audits, first = {name: record.results for name, record in findings.items()}, findings[tables[0][0]]
    passed = None if settings.min_worst_group is None else all(one.passed for one in audits.values())
    data = {
        "classes": list(findings),
        "splits": {},
        "fingerprint": digest([r.data.fingerprint for r in findings.values()]),
    }
    return MultiLabelRecord(
        command="multi-label audit",
        **first.model_dump(include={"command_line", "settings", "versions"}),
        data=first.data.model_copy(update=data),
        results=MultiLabelAudit.of(audits, passed=passed, folder=None, warnings=[]),
        findings={**findings},
    )


def _record(
    source: str | pd.DataFrame,
    table: AuditedTable,
    columns: list[PredictionSettings],
    settings: AuditSettings,
    findings: int = 1,
) -> AuditRecord:
    """Audit one label, for one model or two."""
    min_group, models = settings.min_group or USER_MIN_GROUP, read_models(table, columns)
    rows, groups = models[0], _groups(models[0])[0]
    warn_of_thin_groups(groups, rows.split or "", min_group)
    validation = [read_validation(table, *pair) for pair in zip(columns, models, strict=True)]
    results, *second = (_audit(*pair, settings, min_group, findings) for pair in zip(models, validation, strict=True))
    if second:
        differences = paired_differences(
            groups,
            [(_predicted(model, groups), model.scores) for model in models],
            units=_units(rows),
            positive=None if results.positive_is_arbitrary else results.positive,
            tolerance=settings.tolerance,
            min_group=min_group,
        )
        names = settings.model_names
        paired = {"second": second[0].model_copy(update={"model": names[1]}), "differences": differences}
        results = results.model_copy(update={"model": names[0], **paired})
    name = source if isinstance(source, str) else "table.csv"
    return AuditRecord(
        command_line=command_line("audit", [name], settings, settings.out and settings.out.expanduser()),
        settings=settings.model_dump(mode="json"),
        versions=versions(TABLE_LIBRARIES),
        data=DataSummary(
            name=name if isinstance(source, str) else "a DataFrame",
            fingerprint=fingerprint(rows.labels.to_frame("label"), rows.attributes),
            classes=groups.classes,
            attributes=list(rows.attributes.columns),
            has_units=results.units is not None,
            splits={rows.split or "all": sizes_of(groups)},
        ),
        results=results,
    )


def _audit(
    rows: Predictions, validation: Predictions | None, settings: AuditSettings, min_group: int, findings: int
) -> Audit:
    """Evaluate one model."""
    metrics, groups, gate = _measure(rows, min_group, findings), _groups(rows)[0], settings.min_worst_group
    return Audit(
        **dict(metrics),
        verdicts=attribute_verdicts(
            groups, _predicted(rows, groups), units=_units(rows), tolerance=settings.tolerance, min_group=min_group
        ),
        split=rows.split,
        passed=None if gate is None else check_gate(metrics.groups, gate, min_group).passed,
        folder=None,
        warnings=[],
        external=rows.external,
        validation=None if validation is None else _measure(validation, min_group, findings),
    )


def _measure(rows: Predictions, min_group: int, findings: int) -> Metrics:
    groups, train_sizes = _groups(rows)
    return measure(
        groups,
        _predicted(rows, groups),
        units=_units(rows),
        train_sizes=train_sizes,
        positive=rows.positive if rows.positive in groups.classes else None,
        positive_is_arbitrary=rows.positive_is_arbitrary,
        scores=rows.scores,
        probabilities=rows.probabilities,
        numbers=rows.numbers,
        findings=findings,
        min_group=min_group,
    )


def _predicted(rows: Predictions, groups: Groups) -> Indices:
    return pd.Index(groups.classes).get_indexer(pd.Index(rows.predictions))


def _units(rows: Predictions) -> Indices | None:
    return None if rows.units is None else unit_ids(rows.units)


def _groups(rows: Predictions) -> tuple[Groups, Indices | None]:
    """Return the evaluated rows' groups, and their training sizes if the table includes training rows."""
    classes = set(rows.classes)
    if len(classes) == 1 and rows.positive is not None:  # the other class of two has no rows
        others = [rows.positive] if rows.positive not in classes else sorted(set(rows.predictions.unique()) - classes)
        classes |= set(others[:1])
    groups = Groups.of(rows.labels, rows.attributes, sorted(classes))
    if rows.train_labels is None or rows.train_attributes is None:
        return groups, None
    counts = rows.train_attributes.set_axis(range(1, rows.attributes.shape[1] + 1), axis=1)
    counts.insert(0, 0, rows.train_labels)
    sizes = counts.value_counts().to_dict()
    keys = map(groups.key, range(groups.count))
    return groups, np.array([sizes.get((label, *values.values()), 0) for label, values in keys])
