"""What each method does, how its settings and the recommended method were chosen, and how folds tested that."""

import math
from collections import Counter
from collections.abc import Iterator

import pandas as pd

from unskew.data.dataset import MISSING
from unskew.reports.blocks import Block, Cell, Collapsible, Facts, Section, Table, Text
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.sections.ranking import other_rules
from unskew.reports.sentences.supervised import why_saved
from unskew.reports.wording import RULE_NAMES, capital, count, estimate, joined, percent, settings_text
from unskew.results import MethodResult
from unskew.runs.record import SupervisedRecord

INFERRED = "each class split by whether a simpler model got the image wrong"
OWN_GROUPS = {"inferred-groups": f"on inferred groups ({INFERRED})", "classes": "by class alone"}


def choice(compared: ComparedMethods, history: pd.DataFrame) -> Section:
    record, several = compared.record, len(compared.methods) > 1
    rule = RULE_NAMES[record.select]
    images = "train-like validation image" if record.validation == "train-like" else "validation image"
    rows_used = count(compared.recommended.validation.n, images)
    if record.settings.get("folds"):
        rows_used = "the pooled predictions of all folds" if record.frozen else "a fifth of the rows"
    elif record.cross_validated:
        rows_used = f"{count(compared.recommended.validation.n, 'training and validation image')}, by cross-validation"
    chosen_by = "held-out likelihood" if record.select == "auto" else rule
    lead = f"Settings were chosen by {chosen_by} on {rows_used}. Test images played no part in it."
    lead += " The saved model was refitted on all those rows." * record.cross_validated
    lead += f" {why_saved(compared)}." * several
    columns = [Cell("Method"), Cell("Validation score"), Cell("Trials"), Cell("Chosen settings")]
    rows = [_row(compared, method) for method in compared.ranked]
    blocks: list[Block] = [Text(text) for text in (lead, _without_attributes(compared), _ties(compared)) if text]
    blocks.append(Table(f"{capital(rule)} on validation data", columns, rows, words=(3,)))
    blocks += [Text(note, quiet=True) for note in _notes(compared)]
    if failures := [(method.method, reason) for method in compared.ranked for reason in method.failed_trials]:
        blocks.append(Collapsible("Why some trials ended early", [Facts(failures)]))
    return Section("Choice and ties" if several else "Chosen settings", [*blocks, other_rules(compared, history)])


def _row(compared: ComparedMethods, method: MethodResult) -> list[Cell]:
    epoch = f"epoch {method.settings.epoch}" if method.settings.epoch else ""
    settings = ", ".join(filter(None, (epoch, settings_text(method.settings))))
    return [
        Cell(method.method, tags=compared.roles(method.method)),
        Cell(percent(method.validation_score), _rows_behind_score(compared, method)),
        Cell(f"{method.trials:,}", f"{len(method.failed_trials):,} failed" if method.failed_trials else ""),
        Cell(settings or "nothing to tune"),
    ]


def _without_attributes(compared: ComparedMethods) -> str:
    if compared.selected_on == "attributes":
        return ""
    cause = "the validation images have none"
    if not compared.record.data.attributes:
        cause = "none was named"
    elif compared.record.settings.get("blind"):
        cause = "--blind reserved them for evaluating the test images"
    text = f"Selection had no attributes: {cause}."
    if compared.record.select == "accuracy":
        return text
    if compared.selected_on == "classes":
        return f"{text} Its groups were the classes, so it could not see a weak group within a class."
    return f"{text} Its groups were inferred, {INFERRED}, and may not be the groups that matter to you."


def _ties(compared: ComparedMethods) -> str:
    best, others = compared.recommended.method, len(compared.methods) - 1
    if not others:
        return ""
    if compared.basis == "bet":
        return "Scores on inferred groups are no evidence, so every method counts as tied."
    if not compared.tied:
        return f"No method is tied: {best} is clearly ahead of every other."
    if compared.all_tied:
        methods = "Both" if others == 1 else f"All {others + 1}"
        return f"{methods} methods are tied: none is clearly worse than {best}."
    return (
        f"Validation data cannot tell {best} from the {count(len(compared.tied), 'method')} marked “tied”. It is "
        f"clearly ahead of the other {others - len(compared.tied)}."
    )


def _notes(compared: ComparedMethods) -> Iterator[str]:
    record = compared.record
    if not compared.has_winner:
        yield "There is no clear winner. “Saved” only marks the model that the run folder holds."
    lowest_tie = min((compared.methods[name].validation_score for name in compared.tied), default=math.inf)
    if any(m.validation_score >= lowest_tie and m.method not in compared.tied for m in compared.ranked[1:]):
        yield (
            "Here a method is tied although one with a score at least as high is not. The test compares two models "
            "image by image, so a small lead is clearer over a model that makes nearly the same mistakes."
        )
    if record.select != "accuracy" and record.results.selected_on == "attributes":
        for groups, how in OWN_GROUPS.items():
            if names := [name for name, method in compared.methods.items() if method.selected_on == groups]:
                yield (
                    f"The settings of {joined(names, most=12)} were chosen without attributes, {how}. The scores "
                    "above then use the same groups for every method."
                )
    names = [name for name in compared.methods if name.rpartition("+")[2] == "dfr"]
    if names and not (record.cross_validated or (record.frozen and record.settings.get("folds"))):
        yield (
            f"Since {joined(names)} learns from validation images, its score here is a held-out one: each half of "
            "them was scored by a last layer fitted on the other half."
        )
    if compared.selected_on == "inferred-groups" and record.select == "worst-group":
        yield "Each score comes from one inferred group, which may be a small part of these images."
    if len(compared.methods) > 1 and record.select != "auto":
        yield "A validation score is the best of many tries, so it is optimistic. Quote the test metrics."


def _rows_behind_score(compared: ComparedMethods, method: MethodResult) -> str:
    """Return the number of rows behind a score. A worst-group or worst-class score uses only some rows."""
    rule, total = compared.record.select, method.validation.n
    if rule not in ("worst-group", "worst-class"):
        return f"n = {total:,}"
    tallies: dict[str, tuple[float, int]] = {}
    for group in sorted(method.validation.groups, key=lambda group: group.small):
        key = group.name if rule == "worst-group" else group.label
        right, n = tallies.get(key, (0, 0))
        tallies[key] = right + (group.accuracy or 0) * group.n, n + group.n
    sizes = [n for right, n in tallies.values() if n and math.isclose(right / n, method.validation_score, abs_tol=1e-9)]
    return f"n = {sizes[0]:,}" if sizes and compared.selected_on != "inferred-groups" else f"among {total:,}"


def cross_validation(compared: ComparedMethods) -> Section:
    return Section("Cross-validation", [Text(text) for text in cross_validation_sentences(compared)])


def cross_validation_sentences(compared: ComparedMethods) -> list[str]:
    """Return what a reader must know about out-of-fold results, or nothing for a run without folds."""
    record, result = compared.record, compared.cross_validation
    if not (folds := record.settings.get("folds")):
        return []
    kind = "validation" if record.data.has_own_test else "test"
    saved = "refitted on all of them" if record.frozen else "trained on four fifths of them, and selected on the rest"
    texts = [
        f"The {kind} results come from {folds}-fold nested cross-validation on {record.data.splits['train'].n:,} rows: "
        f"each row was predicted by a model that it helped neither to train nor to select. The saved model was "
        f"{saved}. The intervals cover the sampling of rows, but not the variation between training runs."
    ]
    if result and len(compared.methods) > 1:
        name, pooled = compared.recommended.method, result.recommended
        choices = [f"{one} in {count(n, 'fold')}" for one, n in Counter(result.recommended_by_fold).most_common()]
        text = (
            f"Selection chose {joined(choices, most=20)}. Together, those models have a worst-group accuracy of "
            f"{estimate(pooled.worst_group_accuracy, pooled.worst_group_interval)}."
        )
        if name != compared.baseline.method and set(result.recommended_by_fold) != {name}:
            text += f" The {kind} results shown for {name} are theirs, because all rows took part in choosing {name}."
        texts.append(text)
    return texts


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
