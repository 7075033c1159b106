"""Auditing predictions by group, wherever they came from. Nothing here imports torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from unskew.data.grouping import unit_ids, warn_of_thin_groups
from unskew.data.predictions import Predictions
from unskew.metrics.groups import Groups, Indices
from unskew.metrics.intervals import Floats
from unskew.metrics.measure import measure
from unskew.metrics.paired import paired_differences
from unskew.metrics.results import Metrics
from unskew.metrics.verdicts import attribute_verdicts, check_gate
from unskew.results import Audit


class Evaluated(NamedTuple):
    """One model's predictions for one label: those to audit, and any for validation rows to compare them with."""

    rows: Predictions
    validation: Predictions | None = None


@dataclass(frozen=True)
class AuditRules:
    min_group: int
    tolerance: float
    min_worst_group: float | None = None
    findings: int = 1  # the number of labels that are audited together


def audit(models: Sequence[Evaluated], names: Sequence[str], rules: AuditRules) -> Audit:
    """Audit one model, or two on the same rows, with their differences."""
    rows = models[0].rows
    groups, _ = groups_of(rows)
    warn_of_thin_groups(groups, rows.split or "", rules.min_group)
    first, *others = (_audit_model(model, rules) for model in models)
    if not others:
        return first
    differences = paired_differences(
        groups,
        [(_predicted(model.rows, groups), model.rows.scores) for model in models],
        units=_units(rows),
        positive=None if first.positive_is_arbitrary else first.positive,
        tolerance=rules.tolerance,
        min_group=rules.min_group,
    )
    second = others[0].model_copy(update={"model": names[1]})
    return first.model_copy(update={"model": names[0], "second": second, "differences": differences})


def _audit_model(model: Evaluated, rules: AuditRules) -> Audit:
    rows, min_group, gate = model.rows, rules.min_group, rules.min_worst_group
    groups, _ = groups_of(rows)
    metrics = _measure(rows, min_group, rules.findings)
    verdicts = attribute_verdicts(
        groups, _predicted(rows, groups), units=_units(rows), tolerance=rules.tolerance, min_group=min_group
    )
    return Audit(
        **dict(metrics),
        verdicts=verdicts,
        split=rows.split,
        passed=None if gate is None else check_gate(metrics.groups, gate, min_group).passed,
        folder=None,
        warnings=[],
        external=rows.external,
        validation=None if model.validation is None else _measure(model.validation, min_group, rules.findings),
    )


def _class_scores(rows: Predictions, groups: Groups) -> Floats | None:
    has_all = len(groups.classes) > 2 and set(groups.classes) <= set(rows.class_scores)
    return np.column_stack([rows.class_scores[name] for name in groups.classes]) if has_all else None


def _measure(rows: Predictions, min_group: int, findings: int) -> Metrics:
    groups, train_sizes = groups_of(rows)
    return measure(
        groups,
        _predicted(rows, groups),
        units=_units(rows),
        train_sizes=train_sizes,
        positive=rows.positive if rows.positive in groups.classes else None,
        positive_is_arbitrary=rows.positive_is_arbitrary,
        scores=rows.scores,
        probabilities=rows.probabilities,
        class_scores=_class_scores(rows, groups),
        numbers=rows.numbers,
        findings=findings,
        min_group=min_group,
    )


def _predicted(rows: Predictions, groups: Groups) -> Indices:
    return pd.Index(groups.classes).get_indexer(pd.Index(rows.predictions))


def _units(rows: Predictions) -> Indices | None:
    return None if rows.units is None else unit_ids(rows.units)


def groups_of(rows: Predictions) -> tuple[Groups, Indices | None]:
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
