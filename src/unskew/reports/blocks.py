"""The blocks that a report is made of. The page, the terminal and the CSV files all render these.

Numbers stay numbers until they are rendered. Strings are plain text, which each renderer escapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from unskew.metrics.results import Interval
from unskew.reports.plots import Charts, Scatter
from unskew.reports.wording import UNDEFINED, Style, formatted, from_units, span


@dataclass(frozen=True)
class Cell:
    """A name or a few words, with the number of rows and units that they stand for."""

    text: str
    note: str = ""
    tags: tuple[str, ...] = ()
    n: int | None = None
    units: int | None = None
    marked: bool = False

    @property
    def detail(self) -> str:
        size = "" if self.n is None else f"n = {self.n:,}{from_units(self.units)}"
        return ", ".join(filter(None, (self.note, size)))


@dataclass(frozen=True)
class Number:
    """A value with its 95% interval, its standard deviation or its number of rows. None is undefined."""

    value: float | None
    interval: Interval | None = None
    style: Style = "percent"
    spread: float | None = None
    n: int | None = None
    marked: bool = False

    @property
    def text(self) -> str:
        return UNDEFINED if self.value is None else formatted(self.value, self.style)

    @property
    def detail(self) -> str:
        if self.spread is not None:
            return f"± {self.spread * 100:.1f}"
        if self.interval:
            return span(self.interval, self.style)
        return "" if self.n is None else f"n = {self.n:,}"


Entry = Cell | Number | str | int


def as_cell(entry: Entry) -> Cell | Number:
    """Take a string as a name, and an integer as a count."""
    if isinstance(entry, str):
        return Cell(entry)
    return Number(entry, style="count") if isinstance(entry, int) else entry


@dataclass(frozen=True)
class Headline:
    text: str


@dataclass(frozen=True)
class Text:
    text: str
    quiet: bool = False  # shown in gray, for notes on how to read a block


@dataclass(frozen=True)
class Bullets:
    texts: Sequence[str]


@dataclass(frozen=True)
class Facts:
    facts: Sequence[tuple[Cell | str, str]]


@dataclass(frozen=True)
class Command:
    text: str


@dataclass(frozen=True)
class Table:
    """A table whose first column holds the row headers. A renderer may show only the first rows of a long one."""

    title: str
    columns: Sequence[Cell | str]
    rows: Sequence[Sequence[Entry]]

    @property
    def numeric_columns(self) -> set[int]:
        return {index for row in self.rows for index, entry in enumerate(row) if isinstance(entry, Number | int)}


@dataclass(frozen=True)
class Bar:
    name: Cell
    accuracy: Number
    role: str = ""  # sets the colour and the shape of its marker


@dataclass(frozen=True)
class Intervals:
    """Titled panels of bars on one axis."""

    panels: Sequence[tuple[Cell, Sequence[Bar]]]

    @property
    def start(self) -> float:
        """The highest axis start that shows every bar and gives round numbers at each quarter."""
        intervals = [bar.accuracy.interval for _, bars in self.panels for bar in bars]
        lowest = min((interval[0] for interval in intervals if interval), default=0)
        return max(start for start in (0, 0.2, 0.4, 0.6, 0.8, 0.96) if start <= max(lowest, 0))

    @property
    def table(self) -> Table:
        rows: list[list[Entry]] = [[title, bar.name, bar.accuracy] for title, bars in self.panels for bar in bars]
        return Table("", ["Plot", "Row", "Accuracy"], rows)


@dataclass(frozen=True)
class Picture:
    content: bytes  # a PNG, JPEG or SVG file
    alt: str
    caption: Cell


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
class Part:
    """One question of the answer. It is always in view, and is left out if it has no blocks."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Section:
    """Details that are collapsed until the reader expands them. It is left out if it has no blocks."""

    title: str
    blocks: Sequence["Block"]
    expanded: bool = False


Block = (
    Headline
    | Text
    | Bullets
    | Facts
    | Command
    | Table
    | Intervals
    | Charts
    | Scatter
    | Gallery
    | Heatmaps
    | Part
    | Section
)
