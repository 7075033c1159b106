"""A report as one self-contained HTML page, for a file or for a notebook."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from unskew.errors import UnskewError
from unskew.reports import contents
from unskew.reports.blocks import Table, as_cell
from unskew.reports.curves import describe_chart, draw_chart
from unskew.reports.scatter import draw_scatter
from unskew.reports.spreadsheets import table_csv
from unskew.runs.reading import Run

UNBROKEN = re.compile(r"(?<![\w-])(--[a-z][a-z-]{1,24}|\d{1,3}\.\d–\d{1,3}\.\d)")


def render(runs: Sequence[Run], *, images: bool = True) -> str:
    """Return the page as HTML. Without `images`, it contains no images from the data and no image paths."""
    if not runs:
        raise UnskewError("A report needs at least one run. Give the folder that --out named.")
    images = images and not any(run.record.settings.get("no_images") for run in runs)
    return _template().render(heading=contents.heading(runs), blocks=contents.blocks(runs, images=images))


def notebook_html(run: Run) -> str:
    """Return the page in a sandboxed frame, so that neither its styles nor its script reach the notebook."""
    frame = Markup(
        '<iframe title="unskew report" sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 48rem; border: 0; background: #fff" srcdoc="{}"></iframe>'
    )
    return str(frame.format(render([run])))


def image_url(content: bytes) -> str:
    """Return a PNG, JPEG or SVG file as a data URL."""
    kind = {b"\x89": "png", b"\xff": "jpeg", b"<": "svg+xml"}[content[:1]]
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _csv_url(table: Table) -> str:
    """Return a table as a data URL. The byte order mark tells Excel that it is UTF-8."""
    return "data:text/csv;charset=utf-8," + quote("\ufeff" + table_csv(table), safe=",()")


def _breakable(text: str) -> Markup:
    """Let a combined method's name wrap at its plus sign, not in the middle of a word."""
    return Markup("<wbr>").join(re.split(r"(?<=[a-z])(?=\+[a-z])", text))


def _typeset(text: str) -> Markup:
    """Escape prose, and keep each flag and each interval in it on one line."""
    return Markup(UNBROKEN.sub(r'<span class="whole">\g<0></span>', str(escape(text))))


def _slug(text: str) -> str:
    """Return a file name that every system accepts."""
    return "-".join(re.findall(r"\w+", text.lower()))[:60].rstrip("-")


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("unskew.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (as_cell, describe_chart, draw_chart, draw_scatter, image_url, _breakable, _csv_url, _slug, _typeset)
    environment.filters |= {function.__name__.lstrip("_"): function for function in filters}
    environment.filters["kind"] = lambda block: type(block).__name__
    script = files("unskew.reports").joinpath("templates/saving.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # no other script may run
    return environment.get_template("page.html", globals={"script": Markup(script), "script_hash": script_hash})
