"""`unskew report`, and the page that every run is given."""

from os import PathLike
from pathlib import Path
from typing import Any

from unskew.commands.settings import ReportSettings
from unskew.files import atomic, check_new_file
from unskew.reports.page import render
from unskew.results import Reported
from unskew.runs import layout
from unskew.runs.reading import Run, open_run
from unskew.runs.record import AnyRecord


def report(*runs: str | PathLike[str], **options: Any) -> Reported:
    """Make a run's page again, or one page that sets several runs side by side."""
    settings = ReportSettings.parse(options)
    opened = [open_run(run) for run in runs]
    own_page = settings.out is None and len(opened) == 1
    file = opened[0].folder / layout.REPORT if own_page else (settings.out or Path(layout.REPORT)).expanduser()
    check_new_file(file, ".html", overwrite=settings.overwrite or own_page or _is_ours(file))
    page = render(opened, images=not settings.no_images)
    with atomic(file) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return Reported(file=file)


def write_record(folder: Path, record: AnyRecord) -> None:
    """Write `run.json` and the page into a folder that has the run's other files."""
    (folder / layout.RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
    (folder / layout.REPORT).write_text(render([Run(folder, record)]), encoding="utf-8", errors="replace")


def _is_ours(file: Path) -> bool:
    """A page that we made holds nothing that its runs do not, so it may be replaced."""
    return file.is_file() and b'<meta name="generator" content="unskew">' in file.read_bytes()[:2000]
