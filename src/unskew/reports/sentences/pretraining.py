"""The summary of `pretrain`: what ran, what it shows, and what to do next."""

from unskew.reports.wording import count, percent
from unskew.runs.record import PretrainRecord
from unskew.sampling.defaults import COLLAPSED_SHARE

SAMPLING = {
    "learning-speed": ", drawing slowly learned images more often",
    "uniform": ", drawing all images equally often",
    "conditional": ", drawing each batch from one attribute value",
}
CLEAR_AUROC, FAINT_AUROC = 0.7, 0.6


def sentences(record: PretrainRecord) -> list[str]:
    return [_what_ran(record), _what_speeds_show(record), _what_is_next(record)]


def _what_ran(record: PretrainRecord) -> str:
    train = record.data.splits.get("train")
    images = count(train.n, "image") if train else "the training images"
    return (
        f"The {record.model.architecture.name} encoder was pretrained without labels on {images} for "
        f"{count(record.results.epochs, 'epoch')}{SAMPLING.get(record.settings.get('sampler', ''), '')}."
    )


def _what_speeds_show(record: PretrainRecord) -> str:
    auroc = record.results.conflict_auroc
    if auroc is None:
        lack = (
            "The data does not divide into images that follow a correlation and images that go against it"
            if record.data.attributes and record.data.classes
            else "The data has no label with an attribute to check against"
        )
        return f"{lack}, so we cannot say whether the slowly learned images are those that break a shortcut."
    pace = (
        "more slowly than"
        if auroc >= CLEAR_AUROC
        else "only a little more slowly than"
        if auroc >= FAINT_AUROC
        else "hardly more slowly than"
        if auroc > 0.5
        else "no more slowly than"
    )
    return (
        f"Images that go against the correlation between label and attribute were learned {pace} the rest: "
        f"a low speed identifies them with an AUROC of {auroc:.3f}, where 0.5 is chance."
    )


def _what_is_next(record: PretrainRecord) -> str:
    size = record.results.effective_size
    if size < COLLAPSED_SHARE:
        return (
            f"By the end sampling had effectively narrowed to {percent(size)} of the images, which can harm the "
            "encoder: pretrain again with a higher --floor, and evaluate both runs with unskew compare."
        )
    return (
        "Only labelled data can show how good the encoder is: give this run to unskew compare as --model, "
        "and check its worst-group accuracy."
    )
