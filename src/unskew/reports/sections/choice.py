"""How validation data chose each method's settings, and chose among the methods."""

import math
from collections.abc import Iterator

from unskew.methods.names import parts
from unskew.reports.blocks import Block, Cell, Facts, Fold, Section, Table, Text
from unskew.reports.contest import Contest
from unskew.reports.sections.ranking import other_rules
from unskew.reports.wording import RULE_NAMES, capital, count, joined, percent, settings_text
from unskew.results import MethodResult

INFERRED = "each class split by whether a simpler model got the image wrong"
OWN_GROUPS = {"inferred-groups": f"on inferred groups ({INFERRED})", "classes": "by class alone"}


def choice(contest: Contest) -> Section:
    record, several = contest.record, len(contest.methods) > 1
    rule = RULE_NAMES[record.select]
    images = "train-like validation image" if record.validation == "train-like" else "validation image"
    lead = (
        f"{'The recommendation was' if several else 'Settings were'} chosen by {rule} on "
        f"{count(contest.recommended.validation.n, images)}. Test images decided nothing."
    )
    columns = [Cell("Method"), Cell("Validation score"), Cell("Trials"), Cell("Chosen settings")]
    rows = [_row(contest, method) for method in contest.ranked]
    blocks: list[Block] = [Text(text) for text in (lead, _without_attributes(contest), _ties(contest)) if text]
    blocks.append(Table(f"{capital(rule)} on validation data", columns, rows, words=(3,)))
    blocks += [Text(note, quiet=True) for note in _notes(contest)]
    if failures := [(method.method, reason) for method in contest.ranked for reason in method.failed_trials]:
        blocks.append(Fold("Why some trials ended early", [Facts(failures)]))
    return Section("Choice and ties" if several else "Chosen settings", [*blocks, other_rules(contest)])


def _row(contest: Contest, method: MethodResult) -> list[Cell]:
    epoch = f"epoch {method.settings.epoch}" if method.settings.epoch else ""
    settings = ", ".join(filter(None, (epoch, settings_text(method.settings))))
    return [
        Cell(method.method, tags=contest.roles(method.method)),
        Cell(percent(method.validation_score), _rows_behind_score(contest, method)),
        Cell(f"{method.trials:,}", f"{len(method.failed_trials):,} failed" if method.failed_trials else ""),
        Cell(settings or "nothing to tune"),
    ]


def _without_attributes(contest: Contest) -> str:
    if contest.selected_on == "attributes":
        return ""
    cause = "the validation images have none"
    if not contest.record.data.attributes:
        cause = "none was named"
    elif contest.record.settings.get("blind"):
        cause = "--blind kept them for scoring the test images"
    text = f"Selection had no attributes: {cause}."
    if contest.record.select == "accuracy":
        return text
    if contest.selected_on == "classes":
        return f"{text} Its groups were the classes, so it could not see a weak group within a class."
    return f"{text} Its groups were inferred, {INFERRED}, and may not be the groups that matter to you."


def _ties(contest: Contest) -> str:
    best, others = contest.recommended.method, len(contest.methods) - 1
    if not others:
        return ""
    if not contest.tied:
        return f"No method is tied: {best} is clearly ahead of every other."
    if contest.all_tied:
        return f"All {others + 1} methods are tied: chance could explain the lead of {best} over any other."
    return (
        f"Chance could explain the lead of {best} over the {count(len(contest.tied), 'method')} marked “tied”. It is "
        f"clearly ahead of the other {others - len(contest.tied)}."
    )


def _notes(contest: Contest) -> Iterator[str]:
    record = contest.record
    if record.select != "accuracy" and record.results.selected_on == "attributes":
        for groups, how in OWN_GROUPS.items():
            if names := [name for name, method in contest.methods.items() if method.selected_on == groups]:
                yield (
                    f"The settings of {joined(names, most=12)} were chosen without attributes, {how}. The scores "
                    "above then use the same groups for every method."
                )
    if names := [name for name in contest.methods if parts(name)[1] == "dfr"]:
        yield (
            f"Since {joined(names)} learns from validation images, its score here is a held-out one: each half of "
            "them was judged by a last layer fitted on the other half."
        )
    if contest.selected_on == "inferred-groups" and record.select == "worst-group":
        yield "A score rests on one inferred group, which may be a small part of these images."
    if len(contest.methods) > 1:
        yield "A validation score is the best of many tries, so it runs high. Quote the test figures."


def _rows_behind_score(contest: Contest, method: MethodResult) -> str:
    """A worst group's or a worst class's score rests on its own rows, not on all."""
    rule, total = contest.record.select, method.validation.n
    if rule not in ("worst-group", "worst-class"):
        return f"n = {total:,}"
    tallies: dict[str, tuple[float, int]] = {}
    for group in sorted(method.validation.groups, key=lambda group: group.small):
        key = group.name if rule == "worst-group" else group.label
        right, n = tallies.get(key, (0, 0))
        tallies[key] = right + (group.accuracy or 0) * group.n, n + group.n
    sizes = [n for right, n in tallies.values() if n and math.isclose(right / n, method.validation_score, abs_tol=1e-9)]
    return f"n = {sizes[0]:,}" if sizes and contest.selected_on != "inferred-groups" else f"among {total:,}"
