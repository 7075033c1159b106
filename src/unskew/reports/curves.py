"""Line charts, drawn by Matplotlib as SVG.

The page adds titles and legends in HTML, so users' text is never parsed as mathtext or drawn with missing glyphs.
"""

import io
import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from unskew.reports.plots import Chart, Line

LABEL: dict[str, Any] = {"color": "#55616e", "fontsize": 8.5, "parse_math": False, "usetex": False}


def draw_chart(chart: Chart, large: bool = False) -> bytes:
    """Draw a chart that is legible on a phone."""
    is_square = chart.scale == "square"
    figure = Figure(figsize=(4.1, 2.8) if large else (3.2, 3.0 if is_square else 2.2))
    left, bottom = (0.15, 0.16) if large else (0.19, 0.2)
    right = 0.94 if is_square else 0.97
    axes = figure.add_axes((left, bottom, right - left, 0.96 - bottom))
    light_first = sorted(chart.lines, key=lambda line: not line.stroke.light)
    last_step = max((_draw(axes, line) for line in light_first), default=1)
    _frame(axes, chart.scale, last_step)
    if chart.ticks:
        axes.set_xticks(range(1, len(chart.ticks) + 1), [f"{tick:g}" for tick in chart.ticks])
        for drawn in axes.lines:
            drawn.set(marker="o", markersize=4)
    axes.set_xlabel(chart.x, **LABEL)
    axes.set_ylabel(chart.y, **LABEL)
    return to_svg(figure)


def _draw(axes: Axes, line: Line) -> float:
    values = np.asarray(line.values, dtype=float)
    steps = np.arange(1, len(values) + 1) if line.steps is None else np.asarray(line.steps)
    style = line.stroke
    axes.plot(
        steps,
        values,
        color=style.color,
        linestyle=(0, style.dashes) if style.dashes else "-",
        linewidth=0.8 if style.light else 1.7,
        alpha=0.35 if style.light else 1,
        marker="o" if len(values) == 1 or line.markers else "",
        markersize=4,
    )
    if line.dot is not None:
        chosen = steps == line.dot
        axes.plot(steps[chosen], values[chosen], "o", color=style.color, mec="white", markersize=7, clip_on=False)
    return float(steps.max(initial=1))


def _frame(axes: Axes, scale: str, last_step: float) -> None:
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color("#aab3bc")
    axes.grid(False)
    axes.grid(axis="y", color="#e3e7eb", linewidth=0.7, linestyle="-")
    axes.set_axisbelow(True)
    axes.tick_params(length=0, pad=4, labelsize=LABEL["fontsize"], labelcolor=LABEL["color"])
    if last_step == 1:
        axes.set_xlim(0.5, 1.5)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if scale == "log":
        axes.set_yscale("log")
        axes.set_ylim(bottom=min(axes.get_ylim()[0], 0.09))
        axes.yaxis.set_minor_locator(NullLocator())
    elif scale in ("share", "square"):
        axes.set_ylim(-0.02, 1.03)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1])
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: _number(value, scale)))
    if scale == "square":
        axes.set_xlim(-0.02, 1.02)
        axes.set_xticks(axes.get_yticks(), [_number(tick, scale) for tick in axes.get_yticks()])


def _number(value: float, scale: str) -> str:
    return f"{value:.0%}" if scale in ("share", "square") else f"{value:.4g}"


def describe_chart(chart: Chart) -> str:
    """Return the alternative text, which says where each main curve starts and ends."""
    parts = [f"{chart.y} by {chart.x.lower()}."]
    for line in chart.lines:
        values = np.asarray(line.values, dtype=float)
        if len(values) and not line.stroke.light:
            first, last = (_number(value, chart.scale) for value in values[[0, -1]])
            parts.append(f"{line.name or 'The curve'} goes from {first} to {last}.")
    return " ".join(parts)


def to_svg(figure: Figure) -> bytes:
    """Return reproducible SVG. Matplotlib's element ids are random by default, so they are renumbered."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    numbers: dict[str, int] = {}
    text = re.sub(r"\b[mp][0-9a-f]{10}\b", lambda id: f"i{numbers.setdefault(id[0], len(numbers))}", buffer.getvalue())
    return re.sub(r"\s+", " ", text[text.index("<svg") :]).encode()
