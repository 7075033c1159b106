"""The report of `pretrain`, for one run or several overlaid runs (Zhu et al., Figures 1 and 3)."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unskew.metrics.groups import group_name
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.blocks import Block, Cell, Command, Entry, Gallery, Number, Part, Section, Table, Text
from unskew.reports.plots import BLUE, DASHES, ORANGE, Chart, Charts, Line, Stroke
from unskew.reports.provenance import pictures, sizes_section
from unskew.reports.wording import count
from unskew.results import Example, SpeedCurve
from unskew.runs.reading import Run
from unskew.runs.record import PretrainRecord
from unskew.sampling.defaults import COLLAPSED_SHARE

SAMPLING = {
    "learning-speed": ", drawing slowly learned images more often",
    "uniform": ", drawing all images equally often",
    "conditional": ", drawing each batch from one attribute value",
}
PACES = ((0.7, "more slowly"), (0.6, "only a little more slowly"), (0.5, "hardly more slowly"))  # by the AUROC
MAX_CLASS_CURVES = 20
SPECTRUM_FLOOR = 1e-4  # dead features give zeros, which a logarithmic axis cannot show
KINDS = {True: "aligned", False: "conflicting", None: "all images"}


@dataclass(frozen=True)
class Pretrained:
    record: PretrainRecord
    history: pd.DataFrame


def answer(record: PretrainRecord) -> Answer:
    results, train = record.results, record.data.splits.get("train")
    headline = (
        f"The {record.model.architecture.name} encoder was pretrained without labels on "
        f"{count(train.n, 'image') if train else 'the training images'} for {count(results.epochs, 'epoch')}"
        f"{SAMPLING.get(record.settings.get('sampler', ''), '')}."
    )
    action = "Compare the remedies on labelled data, starting from this encoder, and check the weakest group."
    next_step: list[Block] = [Text("Give this result as the model:"), Command("unskew.compare(data, model=result)")]
    if results.effective_size < COLLAPSED_SHARE:
        action = (
            f"Pretrain again with a higher floor on the sampling, and evaluate both runs. By the end, sampling had "
            f"effectively narrowed to {results.effective_size:.1%} of the images, which can harm the encoder."
        )
    if results.folder:
        floor = " To pretrain again, raise --floor." if results.effective_size < COLLAPSED_SHARE else ""
        command = shlex.join(["unskew", "compare", "DATA", "--model", str(results.folder)])
        next_step = [Text(f"Replace DATA with a table, a folder or a benchmark.{floor}"), Command(command)]
    doubts = ["How good the encoder is. Only labelled data can show that."]
    shows = ""
    if (auroc := results.conflict_auroc) is None:
        doubts.append(
            "Whether the slowly learned images are those that break a shortcut: no attribute goes with a label here."
        )
    else:
        pace = next((words for least, words in PACES if auroc > least), "no more slowly")
        shows = (
            f"Images that go against the link between label and attribute were learned {pace} than the rest. A low "
            f"speed identifies them with an AUROC of {auroc:.3f}, where 0.5 is chance."
        )
    return Answer(headline, [advice(action), Part("What it shows", paragraph(shows)), limits(*doubts)], next_step)


def details(run: Run, record: PretrainRecord, *, images: bool) -> list[Section]:
    extremes = {"Slowest": record.slowest, "Fastest": record.fastest} if images else {}
    galleries = [Gallery(title, pictures(run, shown, _caption)) for title, shown in extremes.items() if shown]
    lead = Text(
        "The slowest images should be unusual but valid. If they are blank, damaged or out of place, clean the data: "
        "learning-speed sampling draws them most often."
    )
    return [
        *curves({"": Pretrained(record, run.history())}),
        Section("Slowest and fastest images", [lead, *galleries] if galleries else []),
        sizes_section(record.data),
    ]


def _caption(example: Example) -> str:
    known = group_name(example.label, example.attributes).strip()
    return f"Speed {example.value:#.3g}" + (f", labelled “{known}”" if known else "")


def curves(runs: Mapping[str, Pretrained]) -> list[Section]:
    """Return the sections that several runs share. A single run has the name ""."""
    if not runs:
        return []
    spectra = {name: run.record.spectrum for name, run in runs.items() if run.record.spectrum}
    lead = Text(
        "The singular values of the training images’ features, divided by the largest. A steep fall means that a few "
        "directions, perhaps the shortcut’s, dominate the features. A slower fall means more varied features."
    )
    spectrum = Section("Spectrum", [lead, Charts([spectrum_chart(spectra)], large=True)] if spectra else [])
    return [_speeds(runs), spectrum, _sampling(runs)]


def _speeds(runs: Mapping[str, Pretrained]) -> Section:
    lead = "An image’s learning speed is the similarity between the embeddings of two random views of it."
    if any(curve.aligned is not None for run in runs.values() for curve in run.record.curves):
        lead += (
            " Aligned images follow the correlation between label and attribute, and conflicting images go against "
            "it. A conflicting curve that runs below the aligned one suggests a shortcut."
        )
    # Each definition of the speed has its own scale, and so its own chart.
    by_definition: dict[str, list[Line]] = {}
    for index, (name, run) in enumerate(runs.items()):
        settings = run.record.settings
        is_cosine = settings.get("similarity") == "cosine"
        definition = "Speed: cosine" if is_cosine else f"Speed: exp(cos / {settings.get('temperature') or 'T'})"
        lines = by_definition.setdefault(definition, [])
        if len(runs) == 1:
            lines += speed_lines(run.record.curves)
            continue
        for curve in _mean_curves(run.record.curves):
            stroke = Stroke(Stroke.numbered(index).color, DASHES[1] if curve.aligned is False else ())
            lines.append(Line(curve.speeds, stroke, f"{name}: {KINDS[curve.aligned]}"))
    note = "light curves are the largest classes" if len(runs) == 1 else ""
    charts = [Chart("Mean learning speed", lines, y=y, note=note) for y, lines in by_definition.items() if lines]
    return Section("Learning speed", [Text(lead), Charts(charts, large=True)] if charts else [])


def _mean_curves(curves: list[SpeedCurve]) -> list[SpeedCurve]:
    """Return the curves of the aligned and the conflicting images, or else the curve of all images."""
    means = [curve for curve in curves if curve.label is None]
    return [curve for curve in means if curve.aligned is not None] or means


def speed_lines(curves: list[SpeedCurve]) -> list[Line]:
    """Return one run's mean curves, and light curves for its largest classes."""
    lines = []
    for curve in _mean_curves(curves):
        stroke = Stroke(ORANGE, DASHES[1]) if curve.aligned is False else Stroke(BLUE)
        lines.append(Line(curve.speeds, stroke, f"{KINDS[curve.aligned]} (n = {curve.n:,})"))
    classes = sorted((curve for curve in curves if curve.label is not None), key=lambda curve: -curve.n)
    largest = list(dict.fromkeys(curve.label for curve in classes))[:MAX_CLASS_CURVES]
    for curve in classes:
        if curve.label in largest:
            lines.append(Line(curve.speeds, Stroke(ORANGE if curve.aligned is False else BLUE, light=True)))
    return lines


def spectrum_chart(spectra: Mapping[str, list[float]], title: str = "Normalised spectrum") -> Chart:
    lines = [
        Line(np.maximum(values, SPECTRUM_FLOOR), Stroke.numbered(index), name)
        for index, (name, values) in enumerate(spectra.items())
    ]
    return Chart(title, lines, x="Rank", y="Share of the largest", scale="log")


def _sampling(runs: Mapping[str, Pretrained]) -> Section:
    def lines(column: str) -> list[Line]:
        return [
            Line(run.history[column], Stroke.numbered(index), name, run.history["epoch"])
            for index, (name, run) in enumerate(runs.items())
        ]

    rows: list[list[Entry]] = []
    for name, run in runs.items():
        results, settings = run.record.results, run.record.settings
        recipe = ", ".join(filter(None, (settings.get("sampler"), settings.get("objective"))))
        shares = Number(results.support), Number(results.effective_size)
        loss, auroc = Number(results.loss, style="score"), Number(results.conflict_auroc, style="score")
        rows.append([Cell(name or "This run", recipe), results.epochs, loss, *shares, auroc])
    table = Table(
        "At the last epoch", ["Run", "Epochs", "Loss", "Support", "Effective size", "AUROC of low speed"], rows
    )
    lead = (
        "Support is the share of images with a nonzero sampling probability. Effective size is the share that would "
        "give as much variety if sampled uniformly. Both are 100% under uniform sampling. The loss is measured on the "
        "sampled images, so it can rise when slow ones are favoured, and it cannot be used to rank runs."
    )
    charts = [
        Chart("Support", lines("support"), y="Share of images", scale="share"),
        Chart("Effective size", lines("effective_size"), y="Share of images", scale="share"),
        Chart("Training loss", lines("loss"), y="Loss"),
    ]
    return Section("Sampling and loss", [Text(lead), table, Charts(charts)])
