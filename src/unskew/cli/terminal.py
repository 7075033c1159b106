"""Printing notes, warnings, progress and errors to stderr, with text from the user's files escaped."""

import errno
import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from datetime import timedelta
from functools import partial

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.text import Text

from unskew import feedback
from unskew.engine.memory import out_of_memory_as_error
from unskew.errors import UnskewError
from unskew.processes import started_processes

USER_ERROR, INTERRUPTED = 2, 130
LOG_SECONDS = 30  # between progress lines, when stderr is not a terminal
_COUNT = re.compile(r"[\d,]+ (rows?|images?|trials?)\b")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """Return text in which neither Rich markup nor terminal control characters have any effect."""
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(text)), style)


def console(*, stderr: bool = False) -> Console:
    """Return a console that prints on rank zero only, and does not wrap lines when writing to a file or pipe."""
    output = Console(stderr=stderr, markup=False, emoji=False, highlight=False, quiet=started_processes().rank > 0)
    if not output.is_terminal:
        output.width = 10_000
    return output


@contextmanager
def reporting(*, resumable: bool = False) -> Iterator[None]:
    """Print the library's notes, warnings and progress. Report a user's error as one message, with exit code 2."""
    errors = console(stderr=True)
    handler, level = _Handler(errors), feedback.logger.level
    feedback.logger.addHandler(handler)
    feedback.logger.setLevel(logging.INFO)
    resume_hint = " To continue, run the same command with --resume and the same --out." if resumable else ""
    try:
        # Libraries print too, and stdout is for the result alone.
        with (
            redirect_stdout(sys.stderr),
            feedback.tracking_with(partial(_progress, errors, set())),
            out_of_memory_as_error("Use fewer rows or smaller images, or a machine with more memory."),
        ):
            yield
    except UnskewError as error:
        _print_error(error)
        raise typer.Exit(USER_ERROR) from None
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = f" Free some space under --out and UNSKEW_CACHE.{resume_hint}" if full else ""
        where = f"{error.filename}: " if error.filename else ""
        _print_error(f"{where}{error.strerror or error}.{remedy}")
        raise typer.Exit(USER_ERROR) from None
    except KeyboardInterrupt:
        errors.print(f"Interrupted.{resume_hint}", soft_wrap=True)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        feedback.logger.removeHandler(handler)
        feedback.logger.setLevel(level)


def _print_error(message: object) -> None:
    """Print an error once per machine, because a missing file or a full disk may affect only one machine."""
    errors = console(stderr=True)
    errors.quiet = started_processes().local_rank > 0
    errors.print(plain("Error: ", "bold red") + plain(message), soft_wrap=True)


class _Handler(logging.Handler):
    def __init__(self, errors: Console) -> None:
        super().__init__()
        self.errors = errors

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING and not hasattr(record, "is_request")
        prefix = plain("Warning: ", "bold yellow") if is_warning else plain("")
        self.errors.print(prefix + plain(record.getMessage()), soft_wrap=True)


@contextmanager
def _progress(errors: Console, stages: set[str], description: str, total: int) -> Iterator[feedback.Advance]:
    """Show a stage's progress. A stage that is already among `stages` leaves no further line behind."""
    stage = _COUNT.sub("", description)
    is_repeat = stage in stages
    stages.add(stage)
    if not errors.is_terminal:
        if not is_repeat:
            errors.print(plain(description))
        yield _LoggedProgress(errors, description, total).advance
        return
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(
        *columns,
        TimeRemainingColumn(),
        "left",
        console=errors,
        refresh_per_second=4,
        speed_estimate_period=120,
        transient=is_repeat,
    ) as bar:
        task = bar.add_task(plain(description).plain, total=total or None)
        yield lambda steps: bar.advance(task, steps)


class _LoggedProgress:
    def __init__(self, errors: Console, description: str, total: int) -> None:
        self.errors, self.description, self.total = errors, description, total
        self.done = 0
        self.started = self.logged = time.monotonic()

    def advance(self, steps: int) -> None:
        self.done += steps
        now = time.monotonic()
        if now - self.logged >= LOG_SECONDS and 0 < self.done < self.total:
            left = timedelta(seconds=round((now - self.started) * (self.total / self.done - 1)))
            self.errors.print(plain(f"{self.description}: {self.done / self.total:.0%}, {left} left"))
            self.logged = now
