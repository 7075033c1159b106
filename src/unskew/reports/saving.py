"""Saving a run together with its report."""

from pathlib import Path

from unskew.reports.page import render
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import AnyRecord


def write_record(folder: Path, record: AnyRecord) -> None:
    """Write `run.json` and the page into a folder that has the run's other files."""
    (folder / layout.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    (folder / layout.REPORT).write_text(render([Run(folder, record)]), encoding="utf-8", errors="replace")
