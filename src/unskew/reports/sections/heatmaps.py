"""The heatmaps that `explain` drew."""

from collections.abc import Sequence

from unskew.metrics.groups import group_name
from unskew.metrics.maps import MeanMap
from unskew.reports.blocks import Block, Cell, Collapsible, Heatmaps, Picture, Section, Text, data_url
from unskew.reports.overlays import color_scale, overlay
from unskew.reports.sentences.heatmaps import peak_text
from unskew.reports.wording import count
from unskew.results import ExplainedImage, Explanation
from unskew.runs import layout
from unskew.runs.reading import Run
from unskew.runs.record import ExplainRecord

OPEN_MAPS, MAX_MAPS = 12, 60
SCALE_NOTE = (
    "Each part of the image is hidden in turn. A place is evidence for the class if hiding it lowers the class’s "
    "score. Colour shows how many times more evidence a place holds than if the evidence were spread evenly, so a "
    "faint map is a diffuse one. A white ring marks a clear peak. Left and right are those of the picture, not of the "
    "patient or object."
)
LIMITS = (
    "A heatmap shows where a model’s score comes from. It does not show what the model sees there, or whether that is "
    "a good reason. A map that covers the expected anatomy or object does not prove the model right.",
    "A shortcut that covers much of the image, such as a tint, contrast or a scanner’s texture, has no place to point "
    "at. One that moves between images is blurred in a mean map. Accuracy by group is the test of whether a model "
    "relies on something.",
    "The hidden parts are over a third of the image wide, and a single image’s map is noisy. Trust a pattern that "
    "recurs in many images.",
)

Row = tuple[Cell, list[Picture]]


def sections(run: Run, record: ExplainRecord, *, images: bool) -> list[Section]:
    found = record.results
    lead = "Each map is the mean over the images of a class."
    if found.explains == "prediction":
        lead = "No labels were used, so each map is the mean over the images that a model assigns to a class."
    if any(model.groups for model in found.models.values()):
        lead += f" Its groups are weighted by their sizes {'as given' if found.rows == 'given' else 'in training'}."
    if found.rows == "folds":
        lead += " The run used folds, so its final models were trained on these images."
    classes = _means(run, record, {name: list(one.classes.values()) for name, one in found.models.items()}, images)
    groups = _means(run, record, {name: one.groups for name, one in found.models.items()}, images)
    group_lead = "A shortcut is often orange in the groups where it helps, and blue in those where it misleads."
    return [
        Section("Mean heatmap of each class", [Text(lead), *classes, Text(SCALE_NOTE, quiet=True)]),
        Section("Mean heatmap of each group", [Text(group_lead), *groups] if groups else []),
        Section("Single images", _single_images(run, record) if images and record.images else []),
        Section("What heatmaps cannot show", [Text(text) for text in LIMITS]),
    ]


def _means(run: Run, record: ExplainRecord, means: dict[str, list[MeanMap]], images: bool) -> list[Block]:
    """Return one row of pictures per class or group, with the models side by side."""
    by_name: dict[str, dict[str, MeanMap]] = {}
    for method, own in means.items():
        for mean in own:
            by_name.setdefault(group_name(mean.label, mean.attributes), {})[method] = mean
    backgrounds = {group_name(one.label, one.attributes): one for one in record.mean_images if images}
    labelled, rows = record.results.explains == "label", []
    for name, by_method in list(by_name.items())[:MAX_MAPS]:
        png = run.picture(backgrounds[name]) if name in backgrounds else None
        pictures = [Picture(data_url(png, "image/png"), f"The mean image of {name}", Cell("Mean image"))] if png else []
        for method, mean in by_method.items():
            text = peak_text(mean) if labelled else f"{count(mean.n, 'image')}. {peak_text(mean)}"
            source = overlay(png, mean.signed, mean.peak if mean.verdict == "focused" else None)
            pictures.append(Picture(source, f"{method}, {name}: {text}", _caption(record.results, method, text)))
        rows.append((Cell(name, count(mean.n, "image")) if labelled else Cell(f"Predicted “{name}”"), pictures))
    blocks: list[Block] = [Heatmaps(rows[:OPEN_MAPS], color_scale())] if rows else []
    if rest := rows[OPEN_MAPS:]:
        blocks.append(Collapsible(f"The next {len(rest)}", [Heatmaps(rest, color_scale())]))
    if left_out := len(by_name) - len(rows):
        blocks.append(Text(f"Another {left_out:,} are left out here. They are all in run.json.", quiet=True))
    return blocks


def _single_images(run: Run, record: ExplainRecord) -> Sequence[Block]:
    found = record.results
    maps = dict(zip(found.models, run.heatmaps(), strict=True))

    def row(image: ExplainedImage) -> Row:
        png = run.picture(image)
        pictures = [Picture(data_url(png, "image/png"), f"The image {image.path}", Cell("Image", image.path))]
        for method, (prediction, probability) in image.predictions.items():
            outcome = "" if image.label is None else ", correct" if prediction == image.label else ", a mistake"
            text = f"Predicts “{prediction}” ({probability:.0%}){outcome}"
            source = overlay(png, maps[method][image.row])
            pictures.append(Picture(source, f"The heatmap of {method}", _caption(found, method, text)))
        return Cell("No label" if image.label is None else group_name(image.label, image.attributes)), pictures

    lead = "Each map shows the evidence for and against the class that the model predicts."
    if found.explains == "label":
        lead = (
            "Each map shows the evidence for and against the image’s true class. The most confident mistakes of "
            f"{next(iter(found.models))} come first, if it made any, and the other images are random."
        )
    lead += f" {layout.HEATMAPS} holds the maps of all {found.n:,} images." * (found.n > len(record.images))
    return [Text(lead), Heatmaps([row(image) for image in record.images], color_scale())]


def _caption(found: Explanation, method: str, text: str) -> Cell:
    role = "recommended" if method == found.recommended else "baseline"
    return Cell(method, text, (role,) if found.recommended else ())
