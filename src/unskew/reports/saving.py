"""Saving a run together with its report, and handing its results to the user."""

from pathlib import Path
from typing import Any

from unskew.results import RunResult
from unskew.runs import layout
from unskew.runs.reading import Run, open_run
from unskew.runs.record import OWN_MODULE
from unskew.runs.writing import publishing, working_in, write_contents


def write_run(run: Run, staged: Path) -> None:
    from unskew.reports.page import render  # the page's libraries are slow to import

    write_contents(run, staged)
    (staged / layout.REPORT).write_text(render([run]), encoding="utf-8", errors="replace")


def save_run(run: Run, *, overwrite: bool) -> None:
    """Write a run that needed no checkpoints into its folder, if it has one."""
    if run.folder is not None:
        identity = {"the command": run.record.command}
        with working_in(run.folder, identity, overwrite=overwrite), publishing(run.folder) as staged:
            write_run(run, staged)


def results_of(run: Run, results: RunResult | None = None) -> Any:
    """Return the run's results, or others in their place. They hold the run unless its folder has all of it."""
    results = (results or run.record.results).model_copy()
    has_own_module = run.record.settings.get("model") == OWN_MODULE
    results._run = run if run.folder is None or run.data is not None or has_own_module else None
    results._open, results._render, results._model = open_run, _in_notebook, _corrected_module
    return results


def _corrected_module(results: RunResult) -> Any:
    from unskew.runs.models import module_of  # audit needs no torch

    return module_of(open_run(results))


def _in_notebook(results: RunResult) -> str:
    from unskew.reports.page import notebook_html

    return notebook_html(open_run(results))
