"""The results of `train`, `compare` and `reproduce`, and their dry runs."""

from itertools import groupby

from rich.filesize import decimal
from rich.table import Table

from unskew.cli.terminal import plain
from unskew.cli.views.metrics import averages_view, diagnostics_view, groups_view, largest_class, reliance_view
from unskew.cli.views.tables import View, text_table, with_interval
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.reproduced import by_table, measured_on, ours, published, row_name
from unskew.reports.sections.choice import cross_validation_sentences
from unskew.reports.wording import (
    count,
    duration,
    from_units,
    percent,
    settings_text,
)
from unskew.results import (
    Estimate,
    Recipes,
    Reproduction,
)
from unskew.runs.record import (
    CompareRecord,
    TrainRecord,
)

SHOWN_TRIALS = 8


def supervised_view(record: TrainRecord | CompareRecord) -> View:
    compared = ComparedMethods.of(record)
    best = compared.recommended
    shown = {method.method: method.test for method in (compared.baseline, best)}
    yield from reliance_view(shown)
    if len(compared.methods) > 1:
        yield methods_table(compared)
    yield from groups_view("Test accuracy", shown)
    if len(compared.methods) == 1:
        yield from averages_view(best.test)
    for name, metrics in shown.items():
        yield from diagnostics_view(metrics, name, with_cross=len(shown) == 1)
    if len(compared.methods) > 1:
        yield from (plain(f"{name}: {with_interval(*figure)}.\n") for name, figure in largest_class(best.test).items())
    if chosen := settings_text(best.settings):
        epoch = f", epoch {best.settings.epoch}" if best.settings.epoch else ""
        yield plain(f"Settings of {best.method}: {chosen}{epoch}.\n")
    yield from (plain(f"{text}\n") for text in cross_validation_sentences(compared))
    yield from (plain(f"{name} did not run: {reason}.") for name, reason in compared.skipped.items())


def methods_table(compared: ComparedMethods) -> Table:
    record, best = compared.record, compared.recommended
    symbols = {"recommended": " *", "saved": " = (saved)", "tied": " ="}
    rows = [
        [
            name + "".join(symbols.get(role, "") for role in compared.roles(name)),
            method.trials,
            percent(method.validation_score),
            with_interval(method.test.worst_group_accuracy, method.test.worst_group_interval),
            with_interval(method.test.accuracy, method.test.accuracy_interval),
        ]
        for name, method in compared.methods.items()
    ]
    columns = [
        "Method",
        "Trials",
        "Validation" + "\ngroup mean" * (record.select == "auto"),
        "Worst test group",
        "Test accuracy",
    ]
    rows_used = "cross-validated" if record.cross_validated or record.settings.get("folds") else "validation"
    title = f"Compared on {best.validation.n:,} {rows_used} images; {best.test.n:,} test images"
    title += from_units(best.test.units)
    key = "* recommended   = not clearly worse" if compared.has_winner else "No clear winner   = tied"
    return text_table(title, columns, rows, f"{key} on validation data")


def reproduction_view(results: Reproduction) -> View:
    for title, rows in by_table(results.rows).items():
        cells = [[row_name(row, rows), " ".join(filter(None, ours(row))), published(row)] for row in rows]
        yield text_table(title, ["Method", "Ours", "Published"], cells, measured_on(rows))
    if results.departures:
        yield plain("\n- ".join(["Departures from the recipe's paper scale:", *results.departures]) + "\n")


def recipes_view(found: Recipes) -> View:
    for recipe in found.recipes:
        yield plain(recipe.name, "bold") + plain(f"\n  {recipe.title}\n  {recipe.covers}")
    yield plain(f"\nTo write your own, copy a file from {found.recipes[0].file.parent}")


def dry_run_view(estimate: Estimate) -> View:
    for (run, method), grouped in groupby(estimate.trials, lambda trial: (trial.run, trial.method)):
        trials = list(grouped)
        length = f" of {count(trials[0].epochs, 'epoch')}" if trials[0].epochs > 1 else ""
        yield plain(f"{run or method}: {count(len(trials), 'trial')}{length}", "bold")
        yield from (plain(f"  {settings_text(trial.settings)}") for trial in trials[:SHOWN_TRIALS])
        if len(trials) > SHOWN_TRIALS:
            yield plain(f"  and {len(trials) - SHOWN_TRIALS:,} more; --json has them all")
    stages = [[stage.name, duration(stage.seconds)] for stage in estimate.stages]
    yield text_table("\nEstimated from a few timed steps, for one process on this machine", ["Stage", "Time"], stages)
    yield plain(
        f"{count(len(estimate.trials), 'trial')} in about {duration(estimate.seconds)}. The cache would grow by "
        f"{decimal(estimate.cache_bytes)}, and the run would take up to {decimal(estimate.run_bytes)}. "
        "Nothing was trained.",
        "bold",
    )
    if estimate.fits > 1:
        yield plain(f"That time allows for {estimate.fits:,} fits of each trial, over all folds.")
    if estimate.stopped_trials:
        yield plain(f"That time allows for successive halving, which stops {count(estimate.stopped_trials, 'trial')}.")
    if estimate.efforts:
        times = (f"{effort} about {duration(seconds)}" for effort, seconds in estimate.efforts.items())
        yield plain(f"By --effort: {', '.join(times)}.")
