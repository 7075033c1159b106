"""Which sections each kind of page has, and in what order."""

from collections.abc import Mapping
from pathlib import Path

from unskew.reports.blocks import Collapsible, Facts, Section
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.model_metrics import ModelMetrics
from unskew.reports.sections import examples, heatmaps, pretraining, provenance, reproduction, scan, slices, verdicts
from unskew.reports.sections.averages import averages
from unskew.reports.sections.balanced import balanced
from unskew.reports.sections.choice import choice, cross_validation, methods
from unskew.reports.sections.clinical import clinical
from unskew.reports.sections.groups import better_on_test, by_attribute, by_group, worst_groups
from unskew.reports.sections.multi_label import overview
from unskew.reports.sections.provenance import notices
from unskew.reports.sections.ranking import train_like
from unskew.reports.sections.reliance import reliance, reliance_of_each
from unskew.reports.sections.sites import sites
from unskew.reports.sections.training import training_curves
from unskew.reports.sections.verdicts import differences
from unskew.reports.sentences import multi_label
from unskew.reports.sentences.drop import drop_on_test
from unskew.reports.sentences.reliance import reliance_answer
from unskew.reports.sentences.two_models import finding, models_of
from unskew.reports.summary import summary
from unskew.reports.wording import count, file_name, from_units
from unskew.runs.reading import Run
from unskew.runs.record import (
    AnyRecord,
    AuditRecord,
    CompareRecord,
    DiscoverRecord,
    ExplainRecord,
    MultiLabelRecord,
    PretrainRecord,
    ReproduceRecord,
    ScanRecord,
    TrainRecord,
)


def folder_of(run: Run) -> Path:
    """Return the run's final folder, since a page may be rendered before the run is moved there."""
    return run.record.results.folder or run.folder


def opening(record: AnyRecord) -> list[tuple[str, str]]:
    """Return the paragraphs that open a page, each with its heading. A drop on the test rows comes first."""
    drop = drop_on_test(record)
    return [*([("Worse on test rows", drop)] if drop else []), *_answers(record)]


def _answers(record: AnyRecord) -> list[tuple[str, str]]:
    """Return the answer on reliance and the three parts of the summary."""
    if isinstance(record, MultiLabelRecord):
        return multi_label.opening(record)
    headings = ("What fails", "By how much", "What we recommend")
    if isinstance(record, PretrainRecord | ReproduceRecord | ExplainRecord):
        headings = ("What ran", "What it shows", "What to do next")
    if isinstance(record, ScanRecord):
        headings = ("What we found", "How strong it is", "What to do next")
    answer = reliance_answer(record)
    parts = [*(answer.parts if answer else []), *zip(headings, summary(record), strict=True)]
    if isinstance(record, AuditRecord) and record.results.second:
        about_first = [(f"{heading} (first model)", text) for heading, text in parts]
        return [("Which model is better", finding(record.results)), *about_first]
    return parts


def one_run(name: str, run: Run, *, images: bool) -> list[Section]:
    record = run.record
    if isinstance(record, PretrainRecord):
        body = _pretrained({name: run})
        body += [examples.extremes(run, record)] if images else []
        body += [provenance.sizes(record.data), provenance.use(folder_of(run))]
    elif isinstance(record, DiscoverRecord):
        body = [slices.overview({name: record.results}), *slices.details(run, record, images=images)]
    elif isinstance(record, ExplainRecord):
        body = heatmaps.sections(run, record, images=images)
    elif isinstance(record, AuditRecord):
        body = _audited(name, record)
    elif isinstance(record, ScanRecord):
        body = scan.sections(run, record, images=images)
    elif isinstance(record, MultiLabelRecord):
        body = _multi_label(run, record, images=images)
    elif isinstance(record, ReproduceRecord):
        body = reproduction.sections(record)
    else:
        body = _supervised(run, ComparedMethods.of(record), images=images)
    body += [provenance.skipped(record.data)] if images else []
    ending = [provenance.rerun({name: record}), *([scan.next_step(record)] if isinstance(record, ScanRecord) else [])]
    return [notices({name: record}, images=images), sites(record), *body, *ending]


def several_runs(runs: Mapping[str, Run], *, images: bool) -> list[Section]:
    records = {name: run.record for name, run in runs.items()}
    findings = [
        Facts(opening(record), f"{name}: unskew {record.command} on {file_name(record.data.name)}")
        for name, record in records.items()
    ]
    return [
        notices(records, images=images),
        Section("Findings", findings),
        *_side_by_side(records),
        slices.overview({name: r.results for name, r in records.items() if isinstance(r, DiscoverRecord)}),
        *(scan.ranking(r.results, f"{name}: ") for name, r in records.items() if isinstance(r, ScanRecord)),
        *_pretrained(runs),
        *(reproduction.tables(r.results, f"{name}: ") for name, r in records.items() if r.command == "reproduce"),
        provenance.rerun(records),
    ]


def _intervals_note(record: AnyRecord) -> str:
    units = ", which accounts for rows that share a unit" if record.data.has_units else ""
    return f"Each marker shows an accuracy, and its line the 95% interval{units}."


def _supervised(run: Run, compared: ComparedMethods, *, images: bool) -> list[Section]:
    record, base = compared.record, compared.baseline
    by_name = {name: ModelMetrics(name, compared.methods[name].test, compared.roles(name)) for name in compared.order}
    models = list(by_name.values())
    main, others = models[: len(compared.main)], models[len(compared.main) :]
    scope = f"Evaluated on {count(base.test.n, 'test image')}{from_units(base.test.units)}. {_intervals_note(record)}"
    order = "Methods are sorted by validation score" + ", after the baseline" * compared.has_baseline
    ties = (
        "; those tagged “tied” are not clearly worse than the saved model on validation data" if compared.tied else ""
    )
    groups = "Without attributes, the groups are the classes."
    if base.test.worst_group.attributes:
        groups = "A group is a label with one value of each attribute."
    groups += f" The groups where {base.method} does worst come first."
    history = run.history()
    return [
        reliance(main, others),
        worst_groups(models, f"{scope} {order}{ties}.", better_on_test(models, by_name[compared.recommended.method])),
        by_attribute(main),
        by_group(main, groups if len(models) > 1 else f"{groups} {scope}", others),
        cross_validation(compared),
        choice(compared, history),
        averages(models, by_name[base.method] if compared.has_baseline else None),
        *clinical(main, others),
        *([examples.errors(run, compared)] if images else []),
        training_curves(compared, history),
        balanced(record.balanced, record.data),
        train_like(compared, history),
        methods(compared),
        provenance.sizes(record.data),
    ]


def _multi_label(run: Run, record: MultiLabelRecord, *, images: bool) -> list[Section]:
    """Return an overview, and then a section for each finding, whose parts are those of a single-label page."""
    results, sections = multi_label.FindingResults.of(record), []
    for name, one in record.findings.items():
        if isinstance(one, AuditRecord):
            parts = _audited("the model", one)
        else:
            compared = results.compared[name]
            main = [ModelMetrics(key, compared.methods[key].test, compared.roles(key)) for key in compared.main]
            parts = [reliance(main), by_attribute(main), by_group(main, _intervals_note(one)), averages(main)]
            parts += [
                *clinical(main),
                *([examples.errors(run, compared)] if images else []),
                provenance.sizes(one.data),
            ]
        shown = ("What it relies on", "After the remedy", "What fails", "By how much")
        facts = Facts([(heading, text) for heading, text in opening(one) if heading in shown])
        details = (Collapsible(part.title, part.blocks) for part in (sites(one), *parts) if part.blocks)
        sections.append(Section(name, [facts, *details]))
    return [*overview(results), *sections, *([methods(results.first)] if results.first else [])]


def _audited(name: str, record: AuditRecord) -> list[Section]:
    audits = _by_model({name: record})
    models = [ModelMetrics(model, own.results) for model, own in audits.items()]
    return [
        differences(record),
        reliance(models),
        by_attribute(models),
        by_group(models, f"{verdicts.scope(record)} {_intervals_note(record)}"),
        verdicts.verdicts(audits),
        averages(models),
        *clinical(models),
    ]


def _by_model(records: Mapping[str, AnyRecord]) -> dict[str, AuditRecord]:
    """Return one record for each audited model, named after its run and, if the run has two, its column."""
    found = {}
    for name, record in records.items():
        for model in models_of(record.results) if isinstance(record, AuditRecord) else ():
            title = f"{name}: {model.model}" if model.model and len(records) > 1 else model.model or name
            found[title] = AuditRecord(**dict(record) | {"results": model})
    return found


def _pretrained(runs: Mapping[str, Run]) -> list[Section]:
    found = {
        name: pretraining.Pretrained(run.record, run.history())
        for name, run in runs.items()
        if isinstance(run.record, PretrainRecord)
    }
    parts = (pretraining.overview, pretraining.speeds, pretraining.spectrum, pretraining.progress)
    return [part(found) for part in parts] if found else []


def _side_by_side(records: Mapping[str, AnyRecord]) -> list[Section]:
    models = []
    for name, record in records.items():
        if isinstance(record, AuditRecord):
            for model in models_of(record.results):
                models.append(ModelMetrics(f"{name}: {model.model}" if model.model else name, model))
        elif isinstance(record, TrainRecord | CompareRecord):
            compared = ComparedMethods.of(record)
            for method in compared.main:
                models.append(ModelMetrics(f"{name}: {method}", compared.methods[method].test, compared.roles(method)))
    if not models:
        return []
    lead = "A comparison appears with its baseline and its recommended method. Lines are 95% intervals."
    return [
        reliance_of_each(models),
        worst_groups(models, lead),
        by_group(models, "Models that were evaluated on the same groups list them in the same order."),
        averages(models),
        verdicts.verdicts(_by_model(records)),
        *clinical(models),
    ]
