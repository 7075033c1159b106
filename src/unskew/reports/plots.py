"""The blocks that are plots. They hold the points, and only the page draws them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike

# After Okabe and Ito, with their two palest colours darkened to show on white.
BLUE, ORANGE, GRAY = "#0b62a4", "#c4500a", "#66727f"
COLORS = (BLUE, ORANGE, "#008a66", "#b8578f", "#1c2530", "#b58300", "#3c9bd3", GRAY)
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2))


@dataclass(frozen=True)
class Stroke:
    """The style of a curve. Dashes repeat the colour coding, for print and for colour-blind readers."""

    color: str
    dashes: tuple[float, ...] = ()
    light: bool = False

    @classmethod
    def numbered(cls, index: int) -> "Stroke":
        return cls(COLORS[index % len(COLORS)], DASHES[index % len(DASHES)])


@dataclass(frozen=True)
class Line:
    """A curve with x values 1, 2, 3 and so on, unless `steps` gives them. `dot` highlights one step."""

    values: ArrayLike
    stroke: Stroke
    name: str = ""
    steps: ArrayLike | None = None
    dot: int | None = None
    markers: bool = False


@dataclass(frozen=True)
class Chart:
    """Curves on shared axes. The scale `square` has shares on both. `ticks` label the steps, which then get markers."""

    title: str
    lines: Sequence[Line]
    y: str
    x: str = "Epoch"
    scale: Literal["plain", "share", "log", "square"] = "plain"
    ticks: Sequence[float] = ()
    note: str = ""

    @property
    def legend(self) -> dict[str, Stroke]:
        return {line.name: line.stroke for line in self.lines if line.name}


@dataclass(frozen=True)
class Charts:
    charts: Sequence[Chart]
    large: bool = False


@dataclass(frozen=True)
class Point:
    name: str
    rank: int
    position: tuple[float, float]
    flagged: bool


@dataclass(frozen=True)
class Scatter:
    """Points whose coordinates are both AUROCs."""

    title: str
    points: Sequence[Point]
    x: str
    y: str
    note: str = ""
