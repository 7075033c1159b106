"""What each method does, and why any did not run."""

from unskew.data.dataset import MISSING
from unskew.methods.names import parts
from unskew.reports.blocks import Block, Facts, Section, Text
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.wording import capital, joined
from unskew.runs.record import SupervisedRecord

METHODS = {
    "as-is": "Your own model, untouched.",
    "erm": "Ordinary training: every image counts the same.",
    "erm+threshold": "Ordinary training, with the decision threshold that is best on validation data.",
    "upsample": "Repeats the images of smaller groups until all groups are as large as the largest.",
    "downsample": "Cuts every group to the size of the smallest.",
    "margin-scaling": "Asks for a wider margin on the images of each class’s smaller groups.",
    "group-dro": "Shifts weight, as it trains, to the groups with the highest loss.",
    "margin-scaling+upsample": "Margin scaling on upsampled groups.",
    "group-dro+upsample": "Group DRO on upsampled groups.",
    "logit-adjustment": "Trains with the odds of each label, given the attributes, already added in, so that the model "
    "gains nothing by learning them. τ is their weight.",
    "dfr": "Deep feature reweighting: keeps the features of ordinary training, and fits a new last layer on "
    "validation images, equally many from each group. A smaller C keeps fewer features.",
    "jtt": "Just train twice: trains briefly, then again with the first model’s errors repeated. Uses no attributes.",
    "afr": "Automatic feature reweighting: refits the last layer on training images that were set aside, most of all "
    "on those that the model doubts (γ), and holds it near the old layer (λ). Uses no attributes.",
}
SOURCES = {
    "xrm": "groups inferred from the mistakes of two twin models (cross-risk minimisation)",
    "glance": "groups inferred from the surest mistakes of a model that sees each image much smaller",
}


def methods(compared: ComparedMethods) -> Section:
    blocks: list[Block] = [Facts([(name, describe(name)) for name in compared.methods])]
    resampling = [name for name in ("upsample", "downsample") if name in compared.methods]
    if resampling and not _trained_with_attributes(compared.record):
        blocks.append(Text(f"Training had no attributes, so for {joined(resampling)} the groups were the classes."))
    by_reason: dict[str, list[str]] = {}
    for name, reason in compared.skipped.items():
        by_reason.setdefault(reason, []).append(name)
    if by_reason:
        skipped = [(", ".join(names), f"{capital(reason)}.") for reason, names in by_reason.items()]
        blocks.append(Facts(skipped, "Why a method did not run"))
    return Section("The methods" if len(compared.methods) > 1 else "The method", blocks)


def describe(name: str) -> str:
    source, rest = parts(name)
    if source:
        return f"Runs {rest} on {SOURCES[source]}. Uses no attributes."
    return METHODS.get(name, "This version of unskew does not know it.")


def _trained_with_attributes(record: SupervisedRecord) -> bool:
    values = {value for group in record.data.splits["train"].groups if group.n for value in group.attributes.values()}
    return bool(values - {MISSING}) and not record.settings.get("blind")
