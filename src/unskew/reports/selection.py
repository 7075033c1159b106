"""How the settings and the saved method were chosen, what else could have been, and what each method does."""

import math
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from unskew.metrics.groups import MISSING
from unskew.metrics.rules import RULES, VALIDATION_KINDS, Criterion
from unskew.reports.answers import paragraph
from unskew.reports.blocks import Block, Entry, Facts, Number, Section, Table, Text
from unskew.reports.groups import worst_accuracy
from unskew.reports.models import ComparedMethods, ModelMetrics
from unskew.reports.plots import BLUE, DASHES, GRAY, ORANGE, Chart, Charts, Line, Stroke
from unskew.reports.wording import RULE_NAMES, capital, count, joined, settings_text
from unskew.results import MethodResult, Selection

INFERRED = "each class split by whether a simpler model got the image wrong"
OWN_GROUPS = {"inferred-groups": f"on inferred groups ({INFERRED})", "classes": "by class alone"}
WHY_SAVED = {
    "score": "it had the highest validation score",
    "evidence": "it clearly beat the safe method on validation data",
    "prudence": "it is the safe method for such data, and no method clearly beat it",
    "bet": "it discounts the low-level cues from which a weak model predicts the label. Scores on inferred groups are "
    "no evidence, so every method counts as tied. An attribute, even on the evaluated rows alone, would settle it",
}
ROLE_COLORS = {"recommended": BLUE, "saved": BLUE, "baseline": ORANGE}
PLAIN_COLOR = "#3a4652"


def choice(compared: ComparedMethods) -> Section:
    record, saved = compared.record, compared.recommended
    rule = RULE_NAMES[record.select]
    kind = "train-like validation" if record.validation == "train-like" else "validation"
    rows_used = count(saved.validation.n, f"{kind} image")
    if record.settings.get("folds"):
        rows_used = "the pooled predictions of all folds" if record.frozen else "a fifth of the rows"
    elif record.cross_validated:
        rows_used = f"{count(saved.validation.n, 'training and validation image')}, by cross-validation"
    lead = paragraph(
        f"Settings were chosen by {'held-out likelihood' if record.select == 'auto' else rule} on {rows_used}.",
        "Test images played no part in it." if record.tested else "",
        "The saved model was refitted on all those rows." if record.cross_validated else "",
        f"{saved.method} was saved because {WHY_SAVED[compared.basis]}." if len(compared.methods) > 1 else "",
        _without_attributes(compared),
    )
    rows: list[list[Entry]] = []
    for method in compared.ranked:
        epoch = f"epoch {method.settings.epoch}" if method.settings.epoch else ""
        settings = ", ".join(filter(None, (epoch, settings_text(method.settings))))
        score = Number(method.validation_score, n=_rows_behind_score(compared, method))
        rows.append([compared.model(method.method).cell, score, method.trials, settings or "nothing to tune"])
    table = Table(
        f"{capital(rule)} on validation data", ["Method", "Validation score", "Trials", "Chosen settings"], rows
    )
    notes = [Text(note, quiet=True) for note in _notes(compared)]
    failures = [(method.method, reason) for method in compared.ranked for reason in method.failed_trials]
    failed = Section("Why some trials ended early", [Facts(failures)] if failures else [])
    return Section(
        "Choice and ties" if len(compared.methods) > 1 else "Chosen settings", [*lead, table, *notes, failed]
    )


def _without_attributes(compared: ComparedMethods) -> str:
    if compared.selected_on == "attributes":
        return ""
    cause = "the validation images have none"
    if not compared.record.data.attributes:
        cause = "none was named"
    elif compared.record.settings.get("blind"):
        cause = "--blind reserved them for evaluating the test images"
    text = f"Selection had no attributes: {cause}."
    if compared.record.select != "accuracy" and compared.selected_on == "inferred-groups":
        text += f" Its groups were inferred, {INFERRED}."
    return text


def _notes(compared: ComparedMethods) -> Iterator[str]:
    record = compared.record
    if compared.tied:
        yield f"A method tagged “tied” is not clearly worse than {compared.recommended.method} on validation data."
    lowest_tie = min((compared.methods[name].validation_score for name in compared.tied), default=math.inf)
    if any(rival.validation_score >= lowest_tie and rival.method not in compared.tied for rival in compared.ranked[1:]):
        yield (
            "Here a method is tied although one with a score at least as high is not. Two models are compared image "
            "by image, so a small lead is clearer over a model that makes nearly the same mistakes."
        )
    if record.select != "accuracy" and record.results.selected_on == "attributes":
        for groups, how in OWN_GROUPS.items():
            if names := [name for name, method in compared.methods.items() if method.selected_on == groups]:
                yield f"The settings of {joined(names, most=12)} were chosen without attributes, {how}."
    names = [name for name in compared.methods if name.rpartition("+")[2] == "dfr"]
    if names and not (record.cross_validated or (record.frozen and record.settings.get("folds"))):
        yield (
            f"Since {joined(names)} learns from validation images, its score here is a held-out one: each half of "
            "them was scored by a last layer fitted on the other half."
        )
    if len(compared.methods) > 1 and record.select != "auto":
        yield "A validation score is the best of many tries, so it is optimistic."


def _rows_behind_score(compared: ComparedMethods, method: MethodResult) -> int | None:
    """Return the number of rows behind a score, if it is known. A worst group or class has only some of them."""
    rule = compared.record.select
    if rule not in ("worst-group", "worst-class"):
        return method.validation.n
    if compared.selected_on == "inferred-groups":
        return None
    tallies: dict[str, tuple[float, int]] = {}
    for group in sorted(method.validation.groups, key=lambda group: group.small):
        key = group.name if rule == "worst-group" else group.label
        right, n = tallies.get(key, (0, 0))
        tallies[key] = right + (group.accuracy or 0) * group.n, n + group.n
    matches = (
        n for right, n in tallies.values() if n and math.isclose(right / n, method.validation_score, abs_tol=1e-9)
    )
    return next(matches, None)


def cross_validation(compared: ComparedMethods, *, with_figures: bool = True) -> Section:
    """Say what a reader must know about out-of-fold results. The section is empty for a run without folds."""
    record, result = compared.record, compared.cross_validation
    if not (folds := record.settings.get("folds")):
        return Section("Cross-validation", [])
    kind = "validation" if record.data.has_own_test else "test"
    saved = "refitted on all of them" if record.frozen else "trained on four fifths of them, and selected on the rest"
    blocks = paragraph(
        f"The {kind} results come from {folds}-fold nested cross-validation on {record.data.splits['train'].n:,} rows: "
        f"each row was predicted by a model that it helped neither to train nor to select. The saved model was "
        f"{saved}. The intervals cover the sampling of rows, but not the variation between training runs."
    )
    if result and len(compared.methods) > 1:
        name = compared.recommended.method
        choices = [f"{chosen} in {count(n, 'fold')}" for chosen, n in Counter(result.recommended_by_fold).most_common()]
        worst = worst_accuracy(ModelMetrics(name, result.recommended))
        is_pooled = compared.has_remedy and set(result.recommended_by_fold) != {name}
        figures = f"Together, those models have a worst-group accuracy of {worst.text} (95% interval {worst.detail})."
        blocks += paragraph(
            f"Selection chose {joined(choices, most=20)}.",
            figures if with_figures else "",
            f"The {kind} results shown for {name} are theirs, because all rows helped to choose it."
            if is_pooled
            else "",
        )
    return Section("Cross-validation", blocks)


def other_rules(compared: ComparedMethods, history: pd.DataFrame) -> Section:
    """Tabulate what the same sweep selects by other rules and validation data (Nguyen et al., Tables 1 and 2)."""
    record = compared.record
    kinds = VALIDATION_KINDS if record.data.attributes else VALIDATION_KINDS[:1]
    winners: list[list[Entry]] = []
    for criterion in (Criterion(kind, rule) for kind in kinds for rule in RULES if rule != "auto"):
        if selections := _selections(compared, criterion):
            names = _winners(compared, criterion, selections)
            worst = _worst_group(compared, names[0], selections) if len(names) == 1 else Number(None)
            winners.append([capital(RULE_NAMES[criterion.select]), criterion.validation, joined(names, most=6), worst])
    if not (winners and record.tested):
        return Section("Other selection rules", [])
    lead = (
        "Validation data often holds more of the rare groups than training data does. Train-like validation subsamples "
        "it to the training proportions. Methods that share the best score are listed together."
    )
    if _halving_stopped_trials(compared, history):
        lead += (
            " Some trials stopped early, and the run’s own selection rule decided which. The other choices are made "
            "only among the epochs that ran. Give --full-sweep to compare them fairly."
        )
    columns = ["Chosen by", "Validation", "Choice", "Worst test group"]
    blocks: list[Block] = [Text(lead), Table("What each rule would choose", columns, winners)]
    by_kind = [_selections(compared, Criterion(kind, record.select)) for kind in kinds]
    if record.select != "auto" and len(by_kind) > 1:
        rows: list[list[Entry]] = [
            [compared.model(name).cell, *(_worst_group(compared, name, selections) for selections in by_kind)]
            for name in compared.order
            if all(name in selections for selections in by_kind)
        ]
        title = "Each method’s worst test group, by the validation data that chose its settings"
        blocks += [Table(title, ["Method", "As given", "Train-like"], rows)] if rows else []
    return Section("Other selection rules", blocks)


def _selections(compared: ComparedMethods, criterion: Criterion) -> dict[str, Selection]:
    return {
        name: selection
        for name, method in compared.methods.items()
        for selection in method.selections
        if (selection.validation, selection.select) == criterion
    }


def _winners(compared: ComparedMethods, criterion: Criterion, selections: dict[str, Selection]) -> list[str]:
    """Return the best method, or several if they tie, since the record does not store the tie-breaking metric."""
    best = max(selection.validation_score for selection in selections.values())
    leaders = [name for name, selection in selections.items() if selection.validation_score == best]
    is_own_rule = criterion == (compared.record.validation, compared.record.select)
    wins_ties = compared.recommended.method if is_own_rule else "erm"
    return [wins_ties] if wins_ties in leaders else leaders


def _worst_group(compared: ComparedMethods, name: str, selections: dict[str, Selection]) -> Number:
    """Return a selection's worst-group accuracy. If that is the method's own, it keeps the interval shown elsewhere."""
    selection, own = selections[name], worst_accuracy(compared.model(name))
    if selection.test_worst_group_accuracy == own.value:
        return own
    return Number(selection.test_worst_group_accuracy, selection.test_worst_group_interval)


def _halving_stopped_trials(compared: ComparedMethods, history: pd.DataFrame) -> bool:
    """Return whether successive halving stopped any trial. A trial that ended by diverging does not count."""
    if history.empty:
        return False
    lengths = history.groupby(["method", "trial"])["epoch"].max()
    shorter = (lengths < lengths.groupby("method").transform("max")).groupby("method").sum()
    return any(shorter.get(name, 0) > len(method.failed_trials) for name, method in compared.methods.items())


def training_curves(compared: ComparedMethods, history: pd.DataFrame) -> Section:
    """Plot each method's validation scores by epoch, and the losses of the baseline and the saved model."""
    trained = [name for name in compared.order if compared.methods[name].settings.epoch and not history.empty]
    by_method = {name: rows for name in trained if not (rows := history[history["method"] == name]).empty}
    if not by_method:
        return Section("Training curves", [])
    charts = [_validation_scores(compared, name, rows) for name, rows in by_method.items()]
    losses = []
    for (name, rows), dashes in zip(by_method.items(), DASHES[:2], strict=False):
        chosen = rows[rows["trial"] == compared.methods[name].settings.trial]
        losses.append(Line(chosen["loss"], Stroke(_color(compared, name), dashes), name, chosen["epoch"]))
    flat = [name for name in compared.methods if name not in by_method]
    lead = paragraph(
        "The bold curve is the chosen trial, and its dot the chosen epoch. Light curves are other trials, and a short "
        "one was stopped early. Methods define their losses differently, so compare only the shapes of those curves.",
        f"A method with no epochs of its own has no curve: {joined(flat, most=8)}." if flat else "",
    )
    loss = Chart("Training loss", losses, y="Loss", note="of the chosen trial")
    return Section("Training curves", [*lead, Charts([*charts, loss])])


def _validation_scores(compared: ComparedMethods, name: str, rows: pd.DataFrame) -> Chart:
    method = compared.methods[name]
    rule = compared.own_rule(method)
    column = f"{compared.record.validation}:{rule}"
    lines = []
    for trial, epochs in rows.dropna(subset=column).groupby("trial"):
        is_chosen = trial == method.settings.trial
        stroke = Stroke(_color(compared, name)) if is_chosen else Stroke(GRAY, light=True)
        lines.append(
            Line(epochs[column], stroke, steps=epochs["epoch"], dot=method.settings.epoch if is_chosen else None)
        )
    is_inferred = method.selected_on == "inferred-groups" and rule in ("worst-group", "group-mean")
    note = count(method.trials, "trial") + (", on inferred groups" if is_inferred else "")
    score = "Held-out likelihood" if rule == "auto" else capital(RULE_NAMES[rule])
    return Chart(name, lines, y=score, scale="share", note=note)


def _color(compared: ComparedMethods, name: str) -> str:
    return ROLE_COLORS.get(compared.model(name).role, PLAIN_COLOR)


def methods(compared: ComparedMethods) -> Section:
    record = compared.record
    blocks: list[Block] = [Facts([(name, describe(method)) for name, method in compared.methods.items()])]
    values = {value for group in record.data.splits["train"].groups if group.n for value in group.attributes.values()}
    resampling = [name for name in ("upsample", "downsample") if name in compared.methods]
    if resampling and (values <= {MISSING} or record.settings.get("blind")):
        blocks.append(Text(f"Training had no attributes, so for {joined(resampling)} the groups were the classes."))
    for reason in dict.fromkeys(compared.skipped.values()):
        names = [name for name, own in compared.skipped.items() if own == reason]
        blocks.append(Text(f"{', '.join(names)} did not run: {reason}."))
    return Section("The methods" if len(compared.methods) > 1 else "The method", blocks)


def describe(method: MethodResult) -> str:
    """Return the description that the run stored. Runs of the first release stored none, so it is looked up."""
    if method.description:
        return method.description
    from unskew.methods import registry  # imports torch

    return registry.describe(registry.get_method(method.method))
