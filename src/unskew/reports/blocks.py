"""What a page is made of. Every string is plain text; the template of a block's name escapes it and lays it out."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from unskew.metrics.results import Interval
from unskew.reports.wording import percent, span

OPEN_ROWS = 12
MOST_ROWS = 120

Item = TypeVar("Item")


@dataclass(frozen=True)
class Text:
    text: str
    quiet: bool = False  # says how to read a block, not what it shows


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
    """The first cell of each row heads it. `words` are the places of the columns that hold no figures."""

    title: str
    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    words: tuple[int, ...] = ()


@dataclass(frozen=True)
class Bar:
    """An accuracy and its interval, or neither where there are no rows. `role` picks its colour and shape."""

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
        """Where the axis begins: as high as the bars allow, with a round figure at each quarter."""
        lowest = min((bar.interval[0] for panel in self.panels for bar in panel.bars if bar.interval), default=0)
        return max(start for start in (0, 0.2, 0.4, 0.6, 0.8, 0.96) if start <= max(lowest, 0))

    @property
    def ticks(self) -> list[str]:
        start = self.start
        return [f"{start + (1 - start) * quarter / 4:.0%}" for quarter in range(5)]


@dataclass(frozen=True)
class Stroke:
    """How a curve is drawn. Dashes repeat what colour says, for print and for colour-blind readers."""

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


@dataclass(frozen=True)
class Fold:
    """Blocks that stay closed on a screen until asked for."""

    title: str
    blocks: Sequence["Block"]


Block = Text | Notices | Facts | Command | Table | Intervals | Charts | Gallery | Fold


@dataclass(frozen=True)
class Section:
    """A section without blocks is left off the page."""

    title: str
    blocks: Sequence[Block]


def accuracy_cell(value: float | None, interval: Interval | None) -> Cell:
    return Cell(percent(value), span(interval) if interval else "")


def data_address(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def long_table(table: Table, items: Sequence[Item], row_of: Callable[[Item], Sequence[Cell]]) -> list[Block]:
    """Fill `table` with its first items, fold the next away, and count the rest."""
    rows = [row_of(item) for item in items[:MOST_ROWS]]
    if len(rows) <= 2 * OPEN_ROWS:
        return [replace(table, rows=rows)]
    rest = replace(table, title="", rows=rows[OPEN_ROWS:])
    blocks: list[Block] = [replace(table, rows=rows[:OPEN_ROWS]), Fold(f"The next {len(rest.rows)}", [rest])]
    if left_out := len(items) - len(rows):
        blocks.append(Text(f"Another {left_out:,} are left out here. run.json holds them all.", quiet=True))
    return blocks
