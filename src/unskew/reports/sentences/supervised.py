"""The sentences of `train` and `compare`. Validation data makes the choice, and test data gives the figures."""

from unskew.reports.contest import BASELINES, Contest, spoken
from unskew.reports.evidence import classes_without, large_groups, weakest_first, worst_large_group
from unskew.reports.sentences.failure import failure, like_guessing
from unskew.reports.wording import capital, class_names, count, estimate, joined, points

STAND_INS = {"inferred-groups": "inferred groups", "classes": "the classes"}


def sentences(contest: Contest) -> list[str]:
    method = contest.baseline.method
    subject = BASELINES.get(method, f"the {method} model")
    advice = _lone(contest) if len(contest.methods) == 1 else _choice(contest)
    return [*failure(subject, contest.baseline.test, "test image"), advice + _unevaluated_classes(contest)]


def _unevaluated_classes(contest: Contest) -> str:
    validation, test = contest.recommended.validation, contest.recommended.test
    text = ""
    if missing := classes_without(validation, weakest_first(validation.groups)):
        text += f" Selection saw no validation images of {class_names(missing)}."
    if lacking := classes_without(test, large_groups(test.groups)):
        text += f" There are too few test images to confirm any result for {class_names(lacking)}."
    return text


def _lacking(contest: Contest) -> str:
    """Says that selection had no attributes, where that is so."""
    if contest.selected_on == "attributes":
        return ""
    stand_in = "" if contest.record.select == "accuracy" else f", only {STAND_INS[contest.selected_on]}"
    return f"with no attributes to go by{stand_in}"


def _lone(contest: Contest) -> str:
    best = contest.recommended
    tuned = f", tuned {_lacking(contest)}" if _lacking(contest) and best.trials else ""
    step = "run unskew compare to see whether another method does better"
    if guessing := like_guessing(best.test, len(contest.record.data.classes)):
        return f"Do not rely on this model{tuned}: it {guessing}; {step}."
    return f"This run tried {spoken(best.method)} alone{tuned}: {step}."


def _choice(contest: Contest) -> str:
    best, lacking = contest.recommended, _lacking(contest)
    if guessing := like_guessing(best.test, len(contest.record.data.classes)):
        pick = f"{_cannot_tell(contest)}, and its pick" if contest.all_tied else "the pick of validation data"
        advice = f"{pick}, {best.method}, {guessing}: do not rely on it yet"
    else:
        advice = _remedy(contest) if best.method != contest.baseline.method else _no_remedy(contest)
    return capital(f"{lacking}, {advice}." if lacking else f"{advice}.")


def _no_remedy(contest: Contest) -> str:
    name = spoken(contest.recommended.method)
    if not contest.has_baseline:
        ties = f" though tied with {_some(contest.tied)}" if contest.tied else ""
        return f"we recommend {name}, the best on validation data{ties}; erm did not run, so its gain is unknown"
    if contest.all_tied:
        return f"{_cannot_tell(contest)}, so we recommend keeping {name}"
    ties = f", and {_some(contest.tied)} tied with it" if contest.tied else ""
    return f"we recommend keeping {name}: on validation data no remedy beat it{ties}"


def _remedy(contest: Contest) -> str:
    best, base = contest.recommended, contest.baseline
    name, after, before = spoken(best.method), worst_large_group(best.test), worst_large_group(base.test)
    if after is None or before is None:
        tie = f", though it cannot tell it from {base.method}" if base.method in contest.tied else ""
        return f"validation data prefers {name}{tie}; we cannot tell from the test data whether it is better"
    gain = after[0] - before[0]
    kind = "group" if best.test.worst_group.attributes else "class"
    large = " with at least --min-group images" if any(group.small for group in best.test.groups) else ""
    worst = f"its worst test {kind}{large} scores {estimate(*after)}"
    both = f"{worst}, against {estimate(*before)} for {base.method}"
    if contest.all_tied:
        return f"{_cannot_tell(contest)}, so {name} is only a weak preference: {both}"
    if base.method in contest.tied:
        return f"validation data cannot tell {name} from {base.method}, so it is only a weak preference: {both}"
    if round(gain, 3) <= 0:
        return f"validation data clearly prefers {name}, but test data shows no gain: {both}"
    ties = f" and tied with {_some(contest.tied)}" if contest.tied else ""
    return (
        f"we recommend {name}: {worst}, {points(gain)} above that of {base.method}; on validation data it clearly "
        f"beat {base.method}{ties}"
    )


def _cannot_tell(contest: Contest) -> str:
    return f"validation data cannot tell the {len(contest.methods)} methods apart"


def _some(methods: list[str]) -> str:
    return joined(methods) if len(methods) <= 2 else count(len(methods), "other method")
