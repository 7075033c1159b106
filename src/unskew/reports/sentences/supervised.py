"""The sentences of `train` and `compare`. Validation data makes the choice, and test data gives the figures."""

from unskew.reports.contest import BASELINES, Contest, spoken
from unskew.reports.sentences.failure import failure, like_guessing
from unskew.reports.wording import capital, count, estimate, joined, points

STAND_INS = {"inferred-groups": "inferred groups", "classes": "the classes"}


def sentences(contest: Contest) -> list[str]:
    method = contest.baseline.method
    subject = capital(BASELINES.get(method, f"the {method} model"))
    advice = _lone(contest) if len(contest.methods) == 1 else _choice(contest)
    return [*failure(subject, contest.baseline.test, "test image"), advice]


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
    name, gain = spoken(best.method), best.test.worst_group_accuracy - base.test.worst_group_accuracy
    after, before = (estimate(m.test.worst_group_accuracy, m.test.worst_group_interval) for m in (best, base))
    worst = f"its worst test {'group' if best.test.worst_group.attributes else 'class'} scores {after}"
    both = f"{worst}, against {before} for {base.method}"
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
