"""Scatter plots with labelled points, drawn by Matplotlib as SVG."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from unskew.reports.curves import LABEL, to_svg
from unskew.reports.plots import GRAY, ORANGE, Scatter

MAX_LABELS, MAX_NAME = 12, 22
# Where a label may go, in order of preference: its offset from the marker in points, and its alignment.
_PLACES = [(x, y, "left" if x > 0 else "right") for y in (0, 9, -9, 18, -18) for x in (7, -7)]


def draw_scatter(scatter: Scatter) -> bytes:
    """Draw flagged points as orange diamonds and the others as gray circles. The first ones get labels."""
    positions = [point.position for point in scatter.points]
    figure = Figure(figsize=(4.8, 3.9))
    axes = figure.add_axes((0.13, 0.13, 0.85, 0.85))
    axes.spines[:].set_visible(False)
    axes.grid(color="#e3e7eb", linewidth=0.7, linestyle="-")
    axes.set_axisbelow(True)
    axes.tick_params(length=0, pad=4, labelsize=LABEL["fontsize"], labelcolor=LABEL["color"])
    lowest = [min([0.45, *(position[axis] for position in positions)]) - 0.03 for axis in (0, 1)]
    axes.set(xlim=(lowest[0], 1.03), ylim=(lowest[1], 1.03))
    for chance in (axes.axvline, axes.axhline):
        chance(0.5, color="#aab3bc", linewidth=1)
    axes.set_xlabel(scatter.x, **LABEL)
    axes.set_ylabel(scatter.y, **LABEL)
    for point in reversed(scatter.points):
        marker, color = ("D", ORANGE) if point.flagged else ("o", GRAY)
        axes.plot(*point.position, marker, color=color, mec="white", ms=6.5)
    taken = [Bbox(axes.transData.transform([position, position])).padded(3) for position in positions]
    for point in scatter.points[:MAX_LABELS]:
        # The chart's font has few scripts, so other names appear as their rank in the table.
        fits = point.name.isascii() and point.name.isprintable() and len(point.name) <= MAX_NAME
        text = point.name if fits else f"no. {point.rank}"
        _label(axes, text, point.position, ORANGE if point.flagged else GRAY, taken)
    return to_svg(figure)


def _label(axes: Axes, text: str, point: tuple[float, float], color: str, taken: list[Bbox]) -> None:
    """Write a label at the first place where it covers nothing, and add it to `taken`. If there is none, omit it."""
    for x, y, side in _PLACES:
        style: dict[str, Any] = LABEL | {"color": color, "fontsize": 8, "ha": side, "va": "center"}
        label = axes.annotate(text, point, (x, y), textcoords="offset points", **style)
        box = label.get_window_extent()
        if not box.count_overlaps(taken) and all(axes.bbox.contains(*corner) for corner in box.corners()):
            taken.append(box)
            if y:
                line = {"arrowstyle": "-", "color": color, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 3}
                axes.annotate("", point, (x, y), textcoords="offset points", arrowprops=line)
            return
        label.remove()
