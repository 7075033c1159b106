"""Which group a model fails on, and its accuracy in every group and on average."""

from collections.abc import Sequence
from dataclasses import replace

from unskew.metrics.evidence import (
    GroupAccuracy,
    classes_without,
    clear_gap,
    doubtful_group,
    large_groups,
    mean_of_large_groups,
    weakest_first,
)
from unskew.metrics.results import GroupMetrics, Metrics
from unskew.metrics.rules import TOLERANCE
from unskew.reports.answers import paragraph
from unskew.reports.blocks import Bar, Block, Cell, Entry, Intervals, Number, Part, Section, Table, Text
from unskew.reports.models import ModelMetrics, group_key
from unskew.reports.wording import capital, count, estimate, images_of, joined, quoted

MAX_BARS = 12
PRECISE_SIZE = 30  # with fewer independent images, a group's interval can span a third of the scale
TAG_NOTES = {
    "small": "“small” has too few images to decide any verdict",
    "unseen": "“unseen” had no training image",
    "empty": "“empty” has no image to evaluate",
}


def headline(subject: str, metrics: Metrics) -> str:
    """Say in one sentence, without figures, where the model fails."""
    if near_chance(metrics):
        return capital(f"{subject} is not clearly better than guessing.")
    if gap := clear_gap(metrics.groups):
        verb = "fails most on" if gap.weak.accuracy == metrics.worst_group_accuracy else "is clearly weak on"
        return capital(
            f"{subject} {'is a little weaker on' if gap.size < TOLERANCE else verb} {images_of(gap.weak.group)}."
        )
    if doubtful_group(metrics) or classes_without(metrics, weakest_first(metrics.groups)):
        return f"There are too few images to tell whether {subject} fails on some group."
    return capital(f"{subject} does about equally well on every group that has enough images.")


def failure(subject: str, metrics: Metrics) -> Part:
    """Give the figures behind the `headline`."""
    if gap := clear_gap(metrics.groups):
        more = (
            f"{count(gap.others, 'other group is', 'other groups are')} also clearly behind the best one."
            if gap.others
            else ""
        )
        sentences = [
            f"Of the {images_of(gap.weak.group)}, {subject} gets {_correct(gap.weak)}.",
            f"For comparison, of the {images_of(gap.strong.group)}, it gets {_correct(gap.strong)}.",
            more,
        ]
    else:
        lowest = (large_groups(metrics.groups) or weakest_first(metrics.groups))[0]
        sentences = [
            "No group is clearly behind the others.",
            f"Of the {images_of(lowest.group)}, {subject} gets {_correct(lowest)}, against "
            f"{metrics.accuracy:.1%} of all {metrics.n:,}.",
        ]
    return Part("Where it fails", paragraph(*sentences))


def _correct(item: GroupAccuracy) -> str:
    right = round(item.accuracy * item.group.n)
    return f"{right:,} of {item.group.n:,} correct, or {estimate(item.accuracy, item.interval)}"


def doubts(metrics: Metrics) -> list[str]:
    """Return what these rows leave open about the groups."""
    ranked = weakest_first(metrics.groups)
    texts = []
    if absent := classes_without(metrics, ranked):
        texts.append(f"How it does on images labelled {quoted(absent, 'or')}: none were evaluated, so add some.")
    doubtful = doubtful_group(metrics)
    if gap := clear_gap(metrics.groups):
        doubtful = ranked[0] if ranked[0].accuracy < gap.weak.accuracy else None
    if doubtful and len(ranked) > 1:
        texts.append(
            f"Whether it is weaker on {images_of(doubtful.group)} ({_size(doubtful.group)}). That is too few to show a "
            "gap or to rule one out. To find out, add such images."
        )
    elif thin := [item for item in ranked if (item.group.units or item.group.n) < PRECISE_SIZE]:
        more = f", or on {count(len(thin) - 1, 'other small group')}" if len(thin) > 1 else ""
        texts.append(f"Exactly how well it does on {images_of(thin[0].group)} ({_size(thin[0].group)}){more}.")
    if metrics.worst_group.attributes:
        texts.append("Whether it relies on anything else, since only the attributes above were examined.")
    else:
        texts.append("What it relies on, or whether a part of a class fails, since no attribute was examined.")
    return texts


def _size(group: GroupMetrics) -> str:
    sources = f" from {count(group.units, 'patient or source', 'patients or sources')}" if group.units else ""
    return f"{round((group.accuracy or 0) * group.n):,} correct of only {count(group.n, 'image')}{sources}"


def near_chance(metrics: Metrics) -> str:
    """Return a warning if the mean accuracy over the groups is near chance, and otherwise ""."""
    chance = 1 / len({group.label for group in metrics.groups})
    mean = mean_of_large_groups(metrics)
    if mean is None or (mean[1][0] > chance and mean[0] >= chance + TOLERANCE):
        return ""
    return f"it averages {mean[0]:.1%} over the groups, which is not clearly better than guessing ({100 * chance:.3g}%)"


def key_figures(models: Sequence[ModelMetrics], noted: Sequence[tuple[GroupMetrics, str]], split: str | None) -> Table:
    """Tabulate a few groups, each with a note, and the overall figures. Of two models, also give the change."""
    figures: dict[Cell, list[Number]] = {}
    for group, _ in noted:
        notes = joined(note for other, note in noted if other.name == group.name)
        name = Cell(capital(images_of(group)), notes, n=group.n)
        figures[name] = [accuracy(model.result_for(group)) for model in models]
    results = [model.metrics for model in models]
    first = results[0]
    figures[Cell("Average of the groups")] = [
        Number(own.group_mean_accuracy, own.group_mean_interval) for own in results
    ]
    everything = Cell(f"All {split} images" if split else "All images", n=first.n)
    figures[everything] = [Number(own.accuracy, own.accuracy_interval) for own in results]
    if first.train_weighted_accuracy is not None and abs(first.train_weighted_accuracy - first.accuracy) > TOLERANCE:
        as_trained = [Number(own.train_weighted_accuracy, own.train_weighted_interval) for own in results]
        figures[Cell("If the groups were as common as in training")] = as_trained
    if first.sensitivity is not None and first.worst_group.attributes and not first.positive_is_arbitrary:
        figures[Cell(f"Sensitivity for “{first.positive}”")] = [
            Number(own.sensitivity, own.sensitivity_interval) for own in results
        ]
        figures[Cell("Specificity")] = [Number(own.specificity, own.specificity_interval) for own in results]
    if first.auroc is not None:
        figures[Cell("AUROC", "how well it ranks, from 0.5 to 1")] = [
            Number(own.auroc, own.auroc_interval, "score") for own in results
        ]
    columns = ["Accuracy, with 95% intervals", *(capital(model.name.removeprefix("the ")) for model in models)]
    if len(models) == 2:
        columns.append("Change")
        for numbers in figures.values():
            numbers.append(_change(*numbers))
    return Table("", columns, [[name, *numbers] for name, numbers in figures.items()])


def _change(before: Number, after: Number) -> Number:
    if before.value is None or after.value is None:
        return Number(None)
    return Number(after.value - before.value, style="score-change" if before.style == "score" else "points")


def accuracy(group: GroupMetrics) -> Number:
    return Number(group.accuracy, group.interval)


def worst_accuracy(model: ModelMetrics) -> Number:
    """Return the accuracy of the model's worst group with that group's own interval, as it has everywhere else."""
    return accuracy(model.result_for(model.metrics.worst_group))


def group_cell(group: GroupMetrics) -> Cell:
    tags = {"small": group.small, "unseen": group.unseen, "empty": not group.n}
    return Cell(group.name, tags=tuple(tag for tag in tags if tags[tag]), n=group.n, units=group.units)


def worst_groups(models: Sequence[ModelMetrics], lead: str) -> Section:
    bars = []
    for model in models:
        group = model.result_for(model.metrics.worst_group)
        note = f"{group.name}, too small to rely on" if group.small else group.name
        bars.append(Bar(Cell(model.name, note, model.roles, group.n, group.units), accuracy(group), model.role))
    plot = Intervals([(Cell("Accuracy in each model’s own worst group"), bars)])
    caveat = Text("The lowest of many groups tends to look a little worse than it is.", quiet=True)
    return Section("Worst group", [Text(lead), plot, caveat] if len(models) > 1 else [])


def by_group(models: Sequence[ModelMetrics], lead: str, others: Sequence[ModelMetrics] = ()) -> Section:
    """Plot models that share the same groups together, starting with the first model's weakest groups."""
    same_groups: dict[frozenset[object], list[ModelMetrics]] = {}
    for model in models:
        sizes = frozenset((group_key(group), group.n) for group in model.metrics.groups)
        same_groups.setdefault(sizes, []).append(model)
    blocks: list[Block] = [Text(lead)]
    for together in same_groups.values():
        groups = _weakest_first(together[0].metrics)
        panels = []
        for model in together:
            results = [model.result_for(group) for group in groups[:MAX_BARS]]
            note = f"the first {MAX_BARS} of {len(groups):,} groups" if len(groups) > MAX_BARS else ""
            bars = [Bar(group_cell(group), accuracy(group), model.role) for group in results]
            panels.append((replace(model.cell, note=note), bars))
        blocks.append(Intervals(panels))
        if others or len(groups) > MAX_BARS:
            blocks.append(group_table([*together, *others]))
    tags = {tag for model in models for group in model.metrics.groups for tag in group_cell(group).tags}
    if notes := [note for tag, note in TAG_NOTES.items() if tag in tags]:
        blocks.append(Text(f"A group tagged {'; '.join(notes)}.", quiet=True))
    return Section("Accuracy by group", blocks)


def group_table(models: Sequence[ModelMetrics], title: str = "Accuracy in every group") -> Table:
    """Tabulate models that were evaluated on the same rows. Each one's worst group is marked."""
    rows = []
    for group in _weakest_first(models[0].metrics):
        cells: list[Entry] = [group_cell(group)]
        for model in models:
            number = accuracy(model.result_for(group))
            cells.append(replace(number, marked=number.value == model.metrics.worst_group_accuracy))
        rows.append(cells)
    return Table(f"{title}, with 95% intervals", ["Group", *(model.cell for model in models)], rows)


def _weakest_first(metrics: Metrics) -> list[GroupMetrics]:
    return sorted(metrics.groups, key=lambda group: (not group.n, group.accuracy))


def by_attribute(models: Sequence[ModelMetrics]) -> Section:
    """Tabulate models that were evaluated on the same rows, for one of several attributes after another."""
    tables: list[Block] = []
    for index, attribute in enumerate(models[0].metrics.by_attribute):
        pooled = [
            model.metrics.model_copy(update={"groups": model.metrics.by_attribute[index].groups}) for model in models
        ]
        alone = [replace(model, metrics=metrics) for model, metrics in zip(models, pooled, strict=True)]
        tables.append(group_table(alone, f"Accuracy by {attribute.attribute} alone"))
    lead = Text(
        "Here the images are pooled over the other attributes, so the groups are larger than in the next section."
    )
    return Section("Accuracy by each attribute", [lead, *tables] if tables else [])


def averages(models: Sequence[ModelMetrics]) -> Section:
    rows: list[list[Entry]] = []
    trivial = []
    for model in models:
        metrics = model.metrics
        plain = Number(metrics.accuracy, metrics.accuracy_interval)
        group_mean = Number(metrics.group_mean_accuracy, metrics.group_mean_interval)
        as_trained = Number(metrics.train_weighted_accuracy, metrics.train_weighted_interval)
        rows.append([replace(model.cell, n=metrics.n, units=metrics.units), plain, group_mean, as_trained])
        if metrics.largest_class:
            name = Cell(f"Always answering “{metrics.largest_class}”", "the largest class", n=metrics.n)
            share = Number(metrics.largest_class_accuracy, metrics.largest_class_interval)
            trivial.append((name, share, Number(None), Number(None)))
    columns = [
        Cell("Model"),
        Cell("Plain", "each image counts once"),
        Cell("Group mean", "each group counts once"),
        Cell("Train-weighted", "groups mixed as in training"),
    ]
    table = Table("Average accuracy, with 95% intervals", columns, [*rows, *dict.fromkeys(trivial)])
    return Section("Average accuracy", [table])
