"""The terminal table that every view uses."""

from collections.abc import Iterable, Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table

from unskew.cli.terminal import plain
from unskew.metrics.results import Interval
from unskew.reports.wording import (
    UNDEFINED,
    percent,
    span,
)

MAX_ROWS = 40
View = Iterator[RenderableType]


def text_table(title: str, columns: list[str], rows: Iterable[list], caption: str = "") -> Table:
    rows = list(rows)
    if len(rows) > MAX_ROWS:
        caption += f"{len(rows) - MAX_ROWS:,} more rows; --json has them all."
    table = Table(
        title=plain(title, "bold"),
        caption=plain(caption + "\n") if caption else None,
        box=box.SIMPLE_HEAD,
        title_justify="left",
        caption_justify="left",
        pad_edge=False,
        min_width=min(78, max(len(title), len(caption)) + 2),
    )
    for index, name in enumerate(columns):
        table.add_column(plain(name), justify="right" if index else "left", overflow="fold", no_wrap=index > 0)
    for row in rows[:MAX_ROWS]:
        table.add_row(*map(plain, row))
    return table


def with_interval(fraction: float | None, interval: Interval | None) -> str:
    return UNDEFINED if interval is None else f"{percent(fraction)} ({span(interval)})"
