"""The summary of `explain`."""

from unskew.metrics.maps import FOCUSED_SHARE, MIN_UNITS, WINDOW_AREA, MeanMap, Point, share_around
from unskew.reports.wording import count, joined
from unskew.results import Explanation

PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))
IMAGES = {"validation": "validation image", "folds": "training image", "given": "image"}


def sentences(found: Explanation) -> list[str]:
    images = count(found.n, IMAGES[found.rows])
    sample = f", sampled from {found.available:,}" if found.n < found.available else ""
    ran = f"Heatmaps were drawn for {joined(found.models)} on {images}{sample}."
    first, *others = found.models
    means = list(found.models[first].classes.values())
    if all(one.verdict == "too-few-images" for one in means):
        return [
            ran,
            f"No class has the {MIN_UNITS} images, from different units, that a mean map needs.",
            "Look at the single images, but draw no general conclusion from so few. Give more, or raise --limit.",
        ]
    if not (focused := [one for one in means if one.verdict == "focused"]):
        shows = f"The mean maps of {first} show no one place that speaks for a class across images."
        for label, point in [(one.label, one.against_peak) for one in means if one.against_peak][:1]:
            shows += f" Evidence against the class “{label}” peaks at the {_place(point)}."
        for name in others:
            if own := [one for one in found.models[name].classes.values() if one.verdict == "focused"]:
                shows += f" {_peak_sentence(name, own[0])}"
        return [
            ran,
            shows,
            "Do not take that as proof that there is no shortcut. One that moves between images, or covers them as "
            "a tint does, leaves no peak. Look at the single images and the groups.",
        ]
    second = found.models[others[0]].classes if others else {}
    kept = {one.label: share_around(second[one.label].signed, one.peak) for one in focused if one.label in second}
    mean = max(focused, key=lambda one: one.peak_share - kept.get(one.label, 0))  # where the models differ most
    shows = _peak_sentence(first, mean)
    if theirs := second.get(mean.label):
        still = theirs.verdict == "focused" and kept[mean.label] >= FOCUSED_SHARE
        shows += f" For {others[0]}, the same square holds {kept[mean.label]:.0%}{', and is still a peak' * still}."
    return [
        ran,
        shows,
        "Look at what the images have in that place. If it should not decide the class, as with a marker, a border or "
        "a device, it may be a shortcut. Record it in a column, if you have none for it, and give that to compare as "
        "an --attribute.",
    ]


def peak_text(mean: MeanMap) -> str:
    """Say where a mean map peaks, or why it has no peak to speak of."""
    if mean.verdict == "focused":
        return f"Peak at the {_place(mean.peak)}, with {mean.peak_share:.0%} of the evidence"
    if mean.against_peak:
        return f"Evidence against it peaks at the {_place(mean.against_peak)}"
    return "No clear peak" if mean.verdict == "diffuse" else "Too few images to tell"


def _peak_sentence(name: str, mean: MeanMap) -> str:
    return (
        f"For the class “{mean.label}”, {name} finds {mean.peak_share:.0%} of its evidence at the {_place(mean.peak)} "
        f"of the picture, in a square that covers {WINDOW_AREA:.0%} of it."
    )


def _place(point: Point) -> str:
    return PLACES[int(3 * point[1])][int(3 * point[0])]
