"""Warnings, notes and progress. The library reports them here, and `cli` decides how to display them."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[int], None]
Tracker = Callable[[str, int], AbstractContextManager[Advance]]

logger = logging.getLogger("unskew")
_tracker: ContextVar[Tracker | None] = ContextVar("tracker", default=None)
_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)


def note(text: str) -> None:
    """Tell the user something that needs no action."""
    logger.info("%s", text)


def ask_user(text: str) -> None:
    """Tell the user something that they must act on. It shows under logging's default level, and is no warning."""
    logger.warning("%s", text, extra={"is_request": True})


def warn(text: str) -> None:
    """Log a warning and record it for the current command's result, unless it is already recorded."""
    collected = _warnings.get()
    if collected is not None:
        if text in collected:
            return
        collected.append(text)
    logger.warning("%s", text)


def current_warnings() -> list[str]:
    """Return the warnings that the enclosing `collect_warnings` has collected so far."""
    return list(_warnings.get() or [])


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield a list that collects the warnings issued inside the block."""
    collected: list[str] = []
    token = _warnings.set(collected)
    try:
        yield collected
    finally:
        _warnings.reset(token)


@contextmanager
def silenced() -> Iterator[None]:
    """Suppress the notes, warnings and progress inside the block, for when they would only be repeated."""
    logger.addFilter(reject_all := lambda record: False)
    try:
        with collect_warnings(), tracking_with(None):
            yield
    finally:
        logger.removeFilter(reject_all)


@contextmanager
def track(description: str, total: int) -> Iterator[Advance]:
    """Start a progress display of `total` steps, and yield a function that advances it by a number of steps."""
    tracker = _tracker.get()
    if tracker is None:
        note(description)
        yield lambda steps: None
    else:
        with tracker(description, total) as advance:
            yield advance


@contextmanager
def tracking_with(tracker: Tracker | None) -> Iterator[None]:
    """Send the progress of the work inside the block to `tracker`."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
