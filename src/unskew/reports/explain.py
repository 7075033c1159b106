"""The report of `explain`."""

from unskew.metrics.groups import group_name
from unskew.metrics.maps import FOCUSED_SHARE, MIN_UNITS, WINDOW_AREA, MeanMap, share_around
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.blocks import Block, Cell, Entry, Heatmaps, Part, Picture, Section, Table, Text
from unskew.reports.models import BASELINES
from unskew.reports.overlays import color_scale, overlay
from unskew.reports.wording import capital, count, place
from unskew.results import Explanation
from unskew.runs.reading import Run
from unskew.runs.record import ExplainRecord

MAX_MAPS = 60
MAX_EXPANDED_CLASSES = 6
IMAGES = {"validation": "validation image", "folds": "training image", "given": "image"}
SCALE_NOTE = (
    "Each part of the image is hidden in turn. A place is evidence for the class if hiding it lowers the class’s "
    "score. Colour shows how many times more evidence a place holds than if the evidence were spread evenly, so a "
    "faint map is a diffuse one. A white ring marks a clear peak. Left and right are those of the picture, not of the "
    "patient or object."
)
LIMITS = (
    "What the model sees in a place, or whether that is a good reason. A map that covers the expected anatomy or "
    "object does not prove the model right.",
    "Whether it uses a shortcut that covers much of the image, such as a tint, or that moves between images. Accuracy "
    "by group is the test of that.",
)


def answer(record: ExplainRecord) -> Answer:
    explanation = record.results
    headline, action = _finding(explanation)
    sample = f", sampled from {explanation.available:,}" if explanation.n < explanation.available else ""
    scope = Text(f"Heatmaps were drawn on {count(explanation.n, IMAGES[explanation.rows])}{sample}.")
    models = explanation.models
    labels = dict.fromkeys(label for maps in models.values() for label in maps.classes)
    rows: list[list[Entry]] = [
        [label, *(_peak(maps.classes[label]) if label in maps.classes else "No images" for maps in models.values())]
        for label in labels
    ]
    table = Table("", ["Class", *(capital(_subject(explanation, method)) for method in models)], rows)
    return Answer(headline, [advice(action), Part("Where it looks", [scope, table]), limits(*LIMITS)])


def _subject(explanation: Explanation, method: str) -> str:
    is_remedy = method != next(iter(explanation.models))
    return BASELINES.get(method, "the corrected model" if is_remedy else "the model")


def _finding(explanation: Explanation) -> tuple[str, str]:
    """Return the headline and the advice."""
    first, *others = explanation.models
    means = list(explanation.models[first].classes.values())
    if all(mean.verdict == "too-few-images" for mean in means):
        return (
            f"Too few images to tell where the model looks: a class needs {MIN_UNITS}, from different sources.",
            "Look at the single images, but draw no general conclusion from so few. Explain more images.",
        )
    second = explanation.models[others[0]].classes if others else {}
    focused = [mean for mean in means if mean.verdict == "focused"]
    if not focused:
        sentences = [capital(f"{_subject(explanation, first)} has no one place that speaks for a class across images.")]
        sentences += [
            f"Evidence against the class “{mean.label}” peaks at the {place(*mean.against_peak)}."
            for mean in means
            if mean.against_peak
        ][:1]
        sentences += [
            _peak_sentence(explanation, others[0], mean) for mean in second.values() if mean.verdict == "focused"
        ][:1]
        return " ".join(sentences), "Do not take that as proof that there is no shortcut. Look at the single images."
    kept = {mean.label: share_around(second[mean.label].signed, mean.peak) for mean in focused if mean.label in second}
    differing_most = max(focused, key=lambda mean: mean.peak_share - kept.get(mean.label, 0))
    headline = _peak_sentence(explanation, first, differing_most)
    if theirs := second.get(differing_most.label):
        share = kept[theirs.label]
        still = ", and is still a peak" if theirs.verdict == "focused" and share >= FOCUSED_SHARE else ""
        headline += f" For {_subject(explanation, others[0])}, the same square holds {share:.0%}{still}."
    return headline, (
        "Look at what the images have in that place. If it should not decide the class, as with a marker, a border or "
        "a device, it may be a shortcut. Record it in a column, and compare the remedies with that as the attribute."
    )


def _peak_sentence(explanation: Explanation, method: str, mean: MeanMap) -> str:
    return (
        f"For the class “{mean.label}”, {_subject(explanation, method)} finds {mean.peak_share:.0%} of its evidence at "
        f"the {place(*mean.peak)} of the picture, in a square that covers {WINDOW_AREA:.0%} of it."
    )


def _peak(mean: MeanMap) -> Cell:
    """Say where a mean map peaks, or why it has no peak to speak of."""
    text = "No clear peak" if mean.verdict == "diffuse" else "Too few images to tell"
    if mean.verdict == "focused":
        text = f"Peak at the {place(*mean.peak)}, with {mean.peak_share:.0%} of the evidence"
    elif mean.against_peak:
        text = f"Evidence against it peaks at the {place(*mean.against_peak)}"
    return Cell(text, n=mean.n)


def details(run: Run, record: ExplainRecord, *, images: bool) -> list[Section]:
    explanation = record.results
    models = explanation.models
    lead = "Each map is the mean over the images of a class."
    if explanation.explains == "prediction":
        lead = "No labels were used, so each map is the mean over the images that a model assigns to a class."
    if any(maps.groups for maps in models.values()):
        lead += (
            f" Its groups are weighted by their sizes {'as given' if explanation.rows == 'given' else 'in training'}."
        )
    if explanation.rows == "folds":
        lead += " The run used folds, so its final models were trained on these images."
    classes = _means(run, record, {name: list(maps.classes.values()) for name, maps in models.items()}, images=images)
    groups = _means(run, record, {name: maps.groups for name, maps in models.items()}, images=images)
    group_lead = "A shortcut is often orange in the groups where it helps, and blue in those where it misleads."
    has_few_classes = all(len(maps.classes) <= MAX_EXPANDED_CLASSES for maps in models.values())
    return [
        Section("Mean heatmap of each class", [Text(lead), *classes, Text(SCALE_NOTE, quiet=True)], has_few_classes),
        Section("Mean heatmap of each group", [Text(group_lead), *groups] if groups else []),
        Section("Single images", _single_images(run, record) if images and record.images else []),
    ]


def _means(run: Run, record: ExplainRecord, means: dict[str, list[MeanMap]], *, images: bool) -> list[Block]:
    """Return one row of pictures per class or group, with the models side by side."""
    by_name: dict[str, dict[str, MeanMap]] = {}
    for method, own in means.items():
        for mean in own:
            by_name.setdefault(group_name(mean.label, mean.attributes), {})[method] = mean
    backgrounds = {group_name(image.label, image.attributes): image for image in record.mean_images if images}
    rows = []
    for name, by_method in list(by_name.items())[:MAX_MAPS]:
        png = run.picture(backgrounds[name]) if name in backgrounds else None
        pictures = [Picture(png, f"The mean image of {name}", Cell("Mean image"))] if png else []
        for method, mean in by_method.items():
            text = _peak(mean).text
            drawn = overlay(png, mean.signed, mean.peak if mean.verdict == "focused" else None)
            caption = Cell(method, text, _roles(record.results, method), n=mean.n)
            pictures.append(Picture(drawn, f"{method}, {name}: {text}", caption))
        rows.append((Cell(name if record.results.explains == "label" else f"Predicted “{name}”"), pictures))
    blocks: list[Block] = [Heatmaps(rows, color_scale())] if rows else []
    if left_out := len(by_name) - len(rows):
        blocks.append(Text(f"Another {left_out:,} are left out here. The results hold them all.", quiet=True))
    return blocks


def _single_images(run: Run, record: ExplainRecord) -> list[Block]:
    explanation = record.results
    maps = dict(zip(explanation.models, run.heatmaps(), strict=True))
    rows = []
    for image in record.images:
        png = run.picture(image)
        pictures = [Picture(png, f"The image {image.path}", Cell("Image", image.path))]
        for method, (prediction, probability) in image.predictions.items():
            outcome = "" if image.label is None else ", correct" if prediction == image.label else ", a mistake"
            caption = Cell(method, f"Predicts “{prediction}” ({probability:.0%}){outcome}", _roles(explanation, method))
            pictures.append(Picture(overlay(png, maps[method][image.row]), f"The heatmap of {method}", caption))
        rows.append((Cell("No label" if image.label is None else group_name(image.label, image.attributes)), pictures))
    lead = "Each map shows the evidence for and against the class that the model predicts."
    if explanation.explains == "label":
        lead = (
            "Each map shows the evidence for and against the image’s true class. The most confident mistakes of "
            f"{next(iter(explanation.models))} come first, if it made any, and the other images are random."
        )
    caveat = "A single image’s map is noisy, so trust only a pattern that recurs."
    return [*paragraph(lead, caveat), Heatmaps(rows, color_scale())]


def _roles(explanation: Explanation, method: str) -> tuple[str, ...]:
    if explanation.recommended is None:
        return ()
    return ("recommended" if method == explanation.recommended else "baseline",)
