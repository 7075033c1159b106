"""The plot of a scan: each candidate's association against its detectability."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from unskew.reports.blocks import Cell, Picture, data_url
from unskew.reports.curves import GRAY, LABEL, ORANGE, to_svg
from unskew.results import ShortcutCandidate

MAX_LABELS, MAX_NAME = 12, 22
# Where a label may go, in order of preference: its offset from the marker in points, and its alignment.
_PLACES = [(x, y, "left" if x > 0 else "right") for y in (0, 9, -9, 18, -18) for x in (7, -7)]


def candidate_plot(candidates: Sequence[ShortcutCandidate]) -> Picture:
    """Draw flagged candidates as orange diamonds and the others as gray circles. The first ones get labels."""
    points = [
        (rank, one, (one.association, one.detectability))
        for rank, one in enumerate(candidates, start=1)
        if one.detectability is not None
    ]
    figure = Figure(figsize=(4.8, 3.9))
    axes = figure.add_axes((0.13, 0.13, 0.85, 0.85))
    axes.spines[:].set_visible(False)
    axes.grid(color="#e3e7eb", linewidth=0.7, linestyle="-")
    axes.set_axisbelow(True)
    axes.tick_params(length=0, pad=4, labelsize=LABEL["fontsize"], labelcolor=LABEL["color"])
    lowest = [min([0.45, *(point[axis] for *_, point in points)]) - 0.03 for axis in (0, 1)]
    axes.set(xlim=(lowest[0], 1.03), ylim=(lowest[1], 1.03))
    for chance in (axes.axvline, axes.axhline):
        chance(0.5, color="#aab3bc", linewidth=1)
    axes.set_xlabel("Association: AUROC of the label, from the candidate", **LABEL)
    axes.set_ylabel("Detectability: AUROC of the candidate, from features", **LABEL)
    for _, one, point in reversed(points):
        axes.plot(*point, "D" if one.flagged else "o", color=ORANGE if one.flagged else GRAY, mec="white", ms=6.5)
    taken = [Bbox(axes.transData.transform([point, point])).padded(3) for *_, point in points]
    for rank, one, point in points[:MAX_LABELS]:
        # The chart's font has few scripts, so other names appear as their rank in the table.
        fits = one.name.isascii() and one.name.isprintable() and len(one.name) <= MAX_NAME
        _label(axes, one.name if fits else f"no. {rank}", point, ORANGE if one.flagged else GRAY, taken)
    flagged = sum(one.flagged for _, one, _ in points)
    alt = f"Association against detectability for {len(points)} candidates, of which {flagged} are flagged."
    caption = Cell("Association against detectability", "Flagged candidates are orange diamonds")
    return Picture(data_url(to_svg(figure), "image/svg+xml"), alt, caption)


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
