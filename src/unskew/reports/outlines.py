"""Which sections each kind of page has, and in what order."""

from collections.abc import Mapping
from pathlib import Path

from unskew.reports.blocks import Facts, Section
from unskew.reports.contest import Contest
from unskew.reports.entries import Entry
from unskew.reports.sections import examples, pretraining, provenance, reproduction, slices, verdicts
from unskew.reports.sections.averages import averages
from unskew.reports.sections.balanced import balanced
from unskew.reports.sections.choice import choice
from unskew.reports.sections.groups import by_group
from unskew.reports.sections.methods import methods
from unskew.reports.sections.notices import notices
from unskew.reports.sections.ranking import train_like
from unskew.reports.sections.subgroups import subgroups
from unskew.reports.sections.training import training_curves
from unskew.reports.sections.worst import passed_over, worst_groups
from unskew.reports.summary import summary
from unskew.reports.wording import count, file_name, from_units
from unskew.runs.reading import Run
from unskew.runs.record import (
    AnyRecord,
    AuditRecord,
    CompareRecord,
    DiscoverRecord,
    PretrainRecord,
    ReproduceRecord,
    TrainRecord,
)


def folder_of(run: Run) -> Path:
    """A page may be rendered before its run moves into place; the record knows where that will be."""
    return run.record.results.folder or run.folder


def opening(record: AnyRecord) -> list[tuple[str, str]]:
    """The three sentences, each under its heading."""
    headings = ("What fails", "By how much", "What we recommend")
    if isinstance(record, PretrainRecord | ReproduceRecord):
        headings = ("What ran", "What it shows", "What to do next")
    return list(zip(headings, summary(record), strict=True))


def one_run(name: str, run: Run, *, images: bool) -> list[Section]:
    record = run.record
    if isinstance(record, PretrainRecord):
        body = _pretrained({name: run})
        body += [examples.extremes(run, record)] if images else []
        body += [provenance.sizes(record.data), provenance.use(folder_of(run))]
    elif isinstance(record, DiscoverRecord):
        body = [slices.overview({name: record.results}), *slices.details(run, record, images=images)]
    elif isinstance(record, AuditRecord):
        body = _audited(name, record)
    elif isinstance(record, ReproduceRecord):
        body = reproduction.sections(record)
    else:
        body = _supervised(run, Contest.of(record), images=images)
    body += [provenance.skipped(record.data)] if images else []
    return [notices({name: record}, images=images), *body, provenance.rerun({name: record})]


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
        *_pretrained(runs),
        *(reproduction.tables(r.results, f"{name}: ") for name, r in records.items() if r.command == "reproduce"),
        provenance.rerun(records),
    ]


def _intervals_note(record: AnyRecord) -> str:
    units = ", which allows for several rows coming from one unit" if record.data.has_units else ""
    return f"A mark is an accuracy and its line a 95% interval{units}."


def _supervised(run: Run, contest: Contest, *, images: bool) -> list[Section]:
    record, base = contest.record, contest.baseline
    entries = {name: Entry(name, contest.methods[name].test, contest.roles(name)) for name in contest.order}
    everyone = list(entries.values())
    main, others = everyone[: len(contest.main)], everyone[len(contest.main) :]
    judged = f"Judged on {count(base.test.n, 'test image')}{from_units(base.test.units)}. {_intervals_note(record)}"
    order = "Methods stand in the order of their validation scores" + ", after the baseline" * contest.has_baseline
    ties = "; “tied” marks those that validation data cannot tell from the recommended one" if contest.tied else ""
    groups = "Without attributes, the groups are the classes."
    if base.test.worst_group.attributes:
        groups = "A group is a label with one value of each attribute."
    groups += f" The weakest under {base.method} come first."
    return [
        worst_groups(everyone, f"{judged} {order}{ties}.", passed_over(everyone, entries[contest.recommended.method])),
        by_group(main, groups if len(everyone) > 1 else f"{groups} {judged}", others),
        choice(contest),
        averages(everyone, entries[base.method] if contest.has_baseline else None),
        subgroups(main, others),
        *([examples.errors(run, contest)] if images else []),
        training_curves(contest, run.history()),
        balanced(record.balanced, record.data),
        train_like(contest),
        methods(contest),
        provenance.sizes(record.data),
    ]


def _audited(name: str, record: AuditRecord) -> list[Section]:
    entries = [Entry(name, record.results)]
    return [
        by_group(entries, f"{verdicts.scope(record.results)} {_intervals_note(record)}"),
        verdicts.verdicts({name: record}),
        averages(entries),
        subgroups(entries),
    ]


def _pretrained(runs: Mapping[str, Run]) -> list[Section]:
    found = {
        name: pretraining.Pretrained(run.record, run.history())
        for name, run in runs.items()
        if isinstance(run.record, PretrainRecord)
    }
    parts = (pretraining.overview, pretraining.speeds, pretraining.spectrum, pretraining.progress)
    return [part(found) for part in parts] if found else []


def _side_by_side(records: Mapping[str, AnyRecord]) -> list[Section]:
    entries = []
    for name, record in records.items():
        if isinstance(record, AuditRecord):
            entries.append(Entry(name, record.results))
        elif isinstance(record, TrainRecord | CompareRecord):
            contest = Contest.of(record)
            for method in contest.main:
                entries.append(Entry(f"{name}: {method}", contest.methods[method].test, contest.roles(method)))
    if not entries:
        return []
    lead = "A comparison appears with its baseline and its recommended method. Lines are 95% intervals."
    return [
        worst_groups(entries, lead),
        by_group(entries, "Models that were judged on the same groups list them in the same order."),
        averages(entries),
        verdicts.verdicts({name: record for name, record in records.items() if isinstance(record, AuditRecord)}),
        subgroups(entries),
    ]
