"""Drawing a heatmap, over an image or alone."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from unskew.metrics.maps import GRID, WINDOW, Maps, Point, as_shares

SIZE = 224
# Orange and blue stand out from gray, and from each other for colour-blind readers.
FOR, AGAINST = "#ff8a00", "#1482ff"
BLANK = "#484848"
FAINTEST, STRONGEST = 1, 8  # in multiples of an even spread of the evidence
MAX_OPACITY = 0.75


def overlay(picture: bytes | None, heatmap: Maps, peak: Point | None = None) -> bytes:
    """Return a gray copy of the image, coloured by the heatmap and with a ring around `peak`.

    The scale is the same for every map. One that is scaled to its own maximum would always seem to point somewhere.
    """
    cells = as_shares(heatmap) * heatmap.size
    if picture is None:
        return _plot(cells, peak)
    canvas = ImageOps.grayscale(Image.open(io.BytesIO(picture))).resize((SIZE, SIZE)).point(lambda value: 0.7 * value)
    canvas = canvas.convert("RGB")
    strength = np.asarray(Image.fromarray(cells).resize((SIZE, SIZE), Image.Resampling.BILINEAR))
    for color, values in ((FOR, strength), (AGAINST, -strength)):
        canvas.paste(color, mask=Image.fromarray((255 * _opacity(values)).astype(np.uint8)))
    if peak:
        radius = SIZE * WINDOW // GRID // 2
        for color, extra, width in (("black", 1, 4), ("white", 0, 2)):
            ImageDraw.Draw(canvas).circle((peak[0] * SIZE, peak[1] * SIZE), radius + extra, outline=color, width=width)
    canvas.save(file := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return file.getvalue()


def color_scale() -> list[tuple[str, str]]:
    """Return the legend's steps from left to right, each with a CSS colour and its text."""
    steps = []
    for value in (-STRONGEST, -4, -2, FAINTEST, 2, 4, STRONGEST):
        color = f"color-mix(in srgb, {FOR if value > 0 else AGAINST} {_opacity(abs(value)):.0%}, {BLANK})"
        steps.append((color, f"{ {FAINTEST: '≤', STRONGEST: '≥'}.get(abs(value), '') }{abs(value)}×"))
    return steps


def _opacity(strength: Maps | float) -> Maps:
    return MAX_OPACITY * np.clip((strength - FAINTEST) / (STRONGEST - FAINTEST), 0, 1)


def _plot(cells: Maps, peak: Point | None) -> bytes:
    """Draw the map alone, as a vector plot. A page without images then holds no pixels at all."""
    shapes = [f'<rect width="{GRID}" height="{GRID}" fill="{BLANK}"/>']
    shapes += [
        f'<rect x="{x}" y="{y}" width="1" height="1" fill="{FOR if value > 0 else AGAINST}" '
        f'opacity="{_opacity(abs(float(value))):.2f}" shape-rendering="crispEdges"/>'
        for (y, x), value in np.ndenumerate(cells)
        if abs(value) > FAINTEST
    ]
    if peak:
        x, y = (GRID * position for position in peak)
        shapes.append(f'<circle cx="{x}" cy="{y}" r="{WINDOW / 2}" fill="none" stroke="white" stroke-width=".15"/>')
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {GRID} {GRID}">{"".join(shapes)}</svg>'
    return svg.encode()
