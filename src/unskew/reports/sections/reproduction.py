"""A recipe's tables and plots, with our results beside the published ones."""

from unskew.reports import reproduced
from unskew.reports.blocks import Block, Cell, Charts, Collapsible, Notices, Picture, Section, Table, Text
from unskew.reports.curves import Line, chart, stroke
from unskew.reports.sections.balanced import balanced
from unskew.reports.sections.pretraining import spectrum_chart, speed_chart
from unskew.reports.wording import UNDEFINED, change, percent, settings_text
from unskew.results import ReproducedRow, Reproduction
from unskew.runs.record import EncoderFigures, ReproduceRecord


def sections(record: ReproduceRecord) -> list[Section]:
    results = record.results
    return [
        tables(results),
        _sensitivity(results),
        *_encoders(record.encoders),
        *(balanced(one.trials, one.data, f"Balanced diagnosis: {name}") for name, one in record.balanced.items()),
        Section("Departures", [Notices(results.departures)] if results.departures else []),
    ]


def tables(results: Reproduction, prefix: str = "") -> Section:
    blocks: list[Block] = []
    columns = [*map(Cell, ("Method", "Ours", "Published", "Difference"))]
    for title, rows in reproduced.by_table(results.rows).items():
        blocks += [Table(title, columns, [_row(row, rows) for row in rows]), Text(reproduced.measured_on(rows), True)]
        by_seed = [
            [
                Cell(reproduced.row_name(row, rows), f"seed {seed.seed}"),
                Cell(percent(seed.value)),
                Cell(settings_text(seed.settings), f"epoch {seed.settings.epoch}" if seed.settings.epoch else ""),
            ]
            for row in rows
            for seed in row.seeds
        ]
        if by_seed:
            blocks.append(
                Collapsible("Each seed", [Table("", [*map(Cell, ("Method", "Ours", "Chosen"))], by_seed, (2,))])
            )
    return Section(f"{prefix}Our results and the published ones", blocks)


def _row(row: ReproducedRow, rows: list[ReproducedRow]) -> list[Cell]:
    difference = UNDEFINED if row.ours is None or row.published is None else change(row.ours - row.published)
    name = Cell(reproduced.row_name(row, rows))
    return [name, Cell(*reproduced.ours(row)), Cell(reproduced.published(row)), Cell(difference)]


def _sensitivity(results: Reproduction) -> Section:
    """Plot results against the option that a table varies. A method without that option is a horizontal line."""
    charts: list[Picture] = []
    series: dict[str, list[ReproducedRow]] = {}
    for row in results.rows:
        title = f"{row.table}: {row.dataset}, {row.condition} {row.metric}".replace("  ", " ")
        series.setdefault(title, []).append(row)
    for title, rows in series.items():
        varied = sorted((row.setting, row.ours) for row in rows if row.setting and row.ours is not None)
        if len(varied) < 2:
            continue
        option = varied[0][0][0].replace("_", "-")
        lines = [Line([100 * value for _, value in varied], stroke(0), f"by --{option}")]
        levels = [(row.method, row.ours) for row in rows if not row.setting and row.ours is not None]
        lines += [Line([100 * value] * len(varied), stroke(i), name) for i, (name, value) in enumerate(levels, start=1)]
        ticks = [value for (_, value), _ in varied]
        charts.append(chart(Cell(title), lines, x=option.capitalize(), y="Test result, %", large=True, ticks=ticks))
    return Section("Sensitivity", [Charts(charts, large=True)] if charts else [])


def _encoders(encoders: list[EncoderFigures]) -> list[Section]:
    if not encoders:
        return []
    speeds = [speed_chart(one.curves, "Speed", f"{one.method} on {one.data}") for one in encoders]
    spectra = [
        spectrum_chart({one.method: one.spectrum for one in encoders if one.data == data}, data)
        for data in dict.fromkeys(one.data for one in encoders)
    ]
    first = encoders[0].method
    if len(by_data := {one.data: one.spectrum for one in encoders if one.method == first}) > 1:
        spectra.insert(0, spectrum_chart(by_data, first))
    return [
        Section("Learning speed", [Text("The mean speed by epoch, for the first seed."), Charts(speeds, large=True)]),
        Section(
            "Spectrum", [Text("The features’ singular values, divided by the largest."), Charts(spectra, large=True)]
        ),
    ]
