"""The cells of a recipe's tables. A cell is one method on one data set with one seed, run as one or two steps."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unskew.datasets.catalog import BENCHMARKS
from unskew.errors import UnskewError, did_you_mean, listing
from unskew.experiments.workspace import FREE_TO_CHANGE
from unskew.files import digest
from unskew.methods.registry import all_methods, get_method
from unskew.papers.recipe import STEP_SETTINGS, Recipe
from unskew.runs import layout
from unskew.runs.reading import is_run, open_run
from unskew.runs.writing import check_same


@dataclass(frozen=True)
class Step:
    command: str
    folder: str  # its run folder, relative to the reproduction's
    options: dict[str, Any]
    encoder: str | None = None  # the folder of the pretraining run that it starts from

    def arguments(self, folder: Path, shared: dict[str, Any]) -> dict[str, Any]:
        model = {"model": str(folder / self.encoder)} if self.encoder else {}
        passed = {key: value for key, value in shared.items() if key != "root" or self.options["data"] in BENCHMARKS}
        return self.options | model | passed | {"out": folder / self.folder}

    def has_finished(self, folder: Path) -> bool:
        """Return whether the step has finished. Raise an error if it finished with different options."""
        if not is_run(folder / self.folder):
            return False
        settings, stored = STEP_SETTINGS[self.command], open_run(folder / self.folder).record.settings
        given = settings.parse(self.options).model_dump(mode="json", exclude_unset=True, exclude=FREE_TO_CHANGE)
        keys = [key for key in given if key in stored]  # a run of an earlier release lacks the newer settings
        check_same(folder / self.folder, *({settings.flag(key): one[key] for key in keys} for one in (stored, given)))
        return True


@dataclass(frozen=True)
class RecipeCell:
    data: str  # `data` and `method` are keys of the recipe
    method: str
    seed: int
    steps: list[Step]  # the last is `train`

    @property
    def name(self) -> str:
        return f"{self.method} on {self.data}, seed {self.seed}"

    def has_finished(self, folder: Path) -> bool:
        return all(step.has_finished(folder) for step in self.steps)


def cells_of(recipe: Recipe, seeds: Sequence[int], start: Path) -> list[RecipeCell]:
    """Return every cell of a recipe, with its options checked. Paths are relative to `start`."""
    return [
        _cell(recipe, name, method, seed, start)
        for seed in dict.fromkeys(seeds)
        for name, data in recipe.data.items()
        for method in data.methods or recipe.methods
    ]


def chosen(cells: list[RecipeCell], only: list[str], recipe: Recipe) -> list[RecipeCell]:
    """Return the cells of the data sets and methods in `only`.

    If it names no data set, all data sets run, and likewise for methods.
    """
    sources = {name: data.data or name for name, data in recipe.data.items()}
    known = list(dict.fromkeys([*recipe.data, *sources.values(), *recipe.methods]))
    for name in only:
        if name not in known:
            raise UnskewError(
                f'--only "{name}" is not in the recipe.{did_you_mean(name, known)} It has: {listing(known, 40)}.'
            )
    data = {name for name, source in sources.items() if name in only or source in only} or set(recipe.data)
    methods = recipe.methods.keys() & only or set(recipe.methods)
    if not (found := [cell for cell in cells if cell.data in data and cell.method in methods]):
        raise UnskewError(f"The recipe runs none of these methods on these data sets: {listing(only)}.")
    return found


def _cell(recipe: Recipe, data: str, method: str, seed: int, start: Path) -> RecipeCell:
    source = recipe.data[data].data or data
    source = source if source in BENCHMARKS else str(start / Path(source).expanduser())

    def step(command: str, of_method: str, *, sets_method: bool = False) -> Step:
        options = {"data": source, "seed": seed} | recipe.options_of(data, of_method, command)
        if sets_method and "method" not in recipe.methods[of_method].options(command):
            options["method"] = of_method
        if command == "train" and any(table.validation for table in recipe.tables.values()):
            options.setdefault("validation", "as-given")  # such a table needs a validation set that is held out
        for key in ("root", "weights", "model"):
            if key in options and (key != "model" or str(options[key]).startswith(".")):
                options[key] = str((start / Path(str(options[key])).expanduser()).absolute())
        try:
            STEP_SETTINGS[command].parse(options)
            get_method(str(options.get("method", "erm")))
        except UnskewError as error:
            raise UnskewError(f"In the recipe, {of_method} on {data}: {error}") from None
        return Step(
            command, f"{layout.RUNS}/{_folder_name(data)}/{_folder_name(of_method)}/seed-{seed}/{command}", options
        )

    own = recipe.methods[method]
    if not own.pretrains and not own.encoder:
        return RecipeCell(data, method, seed, [step("train", method, sets_method=True)])
    first = step("pretrain", own.encoder or method)
    probe = step("train", method, sets_method=method in all_methods())
    return RecipeCell(data, method, seed, [first, replace(probe, encoder=first.folder)])


def _folder_name(text: str) -> str:
    """Return a folder name that is safe on any file system and unique to `text`."""
    safe = re.sub(r"[^a-z0-9+.=-]+|^\.", "-", text.lower())[:60]
    return text if safe == text else f"{safe}-{digest(text)[:6]}"
