"""One self-contained HTML page for one run, or for several."""

import base64
import hashlib
import os
import re
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template
from markupsafe import Markup, escape

from unskew.errors import UnskewError
from unskew.reports import wording
from unskew.reports.outlines import folder_of, one_run, opening, several_runs
from unskew.reports.spreadsheets import csv_url
from unskew.reports.wording import count, file_name, joined
from unskew.runs.reading import Run
from unskew.runs.record import AnyRecord, MultiLabelRecord

KINDS = {
    "train": "Training",
    "compare": "Comparison",
    "pretrain": "Pretraining",
    "scan": "Scan",
    "audit": "Audit",
    "discover": "Slices",
    "explain": "Heatmaps",
    "reproduce": "Reproduction",
}
UNBROKEN = re.compile(r"(?<![\w-])(--[a-z][a-z-]{1,24}|\d{1,3}\.\d–\d{1,3}\.\d)")


def render(runs: Sequence[Run], *, images: bool = True) -> str:
    """Return the page as HTML. Without `images`, it contains no images from the data and no image paths."""
    if not runs:
        raise UnskewError("A report needs at least one run. Give the folder that --out named.")
    images = images and not any(run.record.settings.get("no_images") for run in runs)
    named = dict(zip(_distinct_names([folder_of(run) for run in runs]), runs, strict=True))
    if len(runs) == 1:
        [(name, run)] = named.items()
        record = run.record
        kind, title, facts = _kind(record), file_name(record.data.name), [f"run {name}", *_about(record)]
        sentences, sections = opening(record), one_run(name, run, images=images)
    else:
        kind, title, facts = "Side by side", count(len(runs), "run"), list(named)
        sentences, sections = [], several_runs(named, images=images)
    sections = [section for section in sections if section.blocks]
    return _template().render(kind=kind, title=title, facts=facts, sentences=sentences, sections=sections)


def notebook_html(run: Run) -> str:
    """Return the page in a sandboxed frame, so that neither its styles nor its script reach the notebook."""
    frame = Markup(
        '<iframe title="unskew report" sandbox="allow-scripts allow-downloads" '
        'style="width: 100%; height: 48rem; border: 0; background: #fff" srcdoc="{}"></iframe>'
    )
    return str(frame.format(render([run])))


def _kind(record: AnyRecord) -> str:
    command = record.command.removeprefix("multi-label ")
    return KINDS[command] if command == record.command else f"Multi-label {KINDS[command].lower()}"


def _about(record: AnyRecord) -> list[str]:
    if record.command == "reproduce":
        return [record.results.title, f"{record.results.scale} scale", record.results.hardware]
    if isinstance(record, MultiLabelRecord):
        own = _about(next(iter(record.findings.values())))
        return [count(len(record.findings), "finding"), *(fact for fact in own[1:] if not fact.startswith("label "))]
    data = record.data
    facts = [count(len(data.classes), "class", "classes")] if len(data.classes) > 1 else []
    if (label := record.settings.get("label")) not in (None, "label"):
        facts.append(f"label {label}")
    if data.attributes and record.command != "discover":
        hidden = ", used only for testing" if record.settings.get("blind") else ""
        facts.append(f"{'attributes' if len(data.attributes) > 1 else 'attribute'} {joined(data.attributes)}{hidden}")
    if record.command == "train" or record.command == "compare":
        facts.append(f"model {record.model.architecture.name}{', frozen' if record.frozen else ''}")
    if record.command == "scan" and record.settings["model"] != "features":
        facts.append(f"encoder {record.settings['model']}")
    return facts


def _distinct_names(folders: Sequence[Path]) -> list[str]:
    """Return each folder's name, with enough parent folders to make it unique. Repeated folders are numbered."""
    paths = [Path(os.path.abspath(folder)).parts for folder in folders]  # noqa: PTH100 - symbolic links must not be resolved
    names = []
    for index, parts in enumerate(paths):
        others = [other for other in paths if other != parts]
        depth = next(d for d in range(1, len(parts) + 1) if all(other[-d:] != parts[-d:] for other in others))
        repeat = paths[:index].count(parts)
        names.append(Path(*parts[-depth:]).as_posix() + (f" ({repeat + 1})" if repeat else ""))
    return names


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
    environment.filters |= {
        "percent": wording.percent,
        "span": wording.span,
        "breakable": _breakable,
        "typeset": _typeset,
        "csv_url": csv_url,
        "slug": _slug,
        "template": lambda block: f"blocks/{type(block).__name__.lower()}.html",
    }
    script = files("unskew.reports").joinpath("templates/saving.js").read_text(encoding="utf-8")
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()  # no other script may run
    return environment.get_template("page.html", globals={"script": Markup(script), "script_hash": script_hash})
