"""The three plain sentences that open a page, and that the terminal prints."""

from unskew.metrics.results import Metrics
from unskew.metrics.rules import TOLERANCE
from unskew.pages.advice import audit_advice, method_advice
from unskew.pages.contest import BASELINES, Contest
from unskew.pages.evidence import Scored, clear_gap, weakest_first
from unskew.pages.sections import slices
from unskew.pages.wording import capital, count, estimate, percent, points, quoted
from unskew.runs.record import AnyRecord, AuditRecord, DataSummary, DiscoverRecord, PretrainRecord

SAMPLING = {
    "learning-speed": ", drawing slowly learned images more often",
    "uniform": ", drawing all images equally often",
    "conditional": ", drawing each batch from one attribute value",
}
CLEAR_AUROC, FAINT_AUROC = 0.7, 0.6
NARROW_DRAWS = 0.1  # of the images, by effective size


def summary(record: AnyRecord) -> list[str]:
    """What fails, by how much, and what we recommend. After `pretrain`: what ran, what it shows, and what is next."""
    if isinstance(record, PretrainRecord):
        return [_what_ran(record), _what_speeds_show(record), _what_is_next(record)]
    if isinstance(record, DiscoverRecord):
        return slices.sentences(record.results)
    if isinstance(record, AuditRecord):
        noun = "test row" if record.results.split else "row"
        return [*_failure("The model", record.results, record.data, noun), audit_advice(record)]
    contest = Contest.of(record)
    method = contest.baseline.method
    subject = capital(BASELINES.get(method, f"the {method} model"))
    return [*_failure(subject, contest.baseline.test, record.data, "test image"), method_advice(contest)]


def _failure(subject: str, metrics: Metrics, data: DataSummary, noun: str) -> tuple[str, str]:
    """What fails, and by how much."""
    ranked = weakest_first(metrics.groups)
    lowest, gap = ranked[0], clear_gap(ranked)
    kind = "group" if data.attributes else "class"
    unnamed = "" if data.attributes else "; no attribute was named, so a weak group within a class would go unseen"
    overall = f"{percent(metrics.accuracy)} of all {count(metrics.n, noun)}"
    if len(ranked) == 1:
        return (
            f"{subject} cannot be compared across groups, because every {noun} is in {quoted(lowest.group)}.",
            f"It gets {_share_right(lowest, noun)}.",
        )
    if gap is None:
        return (
            f"{subject} has no {kind} that is clearly weaker than another: the lowest is "
            f"{quoted(lowest.group)}, {_doubt(lowest, noun)}{unnamed}.",
            f"In that {kind} it gets {_share_right(lowest, noun)}, against {overall}.",
        )
    verb = "is a little weaker on" if gap.size < TOLERANCE else "fails most on"
    caveat = f", though it has only {count(gap.weak.group.n, noun)}" if gap.weak.tiny else ""
    if gap.weak.accuracy > lowest.accuracy:
        verb = "is clearly weak on" if gap.size >= TOLERANCE else verb
        caveat += f"; {quoted(lowest.group)} scores lower still, {_doubt(lowest, noun)}"
    return (
        f"{subject} {verb} the {kind} {quoted(gap.weak.group)}{caveat}{unnamed}.",
        f"In {quoted(gap.weak.group) if caveat else f'that {kind}'} it gets {_share_right(gap.weak, noun)}, "
        f"{points(gap.size)} below {quoted(gap.strong.group)}, where it gets "
        f"{percent(gap.strong.accuracy)} of {gap.strong.group.n:,}.",
    )


def _share_right(item: Scored, noun: str) -> str:
    right = round(item.accuracy * item.group.n)
    return f"{right:,} of {count(item.group.n, noun)} right, or {estimate(item.accuracy, item.interval)}"


def _doubt(item: Scored, noun: str) -> str:
    if item.tiny:
        return f"but it has only {count(item.group.n, noun)}, too few to judge"
    return "but chance could explain that"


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
        else "not much more slowly than"
        if auroc > 0.5
        else "no more slowly than"
    )
    return (
        f"Images that go against the correlation between label and attribute were learned {pace} the rest: "
        f"low speed picks them out with an AUROC of {auroc:.3f}, where 0.5 is chance."
    )


def _what_is_next(record: PretrainRecord) -> str:
    size = record.results.effective_size
    if size < NARROW_DRAWS:
        return (
            f"By the end the draws had narrowed to the worth of {percent(size)} of the images, which can harm the "
            "encoder: pretrain again with a higher --floor, and judge both runs with unskew compare."
        )
    return (
        "Only labelled data can show how good the encoder is: give this run to unskew compare as --model, "
        "and read its worst group."
    )
