"""The report of `reproduce`: a recipe's tables and plots, with our results beside the published ones."""

from collections.abc import Sequence

from unskew.reports.answers import Answer, advice
from unskew.reports.balanced import balanced
from unskew.reports.blocks import Block, Bullets, Entry, Number, Part, Section, Table, Text
from unskew.reports.plots import Chart, Charts, Line, Stroke
from unskew.reports.pretrain import spectrum_chart, speed_lines
from unskew.reports.wording import count, joined, points, settings_text
from unskew.results import ReproducedRow, Reproduction
from unskew.runs.reading import Run
from unskew.runs.record import EncoderFigures, ReproduceRecord

NEAR = 0.015
METRIC_NAMES = {"worst_group_accuracy": "worst-group accuracy", "auroc": "AUROC"}
ADVICE = {
    "smoke": "At this scale the results mean nothing: use --scale cpu or paper for real ones.",
    "cpu": "Read the departures first: a smaller run can check how methods rank, but rarely their exact results.",
    "paper": "Add seeds with --resume and --seeds, to see how much of a difference is chance.",
}


def answer(record: ReproduceRecord) -> Answer:
    results = record.results
    filled = [row for row in results.rows if row.ours is not None]
    share = f"{len(filled):,} of {count(len(results.rows), 'row')}"
    ran = f"The recipe {results.recipe} ran at {results.scale} scale, and filled {share}."
    gaps = [gap for row in filled if row.metric != "prevalence" and (gap := _gap(row)) is not None]
    shows = "None of the results has a published value to compare with."
    if results.scale == "smoke":
        shows = "It shows only that those runs work here."
    elif gaps:
        near = sum(gap >= -NEAR for gap in gaps)
        shows = (
            f"{near:,} of {count(len(gaps), 'result')} came within {points(NEAR)} of the published one, or above it."
        )
    tables: list[Block] = []
    for title, rows in by_table(results.rows).items():
        cells: list[list[Entry]] = [
            [row_name(row, rows), ours(row), Number(row.published), Number(_gap(row), style="points")] for row in rows
        ]
        tables += [
            Table(title, ["Method", "Ours", "Published", "Difference"], cells),
            Text(measured_on(rows), quiet=True),
        ]
    departures = Part("Departures", [Bullets(results.departures)] if results.departures else [])
    return Answer(f"{ran} {shows}", [advice(ADVICE[results.scale]), Part("Results", tables), departures])


def _gap(row: ReproducedRow) -> float | None:
    return None if row.ours is None or row.published is None else row.ours - row.published


def by_table(rows: Sequence[ReproducedRow]) -> dict[str, list[ReproducedRow]]:
    """Group the rows by table title, with one table per data set."""
    grouped: dict[tuple[str, str], list[ReproducedRow]] = {}
    for row in rows:
        grouped.setdefault((row.table, row.dataset), []).append(row)
    return {f"{table}: {', '.join([data, *_shared(own)])}": own for (table, data), own in grouped.items()}


def row_name(row: ReproducedRow, rows: Sequence[ReproducedRow]) -> str:
    """Return the method's name, plus whatever else distinguishes the row within its table."""
    shared = _shared(rows)
    return ", ".join([row.method, *(part for part in _conditions(row) if part not in shared)])


def _conditions(row: ReproducedRow) -> list[str]:
    return [*filter(None, row.condition.split(", ")), METRIC_NAMES.get(row.metric, row.metric)]


def _shared(rows: Sequence[ReproducedRow]) -> list[str]:
    return [part for part in _conditions(rows[0]) if all(part in _conditions(row) for row in rows)]


def ours(row: ReproducedRow) -> Number:
    """Return our result, with the standard deviation over seeds, or else the single seed's interval or count."""
    if row.ours is None:
        return Number(None)
    if row.spread is not None:
        return Number(row.ours, spread=row.spread, n=row.n)
    return Number(row.ours, row.seeds[0].interval, n=row.n)


def measured_on(rows: Sequence[ReproducedRow]) -> str:
    if not (ran := [row for row in rows if row.seeds]):
        return "Not run."
    seeds = sorted({seed.seed for row in ran for seed in row.seeds})
    sizes = joined((f"{n:,}" for n in dict.fromkeys(row.n for row in ran)), "or")
    if len(seeds) == 1:
        return f"Seed {seeds[0]}, on {sizes} test images. Brackets hold a 95% interval, or a count."
    fewest = min(len(row.seeds) for row in ran)
    some = f"{fewest} to " * (fewest < len(seeds)) + count(len(seeds), "seed")
    return f"The mean and standard deviation of {some}, on {sizes} test images."


def details(run: Run, record: ReproduceRecord, *, images: bool) -> list[Section]:
    by_seed = []
    for title, rows in by_table(record.results.rows).items():
        cells: list[list[Entry]] = [
            [
                row_name(row, rows),
                str(seed.seed),
                Number(seed.value),
                settings_text(seed.settings),
                seed.settings.epoch or "",
            ]
            for row in rows
            for seed in row.seeds
        ]
        by_seed += [Table(title, ["Method", "Seed", "Ours", "Chosen settings", "Epoch"], cells)] if cells else []
    return [
        Section("Each seed", by_seed),
        _sensitivity(record.results),
        *_encoders(record.encoders),
        *(balanced(own.trials, own.data, f"Balanced diagnosis: {name}") for name, own in record.balanced.items()),
    ]


def _sensitivity(results: Reproduction) -> Section:
    """Plot results against the option that a table varies. A method without that option is a horizontal line."""
    series: dict[str, list[ReproducedRow]] = {}
    for row in results.rows:
        title = f"{row.table}: {row.dataset}, {row.condition} {row.metric}".replace("  ", " ")
        series.setdefault(title, []).append(row)
    charts = []
    for title, rows in series.items():
        varied = sorted((row.setting, row.ours) for row in rows if row.setting and row.ours is not None)
        if len(varied) < 2:
            continue
        option = varied[0][0][0].replace("_", "-")
        lines = [Line([100 * value for _, value in varied], Stroke.numbered(0), f"by --{option}")]
        for row in rows:
            if not row.setting and row.ours is not None:
                lines.append(Line([100 * row.ours] * len(varied), Stroke.numbered(len(lines)), row.method))
        ticks = [value for (_, value), _ in varied]
        charts.append(Chart(title, lines, x=option.capitalize(), y="Test result, %", ticks=ticks))
    return Section("Sensitivity", [Charts(charts, large=True)] if charts else [])


def _encoders(encoders: list[EncoderFigures]) -> list[Section]:
    if not encoders:
        return []
    speeds = [Chart(f"{own.method} on {own.data}", speed_lines(own.curves), y="Speed") for own in encoders]
    spectra = [
        spectrum_chart({own.method: own.spectrum for own in encoders if own.data == data}, data)
        for data in dict.fromkeys(own.data for own in encoders)
    ]
    first = encoders[0].method
    if len(by_data := {own.data: own.spectrum for own in encoders if own.method == first}) > 1:
        spectra.insert(0, spectrum_chart(by_data, first))
    return [
        Section("Learning speed", [Text("The mean speed by epoch, for the first seed."), Charts(speeds, large=True)]),
        Section("Spectrum", [Text("The singular values, divided by the largest."), Charts(spectra, large=True)]),
    ]
