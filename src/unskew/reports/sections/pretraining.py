"""The sections on pretraining, for one run or several overlaid runs (Zhu et al., Figures 1 and 3)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from unskew.reports.blocks import Cell, Charts, Picture, Section, Stroke, Table, Text
from unskew.reports.curves import BLUE, DASHES, ORANGE, Line, chart, stroke
from unskew.reports.wording import UNDEFINED, count, percent
from unskew.results import SpeedCurve
from unskew.runs.record import PretrainRecord

MAX_CLASS_CURVES = 40
SPECTRUM_FLOOR = 1e-4  # dead features give zeros, which a logarithmic axis cannot show
KINDS = {True: "aligned", False: "conflicting", None: "all images"}


@dataclass(frozen=True)
class Pretrained:
    record: PretrainRecord
    history: pd.DataFrame

    @property
    def speed_name(self) -> str:
        return "Speed: cosine" if self.record.settings.get("similarity") == "cosine" else "Speed: exp(cos / T)"

    @property
    def means(self) -> list[SpeedCurve]:
        return mean_curves(self.record.curves)


Runs = Mapping[str, Pretrained]


def mean_curves(curves: list[SpeedCurve]) -> list[SpeedCurve]:
    """Return the curves of the aligned and the conflicting images, or else the curve of all images."""
    means = [curve for curve in curves if curve.label is None]
    return [curve for curve in means if curve.aligned is not None] or means


def overview(runs: Runs) -> Section:
    names = ("Run", "Loss", "Support", "Effective size", "AUROC of low speed")
    rows = []
    for name, run in runs.items():
        results, settings = run.record.results, run.record.settings
        recipe = [run.record.model.architecture.name, settings.get("sampler"), settings.get("objective")]
        recipe.append(count(results.epochs, "epoch"))
        auroc = UNDEFINED if results.conflict_auroc is None else f"{results.conflict_auroc:.3f}"
        shares = percent(results.support), percent(results.effective_size)
        figures = (f"{results.loss:.3f}", *shares, auroc)
        rows.append([Cell(name, ", ".join(filter(None, recipe))), *map(Cell, figures)])
    return Section("Pretraining", [Table("At the last epoch", [*map(Cell, names)], rows)])


def speeds(runs: Runs) -> Section:
    measured = {name: run for name, run in runs.items() if run.means}
    lead = "An image’s learning speed is the similarity between the embeddings of two random views of it."
    if any(curve.aligned is not None for run in measured.values() for curve in run.means):
        lead += (
            " Aligned images follow the correlation between label and attribute, and conflicting images go against "
            "it. A conflicting curve that runs below the aligned one suggests a shortcut."
        )
    charts = [speed_chart(run.record.curves, run.speed_name) for run in measured.values()]
    if len(runs) > 1:
        charts = _overlaid(measured)
    return Section("Learning speed", [Text(lead), Charts(charts, large=True)] if charts else [])


def spectrum(runs: Runs) -> Section:
    spectra = {name * (len(runs) > 1): run.record.spectrum for name, run in runs.items() if run.record.spectrum}
    if not spectra:
        return Section("Spectrum", [])
    lead = (
        "The singular values of the training images’ features, divided by the largest. A steep fall means that a few "
        "directions, perhaps the shortcut’s, dominate the features. A slower fall means more varied features."
    )
    return Section("Spectrum", [Text(lead), Charts([spectrum_chart(spectra)], large=True)])


def spectrum_chart(spectra: Mapping[str, list[float]], title: str = "Normalised spectrum") -> Picture:
    lines = [
        Line(np.maximum(values, SPECTRUM_FLOOR), stroke(i), name) for i, (name, values) in enumerate(spectra.items())
    ]
    return chart(Cell(title), lines, x="Rank", y="Share of the largest", scale="log", large=True)


def progress(runs: Runs) -> Section:
    def lines(column: str) -> list[Line]:
        return [
            Line(run.history[column], stroke(i), name if len(runs) > 1 else "", run.history["epoch"])
            for i, (name, run) in enumerate(runs.items())
        ]

    lead = (
        "Support is the share of images with a nonzero sampling probability. Effective size is the share that would "
        "give as much variety if sampled uniformly. Both are 100% under uniform sampling. The loss is measured on the "
        "sampled images, so it can rise when slow ones are favoured, and it cannot be used to rank runs."
    )
    charts = [
        chart(Cell("Support"), lines("support"), y="Share of images", scale="share"),
        chart(Cell("Effective size"), lines("effective_size"), y="Share of images", scale="share"),
        chart(Cell("Training loss"), lines("loss"), y="Loss"),
    ]
    return Section("Sampling and loss", [Text(lead), Charts(charts)])


def speed_chart(curves: list[SpeedCurve], y: str, title: str = "Mean learning speed") -> Picture:
    def stroke_of(curve: SpeedCurve) -> Stroke:
        return Stroke(ORANGE, DASHES[1]) if curve.aligned is False else Stroke(BLUE)

    lines = [Line(c.speeds, stroke_of(c), f"{KINDS[c.aligned]} (n = {c.n:,})") for c in mean_curves(curves)]
    classes = sorted((curve for curve in curves if curve.label is not None), key=lambda curve: -curve.n)
    largest = list(dict.fromkeys(curve.label for curve in classes))
    shown = set(largest[: MAX_CLASS_CURVES // 2])
    lines += [Line(c.speeds, replace(stroke_of(c), dashes=(), light=True)) for c in classes if c.label in shown]
    which = (
        "each class" if len(shown) == len(largest) else f"the {count(len(shown), 'largest class', 'largest classes')}"
    )
    return chart(Cell(title, f"light curves: {which}" if classes else ""), lines, y=y, large=True)


def _overlaid(runs: Runs) -> list[Picture]:
    """Return one chart per definition of learning speed, since their scales differ."""
    by_definition: dict[tuple[str, str], list[Line]] = {}
    for i, (name, run) in enumerate(runs.items()):
        temperature = run.record.settings.get("temperature") if "T" in run.speed_name else None
        lines = by_definition.setdefault((run.speed_name, f"T = {temperature}" if temperature else ""), [])
        for curve in run.means:
            style = Stroke(stroke(i).color, DASHES[1] if curve.aligned is False else ())
            lines.append(Line(curve.speeds, style, f"{name}: {KINDS[curve.aligned]}"))
    return [
        chart(Cell("Mean learning speed", detail), lines, y=y, large=True)
        for (y, detail), lines in by_definition.items()
    ]
