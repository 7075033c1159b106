"""The report of `audit`, for one model or for two on the same rows."""

from collections.abc import Mapping, Sequence
from typing import Any

from unskew.data.settings import USER_MIN_GROUP
from unskew.metrics.evidence import classes_without, clear_gap, weakest_first
from unskew.metrics.groups import group_name, subgroup_name
from unskew.metrics.paired import Difference
from unskew.metrics.rules import TOLERANCE
from unskew.metrics.verdicts import Verdict, check_gate
from unskew.reports import clinical, groups, reliance, sites
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.blocks import Block, Cell, Entry, Number, Part, Section, Table, Text
from unskew.reports.models import ModelMetrics, audited_models
from unskew.reports.wording import Style, capital, count, joined, points, quoted
from unskew.results import Audit
from unskew.runs.reading import Run
from unskew.runs.record import AuditRecord

GAP_VERDICTS = {"gap": "gap", "no-gap": "no gap", "too-little-data": "cannot tell"}
DIFFERENCE_VERDICTS = {
    "first-better": "First is better",
    "second-better": "Second is better",
    "no-difference": "About equal",
    "too-little-data": "Cannot tell",
}


def models_of(record: AuditRecord) -> list[ModelMetrics]:
    return [ModelMetrics(audit.model or "the model", audit) for audit in audited_models(record.results)]


def _subject(audit: Audit) -> str:
    return f"the model “{audit.model}”" if audit.second or audit.model not in (None, "as-is") else "the model"


def validation_and_test(record: AuditRecord) -> sites.Splits:
    return {_subject(audit): (audit.validation, audit) for audit in audited_models(record.results)}


def answer(record: AuditRecord) -> Answer:
    audit = record.results
    drop = sites.drop(validation_and_test(record))
    gates = [gate_text(model, record.settings) for model in audited_models(audit)]
    unsplit = (
        "" if audit.split else "Whether any of these images were used in training, which would inflate the results."
    )
    ending = [drop, limits(*groups.doubts(audit), unsplit, sites.doubt(audit.external))]
    gate = Part("The required accuracy", paragraph(*gates))
    if audit.second:
        each = [Part(capital(_subject(model)), paragraph(_headline(model, record))) for model in audited_models(audit)]
        overall = [difference for difference in audit.differences if not (difference.attributes or difference.label)]
        figures = Part("How they differ", [_difference_table("", audit, overall)])
        return Answer(_which_is_better(audit), [gate, figures, *each, *ending])
    verdicts = reliance.verdicts(_subject(audit), audit, record.data)
    figures = Part("How well it does", [groups.key_figures(models_of(record), [], audit.split)])
    parts = [
        gate,
        advice(_advice(audit, verdicts)),
        reliance.part(verdicts),
        groups.failure(_subject(audit), audit),
        figures,
        *ending,
    ]
    headline = _headline(audit, record)
    return Answer(f"{sites.DROP_HEADLINE} {headline}" if drop.blocks else headline, parts, _next_step(record))


def _headline(audit: Audit, record: AuditRecord) -> str:
    if relies := reliance.headline(_subject(audit), reliance.verdicts(_subject(audit), audit, record.data)):
        return f"{relies} {groups.headline('it', audit)}"
    return groups.headline(_subject(audit), audit)


def _advice(audit: Audit, verdicts: Sequence[reliance.AttributeVerdict]) -> str:
    if guessing := groups.near_chance(audit):
        return f"Do not rely on this model: {guessing}."
    if not verdicts:
        return "Name an attribute that you suspect, such as the hospital or the scanner, and audit again."
    if verdicts[0].verdict in reliance.FINDINGS:
        return "Report accuracy by group, not only overall, and compare the remedies on the training images."
    text = "Look at other attributes too."
    if verdicts[0].verdict == reliance.CANNOT_TELL:
        lacking = sorted({label for verdict in audit.verdicts for label in verdict.uncompared_classes})
        text = f"Gather more images {f'labelled {quoted(lacking)}' if lacking else 'of the smallest groups'}."
    if gap := clear_gap(audit.groups):
        is_one_class = gap.weak.group.label == gap.strong.group.label
        cause = "no one attribute explains its gap" if is_one_class else "its gap is between different classes"
        return f"Report accuracy by group, though {cause}. {text}"
    return text


def _next_step(record: AuditRecord) -> list[Block]:
    audit = record.results
    if "needs scores" not in (audit.reliance_note or ""):
        return []
    how = "with --score" if record.command_line else "with score="
    if not audit.positive:
        how = "as one probability:<class> column per class"
    return paragraph(f"{audit.reliance_note} Give the scores {how}.")


def gate_text(audit: Audit, settings: Mapping[str, Any]) -> str:
    """Say whether a model passed --min-worst-group, and what that result rests on."""
    if audit.passed is None:
        return ""
    accuracy, min_group = settings["min_worst_group"], settings.get("min_group") or USER_MIN_GROUP
    gate, required = check_gate(audit.groups, accuracy, min_group), f"the required {100 * accuracy:g}%"
    text = f"Failed: the images do not show that every class reaches {required}."
    if audit.passed:
        text = f"Passed: the worst group reaches {required}."
    elif gate.below:
        text = f"Failed: the worst group, “{gate.below[0]}”, is below {required}."
    if absent := classes_without(audit, weakest_first(audit.groups)):
        text += f" There are no images labelled {quoted(absent, 'or')} to check."
    elif gate.unchecked:
        text += f" The check needs at least {count(min_group, 'image')} labelled {quoted(gate.unchecked)}."
    elif not gate.has_two_classes:
        text += " The check needs images of a second class."
    elif small := [group.name for group in audit.groups if group.small]:
        text += f" Too small to evaluate, with fewer than {count(min_group, 'image')}: {quoted(small)}."
    return f"“{audit.model}”: {text}" if audit.model else text


def _which_is_better(audit: Audit) -> str:
    first, second = (f"“{model.model}”" for model in audited_models(audit))
    # With two classes, a group's accuracy repeats a sensitivity or a specificity.
    has_sensitivity = any(row.metric in ("sensitivity", "specificity") for row in audit.differences)
    distinct = [row for row in audit.differences if row.label is None or not has_sensitivity]
    sentences = []
    for name, verdict in ((second, "second-better"), (first, "first-better")):
        if wins := [_difference_name(row) for row in distinct if row.verdict == verdict]:
            sentences.append(f"{name} is clearly better in {joined(wins)}.")
    undecided = sum(row.verdict == "too-little-data" for row in distinct)
    if sentences and undecided:
        sentences.append(f"The data cannot decide {count(undecided, 'other comparison')}.")
    elif undecided:
        return f"The data cannot tell whether {first} or {second} is better. That does not show that they are equal."
    return " ".join(sentences) or f"{first} and {second} are about equal in every comparison."


def _difference_name(row: Difference) -> str:
    metric = "AUROC" if row.metric == "auroc" else row.metric
    if row.label is not None:
        return f"accuracy on “{group_name(row.label, row.attributes)}”"
    return f"{metric} for “{subgroup_name(row.attributes)}”" if row.attributes else f"overall {metric}"


def _difference_table(title: str, audit: Audit, differences: Sequence[Difference]) -> Table:
    rows: list[list[Entry]] = []
    for row in differences:
        style: Style = "score" if row.metric == "auroc" else "percent"
        change = Number(row.difference, row.interval, "score-change" if row.metric == "auroc" else "points")
        reason = "too few images" if row.p_value is None else ""
        if not reason and row.verdict == "too-little-data" and not row.interval[0] <= 0 <= row.interval[1]:
            reason = "could be chance among this many comparisons"
        verdict = Cell(DIFFERENCE_VERDICTS[row.verdict], reason, marked=row.verdict.endswith("better"))
        name = Cell(capital(_difference_name(row)), n=row.n)
        rows.append([name, Number(row.first, style=style), Number(row.second, style=style), change, verdict])
    first, second = (model.model or "" for model in audited_models(audit))
    columns: list[Cell | str] = [
        "Metric",
        Cell("First", first),
        Cell("Second", second),
        "Second minus first",
        "Verdict",
    ]
    return Table(title, columns, rows)


def details(run: Run, record: AuditRecord, *, images: bool) -> list[Section]:
    return evaluation(record, clinical.confusion_examples(run, "the model", record.confusions) if images else [])


def evaluation(record: AuditRecord, examples: Sequence[Block] = ()) -> list[Section]:
    """Return the details. They need only the record, so the terminal can print those of an audit that is not saved."""
    audit, models = record.results, models_of(record)
    tolerance = points(record.settings.get("tolerance", TOLERANCE))
    scope = f"All {count(audit.n, 'row')} were evaluated."
    if audit.split:
        scope = f"Only the table’s {count(audit.n, f'{audit.split} row')} were evaluated."
    caveat = "If the validation rows were used to tune the model, their figures are optimistic."
    return [
        Section("The two models compared", _differences(audit, tolerance) if audit.second else []),
        sites.section(audit.external, validation_and_test(record), caveat),
        reliance.section([models]),
        groups.by_attribute(models),
        groups.by_group(models, f"{scope} Each marker shows an accuracy, and its line the 95% interval."),
        Section("Gaps in accuracy", _gaps(audit, tolerance) if audit.verdicts else []),
        groups.averages(models),
        *clinical.sections(models, examples=examples),
    ]


def _differences(audit: Audit, tolerance: str) -> list[Block]:
    lead = (
        "The 95% intervals are paired, since both models saw the same rows. A model is called better only if its lead "
        "holds after correcting for the number of comparisons. “About equal” means that the whole interval lies "
        f"within {tolerance}. Only the AUROC does not depend on each model’s threshold."
    )
    by_title = {
        "Overall and by subgroup": [row for row in audit.differences if row.label is None],
        "Accuracy by group": [row for row in audit.differences if row.label is not None],
    }
    return [Text(lead), *(_difference_table(title, audit, rows) for title, rows in by_title.items() if rows)]


def _gaps(audit: Audit, tolerance: str) -> list[Block]:
    lead = (
        "Accuracy is compared between every two values of an attribute within each class, leaving out small groups. "
        "There is a gap if an interval excludes zero, and the clearest one is shown. There is no gap if every class "
        f"was compared and all intervals lie within {tolerance}. “Cannot tell” is not evidence that all is well."
    )
    blocks: list[Block] = [Text(lead)]
    for model in audited_models(audit):
        title = f"Does the accuracy of {_subject(model)} depend on the attribute?"
        rows = [_gap_row(verdict) for verdict in model.verdicts]
        blocks.append(Table(title, ["Attribute", "Verdict", "Gap", "Where"], rows))
    return blocks


def _gap_row(verdict: Verdict) -> list[Entry]:
    where = []
    if verdict.gap:
        worse, better = (f" ({count(n, 'row')})" if n else "" for n in (verdict.worse_n, verdict.better_n))
        where.append(
            f"In the class “{verdict.label}”, “{verdict.worse}”{worse} scores below “{verdict.better}”{better}."
        )
    if verdict.uncompared_classes:
        where.append(f"No two values have enough rows labelled {quoted(verdict.uncompared_classes, 'or')}.")
    if verdict.small_groups:
        where.append(f"Left out as too small: {quoted(group.name for group in verdict.small_groups)}.")
    outcome = Cell(GAP_VERDICTS[verdict.verdict], marked=verdict.verdict == "gap")
    return [verdict.attribute, outcome, Number(verdict.gap, verdict.interval, "points"), " ".join(where)]
