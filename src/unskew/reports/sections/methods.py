"""What each method does, and why any did not run."""

from unskew.data.dataset import MISSING
from unskew.reports.blocks import Block, Facts, Section, Text
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.wording import capital, joined
from unskew.results import MethodResult
from unskew.runs.record import SupervisedRecord


def methods(compared: ComparedMethods) -> Section:
    blocks: list[Block] = [Facts([(name, describe(method)) for name, method in compared.methods.items()])]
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


def describe(method: MethodResult) -> str:
    """Return the description that the run stored. Runs of the first release stored none, so it is looked up."""
    if method.description:
        return method.description
    from unskew.methods import registry  # imports torch

    return registry.describe(registry.get_method(method.method))


def _trained_with_attributes(record: SupervisedRecord) -> bool:
    values = {value for group in record.data.splits["train"].groups if group.n for value in group.attributes.values()}
    return bool(values - {MISSING}) and not record.settings.get("blind")
