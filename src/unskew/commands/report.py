"""`unskew report`, and the report that every run gets."""

from pathlib import Path
from typing import Unpack

from unskew.commands.options import OutputOptions, PathLike, RunArgument
from unskew.files import atomic, check_new_file
from unskew.reports.page import render
from unskew.results import Reported
from unskew.runs import layout
from unskew.runs.reading import open_run
from unskew.settings import ReportSettings


def report(
    *runs: RunArgument, out: PathLike | None = None, no_images: bool | None = None, **options: Unpack[OutputOptions]
) -> Reported:
    """Write a run's report again, or one report that compares several runs.

    Args:
        *runs: Run folders, results, or fitted estimators.
        out: The `.html` file to write. The default is a single run's own report, or `report.html` here.
        no_images: Whether to leave the data's images out.
        **options: The command's other flags, with `_` for `-`.

    Returns:
        The file that was written.

    Example:
        >>> unskew.report("runs/scans", out="shared.html", no_images=True).file.name
        'shared.html'
    """
    settings = ReportSettings.parse({"out": out, "no_images": no_images, **options})
    opened = [open_run(run) for run in runs]
    own_folder = opened[0].folder if settings.out is None and len(opened) == 1 else None
    file = own_folder / layout.REPORT if own_folder else (settings.out or Path(layout.REPORT)).expanduser()
    check_new_file(file, ".html", overwrite=settings.overwrite or bool(own_folder) or _is_ours(file))
    page = render(opened, images=not settings.no_images)
    with atomic(file) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
    return Reported(file=file)


def _is_ours(file: Path) -> bool:
    """Return whether unskew wrote this report. If so, it can be made again from its runs, and may be replaced."""
    return file.is_file() and b'<meta name="generator" content="unskew">' in file.read_bytes()[:2000]
