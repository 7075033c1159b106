"""Building a recipe's tables and plots from its finished runs."""

import statistics
from collections.abc import Iterator
from pathlib import Path

from unskew.errors import UnskewError, listing
from unskew.papers.cells import RecipeCell
from unskew.papers.recipe import Recipe, Table
from unskew.results import ReproducedRow, SeedValue
from unskew.runs.reading import open_run
from unskew.runs.record import BalancedFigures, EncoderFigures, PretrainRecord, TrainRecord


class Finished:
    """The results of the cells that have run, read from the reproduction's `folder`."""

    def __init__(self, recipe: Recipe, cells: list[RecipeCell], folder: Path) -> None:
        self.recipe, self.cells, self.folder = recipe, cells, folder
        self.records = {step.folder: open_run(folder / step.folder).record for cell in cells for step in cell.steps}

    def rows(self) -> list[ReproducedRow]:
        return [row for title, table in self.recipe.tables.items() for row in self._rows(title, table)]

    def warnings(self) -> list[str]:
        """Return each warning once per data set, naming the methods that caused it unless all of them did."""
        methods_by_warning: dict[tuple[str, str], dict[str, None]] = {}
        for cell in self.cells:
            for text in (text for step in cell.steps for text in self.records[step.folder].results.warnings):
                methods_by_warning.setdefault((cell.data, text), {})[cell.method] = None
        return [
            f"{data}: {text}"
            if all(cell.method in methods for cell in self.cells if cell.data == data)
            else f"{data}, with {', '.join(methods)}: {text}"
            for (data, text), methods in methods_by_warning.items()
        ]

    def encoders(self) -> list[EncoderFigures]:
        return [
            EncoderFigures(data=self._title(cell.data), method=cell.method, curves=run.curves, spectrum=run.spectrum)
            for cell in self._plotted("encoders")
            if isinstance(run := self.records[cell.steps[0].folder], PretrainRecord)
            and self.recipe.methods[cell.method].pretrains
        ]

    def balanced(self) -> dict[str, BalancedFigures]:
        found = ((self._title(cell.data), self._trained(cell)) for cell in self._plotted("balanced"))
        return {title: BalancedFigures(data=run.data, trials=run.balanced) for title, run in found if run.balanced}

    def _plotted(self, figure: str) -> list[RecipeCell]:
        return [cell for cell in self.cells if cell.seed == self.cells[0].seed and figure in self.recipe.figures]

    def _title(self, name: str) -> str:
        data = self.recipe.data[name]
        return ", ".join(filter(None, [data.data or name, data.condition]))

    def _trained(self, cell: RecipeCell) -> TrainRecord:
        record = self.records[cell.steps[-1].folder]
        assert isinstance(record, TrainRecord)
        return record

    def _rows(self, title: str, table: Table) -> Iterator[ReproducedRow]:
        for name in table.data or self.recipe.data:
            data, published = self.recipe.data[name], table.published.get(name, {})
            for method in table.methods or self.recipe.methods:
                cells = [cell for cell in self.cells if (cell.data, cell.method) == (name, method)]
                if method not in published and (data.skip or method not in (data.methods or self.recipe.methods)):
                    continue
                for column, metric in enumerate(table.metrics):
                    measured = [_measure(self._trained(cell), cell, metric, table) for cell in cells]
                    values = [seed.value for seed, _ in measured if seed.value is not None]
                    kind, _, subgroup = metric.partition(":")
                    yield ReproducedRow(
                        table=title,
                        dataset=data.data or name,
                        method=method,
                        condition=", ".join(filter(None, [data.condition, table.condition, subgroup])),
                        metric=kind,
                        ours=statistics.fmean(values) if values else None,
                        published=published[method][column] if method in published else None,
                        spread=statistics.stdev(values) if len(values) > 1 else None,
                        n=measured[0][1] if measured else None,
                        seeds=[seed for seed, _ in measured],
                        setting=self._setting(table, name, method),
                    )

    def _setting(self, table: Table, data: str, method: str) -> tuple[str, float] | None:
        options = self.recipe.options_of(data, method, "train") | self.recipe.options_of(data, method, "pretrain")
        key = (table.against or "").replace("-", "_")
        value = options.get(key)
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        return (key, value) if isinstance(value, int | float) else None


def _measure(record: TrainRecord, cell: RecipeCell, metric: str, table: Table) -> tuple[SeedValue, int]:
    """Return one seed's value of a metric, and the number of test rows it was measured on."""
    result, (kind, _, subgroup) = record.results, metric.partition(":")
    criterion = table.validation or record.validation, record.select
    selection = next(one for one in result.selections if (one.validation, one.select) == criterion)
    if subgroup:
        known = {", ".join(one.attributes.values()): one for one in result.test.subgroups}
        if subgroup not in known:
            raise UnskewError(
                f'The recipe asks for {metric}, but {cell.data} has no subgroup "{subgroup}". '
                f"It has: {listing(known) or 'none (that needs two classes)'}. The runs are kept for --resume."
            )
        value, interval, n = getattr(known[subgroup], kind), None, known[subgroup].n
    elif kind == "accuracy":
        value, interval, n = selection.test_accuracy, selection.test_accuracy_interval, selection.test_n
    else:
        value, interval, n = selection.test_worst_group_accuracy, selection.test_worst_group_interval, selection.test_n
    run = cell.steps[-1].folder
    return SeedValue(seed=cell.seed, value=value, interval=interval, settings=selection.settings, run=run), n
