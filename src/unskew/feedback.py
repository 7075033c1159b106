"""Warnings, notes and progress. The library announces them here, and `cli` decides how they look."""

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


def warn(text: str) -> None:
    """Log a warning now, once, and keep it for the result that is being made."""
    collected = _warnings.get()
    if collected is not None:
        if text in collected:
            return
        collected.append(text)
    logger.warning("%s", text)


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Yield the list that `warn` fills inside the block."""
    collected: list[str] = []
    token = _warnings.set(collected)
    try:
        yield collected
    finally:
        _warnings.reset(token)


@contextmanager
def hushed() -> Iterator[None]:
    """Drop the notes and warnings of the block, which the user has had before."""
    logger.addFilter(never := lambda record: False)
    try:
        with collect_warnings():
            yield
    finally:
        logger.removeFilter(never)


@contextmanager
def track(description: str, total: int) -> Iterator[Advance]:
    """Announce `total` steps of work, and yield the function that counts finished ones."""
    tracker = _tracker.get()
    if tracker is None:
        note(description)
        yield lambda steps: None
    else:
        with tracker(description, total) as advance:
            yield advance


@contextmanager
def tracking_with(tracker: Tracker) -> Iterator[None]:
    """Send the progress of the work inside the block to `tracker`."""
    token = _tracker.set(tracker)
    try:
        yield
    finally:
        _tracker.reset(token)
