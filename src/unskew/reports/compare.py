"""The report of `train` and `compare`. Methods are chosen on validation data, and reported on test data."""

import shlex
from dataclasses import replace

from unskew.datasets.catalog import BENCHMARKS
from unskew.metrics.evidence import (
    GroupAccuracy,
    classes_without,
    clear_gap,
    large_groups,
    weakest_first,
    worst_large_group,
)
from unskew.metrics.results import Metrics
from unskew.metrics.rules import TOLERANCE
from unskew.reports import clinical, groups, provenance, reliance, selection, sites
from unskew.reports.annotate import without_attributes
from unskew.reports.answers import Answer, advice, limits, paragraph
from unskew.reports.balanced import balanced
from unskew.reports.blocks import Block, Command, Gallery, Part, Section, Text
from unskew.reports.models import ComparedMethods, ModelMetrics
from unskew.reports.wording import count, from_units, images_of, joined, points, quoted
from unskew.runs.reading import Run
from unskew.runs.record import CompareRecord, MultiLabelRecord, TrainRecord

ADVISED_FOLDS, MIN_ADVISED_FOLDS = 5, 3
NOT_TESTED = (
    "How it does on new images. None were set aside for testing, so these figures come from the held-out images that "
    "also chose the model, and are optimistic."
)


def answer(record: TrainRecord | CompareRecord) -> Answer:
    compared = ComparedMethods.of(record)
    subject, before = compared.subject(compared.baseline.method), compared.baseline.test
    verdicts = reliance.verdicts(subject, before, record.data)
    drop = sites.drop(validation_and_test(compared))
    headline = [reliance.headline(subject, verdicts), groups.headline("it" if verdicts else subject, before)]
    if drop.blocks and not any(item.verdict in reliance.FINDINGS for item in verdicts):
        headline.insert(0, sites.DROP_HEADLINE)
    parts = [
        advice(_advice(compared)),
        reliance.part(verdicts),
        groups.failure(subject, before),
        _gains_and_costs(compared) if compared.has_remedy else _figures(compared),
        drop,
        limits(*selection_doubts(compared), *groups.doubts(before), sites.doubt(record.results.external)),
    ]
    is_undecided = any(item.verdict == reliance.CANNOT_TELL for item in verdicts)
    needs_more_rows = is_undecided or any(group.small for group in before.groups)
    next_step = cross_validation_step(record, compared) if needs_more_rows else []
    return Answer(" ".join(filter(None, headline)), parts, [*next_step, *without_attributes(record)])


def validation_and_test(compared: ComparedMethods) -> sites.Splits:
    methods = [compared.methods[name] for name in compared.main]
    return {compared.subject(method.method): (method.validation, method.test) for method in methods}


def _advice(compared: ComparedMethods) -> str:
    after = compared.recommended.test
    if guessing := groups.near_chance(after):
        return f"Do not rely on the saved model ({compared.recommended.method}) yet: {guessing}."
    if thin := classes_without(after, large_groups(after.groups)):
        caveat = f"There are too few {compared.split} images labelled {quoted(thin, 'or')} to confirm any result."
        if worst_large_group(after) is None:
            return f"{caveat} Collect more before you rely on the saved model ({compared.recommended.method})."
    text = f"{choice(compared)} {caveat}" if thin else choice(compared)
    if not compared.has_remedy:
        return text
    before = compared.baseline.test
    weakest, new_weakest = worst_large_group(before), worst_large_group(after)
    if weakest and new_weakest and new_weakest.accuracy <= weakest.accuracy:
        return (
            f"{text} The {compared.split} images show no gain for the weakest group, so confirm it on new ones first."
        )
    usual_loss = (before.train_weighted_accuracy or 0) - (after.train_weighted_accuracy or 0)
    if max(before.accuracy - after.accuracy, usual_loss) > TOLERANCE:
        text += f" First weigh its cost: it makes more mistakes on the common groups.{_trade_off(before, after)}"
    if (gap := clear_gap(after.groups)) and gap.size >= TOLERANCE:
        text += f" It is weakest on {images_of(gap.weak.group)}, with {gap.weak.accuracy:.1%} correct."
    return text


def _trade_off(before: Metrics, after: Metrics) -> str:
    """Say how missed cases and false alarms change, where one class is known to be the positive one."""
    figures = [before.sensitivity, after.sensitivity, before.specificity, after.specificity]
    if before.positive_is_arbitrary or None in figures:
        return ""
    found, now_found, cleared, now_cleared = (figure or 0 for figure in figures)
    return (
        f" It finds {now_found:.0%} of “{before.positive}” in place of {found:.0%}, with false alarms on "
        f"{1 - now_cleared:.0%} of the rest in place of {1 - cleared:.0%}."
    )


def choice(compared: ComparedMethods) -> str:
    """Say which model to use, as firmly as the validation images allow."""
    method, baseline = compared.recommended.method, compared.subject(compared.baseline.method)
    if len(compared.methods) == 1:
        return f"Compare the remedies to see whether one does better. This run tried only one method ({method})."
    if not compared.has_baseline:
        rank = "It did best on validation images" if compared.has_winner else "Validation images show no clear winner"
        return f"Use the saved model ({method}). {rank}. Ordinary training did not run, so the gain over it is unknown."
    if not compared.has_remedy:
        tie = "" if compared.has_winner else "there is no clear winner, and "
        return f"Keep {baseline}: {tie}no remedy clearly beat it on the validation images."
    saved = f"{compared.subject(method)} that this run saved (method: {method})"
    if compared.has_winner:
        rule = "" if compared.record.select == "accuracy" else ", when small groups count too"
        return f"Use {saved}. On the validation images it clearly beat {baseline}{rule}."
    if compared.basis == "bet":
        return (
            f"Try {saved}, but that is a bet, because without attributes there is no clear winner. It discounts simple "
            "visual cues, which helps if they are a shortcut and costs a few points if they are not."
        )
    reason = "it had the highest score there"
    if compared.basis == "prudence":
        reason = "this method corrects any imbalance in training, and changes little where there is none"
    return f"Prefer {saved}, as a precaution. The validation images show no clear winner, but {reason}."


def selection_doubts(compared: ComparedMethods) -> list[str]:
    texts = [] if compared.record.tested else [NOT_TESTED]
    validation = compared.recommended.validation
    if absent := classes_without(validation, weakest_first(validation.groups)):
        texts.append(f"Whether the choice suits images labelled {quoted(absent, 'or')}: validation had none.")
    if compared.selected_on != "attributes" and compared.recommended.trials:
        substitute = {"inferred-groups": ", using only inferred groups", "classes": ", using only the classes"}
        how = "" if compared.record.select == "accuracy" else substitute[compared.selected_on]
        texts.append(f"Whether the choice suits the groups that matter to you: it was made without attributes{how}.")
    return texts


def _figures(compared: ComparedMethods) -> Part:
    method = compared.baseline.method
    model = ModelMetrics(compared.subject(method), compared.baseline.test)
    return Part("How well it does", [groups.key_figures([model], [], compared.split)])


def _gains_and_costs(compared: ComparedMethods) -> Part:
    """Follow the baseline's weakest group, the group that loses most, and the remedy's own weakest group."""
    title = "What the remedy gains and costs"
    before, after = (replace(compared.model(name), name=compared.subject(name)) for name in compared.main)
    weakest, new_weakest = worst_large_group(before.metrics), worst_large_group(after.metrics)
    if weakest is None or new_weakest is None:
        return Part(title, paragraph(f"There are too few {compared.split} images to tell whether it is better."))

    def change(item: GroupAccuracy) -> float:
        return (after.result_for(item.group).accuracy or 0) - item.accuracy

    gain = f"It shows no gain on the {compared.split} images: its weakest group is no better than before."
    if new_weakest.accuracy > weakest.accuracy:
        low, _ = after.result_for(weakest.group).interval or (0, 1)
        certainty = "more than chance explains" if low > weakest.interval[1] else "though that could be chance"
        gain = f"The weakest group gains {points(change(weakest))}, {certainty}."
    noted = [(weakest.group, "weakest before"), (new_weakest.group, "weakest after")]
    loser = min(large_groups(before.metrics.groups), key=change)
    cost = "No group with enough images loses accuracy"
    if change(loser) < 0:
        cost = f"The largest loss in any group is {points(change(loser))}"
        noted.append((loser.group, "largest loss"))
    overall = after.metrics.accuracy - before.metrics.accuracy
    cost += f", and overall accuracy {'falls' if overall < 0 else 'rises'} by {points(overall)}."
    remaining = reliance.after_remedy(before.metrics, after.metrics, after.name)
    return Part(title, [*paragraph(gain, cost, remaining), groups.key_figures([before, after], noted, compared.split)])


def cross_validation_step(
    record: TrainRecord | CompareRecord | MultiLabelRecord, *labels: ComparedMethods
) -> list[Block]:
    """Return the advice to test on every row, and the command for it, if the run was tested on a single split."""
    if record.settings.get("folds") or record.settings.get("validation") == "train-like":
        return []
    folds = min(ADVISED_FOLDS, *map(_possible_folds, labels))
    if folds < MIN_ADVISED_FOLDS or record.data.name in BENCHMARKS:
        return []
    lead = "For a firmer answer, test on all of the data by cross-validation."
    if record.data.has_own_test:
        lead += " First remove the data’s own test split, which would otherwise stay the test."
    if provenance.has_data_in_memory(record):
        return paragraph(lead, f"Make the same Python call with folds={folds}.")
    words = list(record.command_line)
    if words[-2:-1] == ["--out"]:
        words[-2:] = ["--folds", str(folds), "--out", f"{words[-1]}-folds"]
    else:
        words += ["--folds", str(folds)]
    return [Text(lead), Command(shlex.join(words))]


def _possible_folds(compared: ComparedMethods) -> int:
    """Return a lower bound on the number of units in the rarest class, since every fold needs one of each class."""
    data, method = compared.record.data, compared.baseline
    has_test_to_share = compared.record.tested and not data.has_own_test
    held_out = [method.validation, method.test] if has_test_to_share else [method.validation]
    units = []
    for label in data.classes:
        trained = sum(group.n for group in data.splits["train"].groups if group.label == label)
        by_split = [[group.units or group.n for group in split.groups if group.label == label] for split in held_out]
        if data.has_units:  # a unit can be in several groups, and those of training were not counted
            units.append(min(trained, 1) + sum(max(sizes, default=0) for sizes in by_split))
        else:
            units.append(trained + sum(map(sum, by_split)))
    return min(units)


def details(run: Run, record: TrainRecord | CompareRecord, *, images: bool) -> list[Section]:
    compared, history = ComparedMethods.of(record), run.history()
    chosen = [
        replace(selection.choice(compared), expanded=True),
        selection.cross_validation(compared),
        selection.methods(compared),
        selection.other_rules(compared, history),
        selection.training_curves(compared, history),
        balanced(record.balanced, record.data),
    ]
    evaluated = evaluation(run, compared, images=images)
    return [_worst_groups(compared), *evaluated, Section("How the model was chosen", chosen)]


def evaluation(run: Run, compared: ComparedMethods, *, images: bool) -> list[Section]:
    """Return the sections on the evaluated rows, which each finding of multi-label data has too."""
    record = compared.record
    main = [compared.model(name) for name in compared.main]
    others = [compared.model(name) for name in compared.order if name not in compared.main]
    folds = record.settings.get("folds")
    caveat = "The validation rows chose the model, so their figures are optimistic. Cross-validation has no such bias."
    if folds:
        caveat = f"The internal figures come from {folds}-fold nested cross-validation, so they are not optimistic."
    examples = clinical.confusion_examples(run, compared.recommended.method, record.confusions) if images else []
    return [
        sites.section(
            record.results.external, validation_and_test(compared), caveat, pooled=bool(folds) or record.cross_validated
        ),
        reliance.section([main], others),
        groups.by_attribute(main),
        groups.by_group(main, f"{_scope(compared)} The groups where {main[0].name} does worst come first.", others),
        groups.averages([*main, *others]),
        *clinical.sections(main, others, examples),
        Section("Example errors", _example_errors(run, compared) if images else []),
        provenance.sizes_section(record.data),
    ]


def _scope(compared: ComparedMethods) -> str:
    metrics = compared.baseline.test
    images = count(metrics.n, f"{compared.split} image") + from_units(metrics.units)
    return f"Evaluated on {images}. Each marker shows an accuracy, and its line the 95% interval."


def _worst_groups(compared: ComparedMethods) -> Section:
    models = [compared.model(name) for name in compared.order]
    lead = f"{_scope(compared)} After the first methods, the rest are sorted by validation score."
    worst = {model.name: item.interval for model in models if (item := worst_large_group(model.metrics))}
    saved = compared.recommended.method
    if ahead := [name for name, (low, _) in worst.items() if low > worst[saved][1]]:
        lead += (
            f" Here {joined(ahead)} did clearly better than {saved}, which validation data did not predict. If you "
            "switch for that reason, confirm it on new images, because its result is then optimistic."
        )
    return groups.worst_groups(models, lead)


def _example_errors(run: Run, compared: ComparedMethods) -> list[Block]:
    baseline = compared.baseline
    subject = compared.subject(baseline.method)
    lead = (
        f"The most confident mistakes of {subject} on {images_of(baseline.test.worst_group)}, "
        "its worst group. Look for what they share, and for labels that are wrong."
    )
    shown = provenance.pictures(
        run, compared.record.errors, lambda error: f"Model error: predicted “{error.prediction}”, {error.value:.1%}"
    )
    return [Text(lead), Gallery("", shown)] if shown else []
