"""Which sections each kind of page has, and in what order."""

from collections.abc import Mapping
from pathlib import Path

from unskew.pages.blocks import Block, Facts, Notices, Section, Text
from unskew.pages.contest import Contest, spoken
from unskew.pages.sections import accuracy, choice, examples, pretraining, provenance, slices, verdicts
from unskew.pages.sections.accuracy import Entry
from unskew.pages.sections.balanced import balanced
from unskew.pages.sections.training import training_curves
from unskew.pages.summary import summary
from unskew.pages.wording import count, joined
from unskew.runs.reading import Run
from unskew.runs.record import AnyRecord, AuditRecord, CompareRecord, DiscoverRecord, PretrainRecord, TrainRecord


def folder_of(run: Run) -> Path:
    """A page may be rendered before its run moves into place; the record knows where that will be."""
    return run.record.results.folder or run.folder


def opening(record: AnyRecord) -> list[tuple[str, str]]:
    """The three sentences, each under its heading."""
    headings = ("What fails", "By how much", "What we recommend")
    if isinstance(record, PretrainRecord):
        headings = ("What ran", "What it shows", "What to do next")
    return list(zip(headings, summary(record), strict=True))


def one_run(name: str, run: Run, *, images: bool) -> list[Section]:
    record = run.record
    if isinstance(record, PretrainRecord):
        body = _pretrained({name: run})
        body += [examples.extremes(run, record)] if images else []
        body += [provenance.sizes(record.data), provenance.use(folder_of(run))]
    elif isinstance(record, DiscoverRecord):
        body = slices.sections(run, record, images=images)
    elif isinstance(record, AuditRecord):
        body = _audited(name, record)
    else:
        body = _supervised(run, Contest.of(record), images=images)
    return [_warnings(record.results.warnings), *body, provenance.rerun({name: record})]


def several_runs(runs: Mapping[str, Run]) -> list[Section]:
    records = {name: run.record for name, run in runs.items()}
    warnings = [f"{name}: {text}" for name, record in records.items() for text in record.results.warnings]
    findings = [Facts(opening(r), f"{name}: unskew {r.command} on {r.data.name}") for name, r in records.items()]
    return [
        _warnings([*_other_data(records), *warnings]),
        Section("Findings", findings),
        *_side_by_side(records),
        *_pretrained(runs),
        provenance.rerun(records),
    ]


def _warnings(texts: list[str]) -> Section:
    return Section("Warnings", [Notices(texts)] if texts else [])


def _other_data(records: Mapping[str, AnyRecord]) -> list[str]:
    by_data: dict[str, list[str]] = {}
    for name, record in records.items():
        by_data.setdefault(record.data.fingerprint, []).append(name)
    if len(by_data) == 1:
        return []
    sets = "; ".join(f"{fingerprint[:12]} for {joined(names)}" for fingerprint, names in by_data.items())
    return [f"These runs did not use the same data, so their figures may not be comparable. Fingerprints: {sets}."]


def _intervals_note(record: AnyRecord) -> str:
    units = ", which allows for several rows coming from one unit" if record.data.has_units else ""
    return f"A mark is an accuracy and its line a 95% interval{units}."


def _supervised(run: Run, contest: Contest, *, images: bool) -> list[Section]:
    record, base, best = contest.record, contest.baseline, contest.recommended
    entries = {name: Entry(name, method.test, contest.roles(name)) for name, method in contest.methods.items()}
    everyone = list(entries.values())
    main = {name: entries[name] for name in (base.method, best.method)}
    kind = "A group is a label with one value of each attribute." if record.data.attributes else ""
    averages: list[Block] = accuracy.averages(everyone, entries[base.method] if contest.has_baseline else None)
    if len(everyone) > 1:
        cost = "A remedy often gives up some accuracy on common groups to gain it on rare ones. "
        averages.insert(0, Text(cost + "The train-weighted figure is the one to expect on data like the training set."))
    return [
        accuracy.worst_groups(everyone, f"Judged on {count(base.test.n, 'test image')}. {_intervals_note(record)}"),
        accuracy.by_group(
            everyone,
            entries[base.method],
            f"{kind or 'Without attributes, the groups are the classes.'} Those in which {spoken(base.method)} does "
            f"worst on test images come first. {_intervals_note(record) if len(everyone) == 1 else ''}",
        ),
        choice.choice(contest),
        Section("Cost in average accuracy" if len(everyone) > 1 else "Average accuracy", averages),
        accuracy.subgroups(list(main.values()), [entry for entry in everyone if entry.name not in main]),
        training_curves(contest, run.history()),
        *([examples.errors(run, contest)] if images else []),
        balanced(record),
        choice.ranking(contest),
        provenance.sizes(record.data),
    ]


def _audited(name: str, record: AuditRecord) -> list[Section]:
    entry = Entry(name, record.results)
    return [
        accuracy.by_group([entry], entry, f"{verdicts.scope(record.results)} {_intervals_note(record)}"),
        verdicts.verdicts({name: record.results}),
        Section("Average accuracy", accuracy.averages([entry])),
        accuracy.subgroups([entry]),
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
            for method in dict.fromkeys((contest.baseline.method, contest.recommended.method)):
                entries.append(Entry(f"{name}: {method}", contest.methods[method].test, contest.roles(method)))
    if not entries:
        return []
    lead = "A comparison appears with its baseline and its recommended method. Lines are 95% intervals."
    return [
        accuracy.worst_groups(entries, lead),
        accuracy.by_group(entries, entries[0], f"The groups in which {entries[0].name} does worst come first."),
        Section("Average accuracy", accuracy.averages(entries)),
        verdicts.verdicts({name: r.results for name, r in records.items() if isinstance(r, AuditRecord)}),
        accuracy.subgroups(entries),
    ]
