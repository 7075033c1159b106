"""The building blocks of a page. Strings are plain text, which the template named after each block escapes."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from unskew.metrics.results import Interval
from unskew.reports.wording import percent, span

OPEN_ROWS = 12
MAX_ROWS = 120

Item = TypeVar("Item")


@dataclass(frozen=True)
class Text:
    text: str
    quiet: bool = False  # shown in gray, for notes on how to read a block


@dataclass(frozen=True)
class Notices:
    texts: Sequence[str]


@dataclass(frozen=True)
class Facts:
    facts: Sequence[tuple[str, str]]
    title: str = ""


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    tags: tuple[str, ...] = ()
    marked: bool = False
    change: str = ""


@dataclass(frozen=True)
class Table:
    """A table whose first column holds the row headers. `words` lists the indices of the text columns."""

    title: str
    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    words: tuple[int, ...] = ()
    saved_rows: Sequence[Sequence[Cell]] = ()  # what its CSV file holds, if that is more than `rows`


@dataclass(frozen=True)
class Bar:
    """An accuracy and its interval, both None if there are no rows. `role` sets its colour and shape."""

    name: Cell
    value: float | None
    interval: Interval | None
    role: str = ""


@dataclass(frozen=True)
class Panel:
    title: Cell
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Intervals:
    """Panels of bars on one axis."""

    panels: Sequence[Panel]

    @property
    def start(self) -> float:
        """Return the highest axis start that shows every bar and gives round numbers at each quarter."""
        lowest = min((bar.interval[0] for panel in self.panels for bar in panel.bars if bar.interval), default=0)
        return max(start for start in (0, 0.2, 0.4, 0.6, 0.8, 0.96) if start <= max(lowest, 0))

    @property
    def ticks(self) -> list[str]:
        start = self.start
        return [f"{start + (1 - start) * quarter / 4:.0%}" for quarter in range(5)]


@dataclass(frozen=True)
class Stroke:
    """The style of a curve. Dashes duplicate the colour coding, for print and for colour-blind readers."""

    color: str
    dashes: tuple[float, ...] = ()
    light: bool = False


@dataclass(frozen=True)
class Picture:
    source: str
    alt: str
    caption: Cell
    legend: Sequence[tuple[str, Stroke]] = ()


@dataclass(frozen=True)
class Charts:
    pictures: Sequence[Picture]
    large: bool = False


@dataclass(frozen=True)
class Gallery:
    title: str
    pictures: Sequence[Picture]
    large: bool = False


@dataclass(frozen=True)
class Heatmaps:
    """Titled rows of pictures under one colour scale, whose steps each have a colour and a text."""

    rows: Sequence[tuple[Cell, Sequence[Picture]]]
    scale: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Collapsible:
    """Blocks that are collapsed until the reader expands them."""

    title: str
    blocks: Sequence["Block"]


Block = Text | Notices | Facts | Command | Table | Intervals | Charts | Gallery | Heatmaps | Collapsible


@dataclass(frozen=True)
class Section:
    """A section without blocks is left off the page."""

    title: str
    blocks: Sequence[Block]


def accuracy_cell(value: float | None, interval: Interval | None) -> Cell:
    return Cell(percent(value), span(interval) if interval else "")


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def long_table(table: Table, items: Sequence[Item], row_of: Callable[[Item], Sequence[Cell]]) -> list[Block]:
    """Fill `table` with the first items, collapse the next ones, and give a count of the rest."""
    rows = [row_of(item) for item in items]
    if len(rows) <= 2 * OPEN_ROWS:
        return [replace(table, rows=rows)]
    rest = replace(table, title="", rows=rows[OPEN_ROWS:MAX_ROWS])
    first = replace(table, rows=rows[:OPEN_ROWS], saved_rows=rows)
    blocks: list[Block] = [first, Collapsible(f"The next {len(rest.rows)}", [rest])]
    if left_out := len(rows[MAX_ROWS:]):
        blocks.append(Text(f"Another {left_out:,} are left out here. They are all in the CSV file.", quiet=True))
    return blocks
