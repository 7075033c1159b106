"""The summary of `train` and `compare`. Methods are chosen on validation data, and reported on test data."""

from unskew.reports.compared_methods import BASELINES, ComparedMethods, display_name
from unskew.reports.evidence import classes_without, large_groups, weakest_first, worst_large_group
from unskew.reports.sentences.failure import failure, near_chance_clause
from unskew.reports.wording import capital, class_names, count, estimate, joined, points

SUBSTITUTES = {"inferred-groups": "inferred groups", "classes": "the classes"}


def sentences(compared: ComparedMethods) -> list[str]:
    method = compared.baseline.method
    subject = BASELINES.get(method, f"the {method} model")
    advice = _single_method_advice(compared) if len(compared.methods) == 1 else _comparison_advice(compared)
    return [*failure(subject, compared.baseline.test, "test image"), advice + _unevaluated_classes(compared)]


def _unevaluated_classes(compared: ComparedMethods) -> str:
    validation, test = compared.recommended.validation, compared.recommended.test
    text = ""
    if missing := classes_without(validation, weakest_first(validation.groups)):
        text += f" Selection saw no validation images of {class_names(missing)}."
    if caveat := classes_without(test, large_groups(test.groups)):
        text += f" There are too few test images to confirm any result for {class_names(caveat)}."
    return text


def _without_attributes(compared: ComparedMethods) -> str:
    """Return a clause saying that selection had no attributes, or "" if it had them."""
    if compared.selected_on == "attributes":
        return ""
    if compared.basis == "bet":
        return "without attributes"
    substitute = "" if compared.record.select == "accuracy" else f", using only {SUBSTITUTES[compared.selected_on]}"
    return f"without attributes{substitute}"


def _single_method_advice(compared: ComparedMethods) -> str:
    best = compared.recommended
    tuned = f", tuned {_without_attributes(compared)}" if _without_attributes(compared) and best.trials else ""
    step = "run unskew compare to see whether another method does better"
    if guessing := near_chance_clause(best.test, len(compared.record.data.classes)):
        return f"Do not rely on this model{tuned}: it {guessing}; {step}."
    return f"This run tried {display_name(best.method)} alone{tuned}: {step}."


def _comparison_advice(compared: ComparedMethods) -> str:
    best, caveat = compared.recommended, _without_attributes(compared)
    if guessing := near_chance_clause(best.test, len(compared.record.data.classes)):
        pick = (
            f"{_cannot_tell(compared)}, and its first choice"
            if compared.all_tied
            else "the best method on validation data"
        )
        advice = f"{pick}, {best.method}, {guessing}: do not rely on it yet"
    else:
        advice = _recommend_remedy(compared) if best.method != compared.baseline.method else _keep_baseline(compared)
    return capital(f"{caveat}, {advice}." if caveat else f"{advice}.")


def _keep_baseline(compared: ComparedMethods) -> str:
    name = display_name(compared.recommended.method)
    if not compared.has_baseline:
        choice = f"we recommend {name}, the best on validation data"
        if compared.tied:
            choice = f"there is no clear winner: the saved model, {name}, is tied with {_names_or_count(compared.tied)}"
        return f"{choice}; erm did not run, so its gain is unknown"
    if compared.all_tied:
        return f"{_cannot_tell(compared)}, so we recommend keeping {name}"
    ties = f", and {_names_or_count(compared.tied)} tied with it" if compared.tied else ""
    return f"we recommend keeping {name}: on validation data no remedy clearly beat it{ties}"


def _recommend_remedy(compared: ComparedMethods) -> str:
    best, base = compared.recommended, compared.baseline
    name, after, before = display_name(best.method), worst_large_group(best.test), worst_large_group(base.test)
    choice = f"validation data prefers {name}" if compared.has_winner else _no_winner(compared)
    if after is None or before is None:
        return f"{choice}; we cannot tell from the test data whether it is better"
    gain = after[0] - before[0]
    kind = "group" if best.test.worst_group.attributes else "class"
    large = " with at least --min-group images" if any(group.small for group in best.test.groups) else ""
    worst = f"its worst test {kind}{large} scores {estimate(*after)}"
    both = f"{worst}, against {estimate(*before)} for {base.method}"
    if not compared.has_winner:
        return f"{choice}. {capital(both)}"
    if round(gain, 3) <= 0:
        return f"validation data clearly prefers {name}, but test data shows no gain: {both}"
    ties = f" and tied with {_names_or_count(compared.tied)}" if compared.tied else ""
    return (
        f"we recommend {name}: {worst}, {points(gain)} above that of {base.method}; on validation data it clearly "
        f"beat {base.method}{ties}"
    )


def _no_winner(compared: ComparedMethods) -> str:
    best = compared.recommended.method
    if compared.basis == "bet":
        return f"nothing can rank the methods. {why_saved(compared)}"
    reason = f"validation data cannot tell {best} from {joined(compared.tied_baselines, 'or')}"
    return f"there is no clear winner: {_cannot_tell(compared) if compared.all_tied else reason}. {why_saved(compared)}"


def why_saved(compared: ComparedMethods) -> str:
    """Return why the run folder holds the model that it does, without a full stop."""
    reasons = {
        "score": "which had the highest validation score",
        "evidence": "which clearly beat the safe method on validation data",
        "prudence": "the prudent choice: it corrects the imbalance that the training rows have, changes little where "
        "they have none, and no method clearly beat it",
        "bet": "and that is a bet: a weak model predicts the label from low-level cues, and the saved model discounts "
        "those cues. That helps if they are a shortcut, and costs a few points if they are not. An attribute, even on "
        "the test rows alone, would settle it",
    }
    return f"The saved model is {compared.recommended.method}, {reasons[compared.basis]}"


def _cannot_tell(compared: ComparedMethods) -> str:
    return f"validation data cannot tell the {len(compared.methods)} methods apart"


def _names_or_count(methods: list[str]) -> str:
    return joined(methods) if len(methods) <= 2 else count(len(methods), "other method")
