"""Listing how a smaller scale differs from the paper's, by comparing their settings."""

from pathlib import Path
from typing import Any

from unskew.errors import listing
from unskew.papers.cells import RecipeCell, cells_of
from unskew.papers.recipe import STEP_SETTINGS, Recipe


def departures(recipe: Recipe, paper: Recipe) -> list[str]:
    """Return the recipe's notes, its skipped and added runs, and each option that differs from the paper's."""
    ours, theirs = ({(c.data, c.method): c for c in cells_of(one, [0], Path())} for one in (recipe, paper))
    notes = [f"{name} is not run: {data.skip}" for name, data in recipe.data.items() if data.skip]
    notes += [
        f"{name} shows {listing(table.metrics)} (at paper scale, {listing(paper.tables[name].metrics)})."
        for name, table in recipe.tables.items()
        if name in paper.tables and table.metrics != paper.tables[name].metrics
    ]
    running = [name for name, data in recipe.data.items() if not data.skip]
    data_of: dict[str, list[str]] = {}
    for name in running:
        cells = {method: cell for (data, method), cell in ours.items() if data == name}
        methods_of: dict[str, list[str]] = {}
        for method, cell in cells.items():
            changes = _changes(cell, theirs[name, method]) if (name, method) in theirs else [_added(cell)]
            for change in changes:
                methods_of.setdefault(change, []).append(method)
        for data, method in theirs:
            if data == name and method not in cells:
                methods_of.setdefault("not run", []).append(method)
        in_both = [method for method in cells if (name, method) in theirs]
        for change, methods in methods_of.items():
            which = "" if methods == in_both else f"{listing(methods, 40)}: "
            data_of.setdefault(which + change, []).append(name)
    return [*recipe.departures, *notes, *(f"On {listing(data, 40)}, {change}." for change, data in data_of.items())]


def _changes(ours: RecipeCell, theirs: RecipeCell) -> list[str]:
    before = {step.command: step.options for step in theirs.steps}
    steps_of: dict[str, list[str]] = {}
    for step in ours.steps:
        old = before.get(step.command, {})
        for name in old | step.options:
            if old.get(name) != step.options.get(name):
                flag = "DATA" if name == "data" else STEP_SETTINGS[step.command].flag(name)
                now, was = _format_value(step.options.get(name)), _format_value(old.get(name))
                steps_of.setdefault(f"{flag} is {now} (at paper scale, {was})", []).append(step.command)
    return [change if len(steps) > 1 else f"{steps[0]} {change}" for change, steps in steps_of.items()]


def _added(cell: RecipeCell) -> str:
    step = cell.steps[-1]
    flag = STEP_SETTINGS[step.command].flag
    given = {name: value for name, value in step.options.items() if name not in ("data", "seed") and value != []}
    return (
        f"an added run, with {listing((f'{flag(name)} {_format_value(value)}' for name, value in given.items()), 40)}"
    )


def _format_value(value: Any) -> str:
    if value is None or value == []:
        return "not given"
    return " / ".join(map(str, value)) if isinstance(value, list) else str(value)
