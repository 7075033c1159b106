"""`unskew audit`. Only a model to run brings torch in."""

import os
from pathlib import Path
from typing import Any, Unpack

from unskew.commands.options import AuditOptions, DataArgument, ModelArgument, Names, PathLike
from unskew.data.dataset import ONLY_LABEL, Data
from unskew.data.grouping import sizes_of
from unskew.data.predictions import Predictions
from unskew.data.settings import USER_MIN_GROUP
from unskew.diagnosis import audit as diagnosis
from unskew.feedback import collect_warnings
from unskew.files import digest
from unskew.reports.saving import results_of, save_run
from unskew.results import Audit, MultiLabelAudit
from unskew.runs.audited_table import audited_table
from unskew.runs.provenance import fingerprint, record_fields
from unskew.runs.reading import Run, is_object
from unskew.runs.record import AuditRecord, DataSummary, MultiLabelRecord
from unskew.runs.writing import output_folder
from unskew.settings import AuditSettings


def audit(
    table: DataArgument,
    *,
    attributes: Names | None = None,
    unit: str | None = None,
    score: Names | None = None,
    model: ModelArgument | None = None,
    out: PathLike | None = None,
    **options: Unpack[AuditOptions],
) -> Audit:
    """Evaluate any model by group, from a table of its predictions or by running it.

    Args:
        table: A path or a DataFrame with labels, and predictions or scores. With `model`, it is any DATA or a `Data`.
        attributes: The columns that may be shortcuts, such as the hospital.
        unit: The column that names the patient or other source of each row. The default is one that is named like
            `patient_id`, and "none" declines it.
        score: The column of scores for the positive class. Without it, the column `prediction` is used. Two
            columns are two models, which are compared in `differences`.
        model: A run, a fitted estimator, your own `nn.Module`, a function from a batch of inputs to scores, or the
            architecture of `weights`. Its scores must be in the order of the sorted labels.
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
    given = model if is_object(model) else None
    main = {"attributes": attributes, "unit": unit, "score": score, "model": model if given is None else None}
    return results_of(audit_run(table, AuditSettings.parse({**main, "out": out, **options}), given))


def audit_run(table: DataArgument, settings: AuditSettings, given: object = None) -> Run:
    """Run the audit, with a model that may be `given` in memory. With `--out`, also save it as a run folder."""
    folder = output_folder(settings.out, None, overwrite=settings.overwrite)
    with collect_warnings() as warnings:
        if settings.model is None and given is None:
            audited = audited_table(table, settings)
        else:
            from unskew.runs.audited_model import audited_model

            audited = audited_model(table, settings, settings.model if given is None else given)
        min_group = settings.min_group or USER_MIN_GROUP
        rules = diagnosis.AuditRules(min_group, settings.tolerance, settings.min_worst_group, len(audited.labels))
        audits = {name: diagnosis.audit(models, settings.model_names, rules) for name, models in audited.labels.items()}
    is_path = isinstance(table, str | os.PathLike)
    argument = os.fspath(table) if isinstance(table, str | os.PathLike) else "table.csv"
    arguments = None if isinstance(table, Data) or given is not None else [argument]
    fields = record_fields("audit", arguments, settings, folder, **audited.filled_in)
    name = argument if is_path else getattr(audited.data, "name", "a DataFrame")
    records = {
        finding: AuditRecord(
            **fields,
            data=_summary(name, audited.labels[finding][0].rows),
            results=results.model_copy(update={} if finding else {"folder": folder, "warnings": warnings}),
            confusions=audited.confusions.get(finding, []),
        )
        for finding, results in audits.items()
    }
    record = records.get(ONLY_LABEL) or _over_findings(records, fields, folder, warnings)
    run = Run(folder, record, audited.files, audited.pictures, audited.models, audited.data)
    save_run(run, overwrite=settings.overwrite)
    return run


def _summary(name: str, rows: Predictions) -> DataSummary:
    groups, _ = diagnosis.groups_of(rows)
    return DataSummary(
        name=name,
        fingerprint=fingerprint(rows.labels.to_frame("label"), rows.attributes),
        classes=groups.classes,
        attributes=list(rows.attributes.columns),
        has_units=rows.units is not None,
        splits={rows.split or "all": sizes_of(groups)},
    )


def _over_findings(
    findings: dict[str, AuditRecord], fields: dict[str, Any], folder: Path | None, warnings: list[str]
) -> MultiLabelRecord:
    audits = {name: record.results for name, record in findings.items()}
    gates = [results.passed for results in audits.values()]
    summaries = [record.data for record in findings.values()]
    whole = {"classes": list(findings), "splits": {}, "fingerprint": digest([data.fingerprint for data in summaries])}
    return MultiLabelRecord(
        **fields,
        command="multi-label audit",
        data=summaries[0].model_copy(update=whole),
        results=MultiLabelAudit.of(
            audits, passed=None if None in gates else all(gates), folder=folder, warnings=warnings
        ),
        findings={**findings},
    )
