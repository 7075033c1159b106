"""How validation data chose among the methods, and what other validation data would have chosen."""

import math

from unskew.metrics.rules import RULES, VALIDATION_KINDS, Criterion
from unskew.pages.blocks import Block, Cell, Facts, Fold, Section, Table, Text, accuracy_cell
from unskew.pages.contest import Contest
from unskew.pages.wording import RULE_NAMES, UNDEFINED, capital, count, estimate, joined, percent, settings_text
from unskew.runs.results import MethodResult, Selection

METHODS = {
    "as-is": "Your own model, untouched.",
    "erm": "Ordinary training: every image counts the same.",
    "erm+threshold": "Ordinary training, with the decision threshold that is best on validation data.",
    "upsample": "Repeats the images of smaller groups until all groups are as large as the largest.",
    "downsample": "Cuts every group to the size of the smallest.",
    "margin-scaling": "Asks for a wider margin on the images of each class’s smaller groups.",
    "group-dro": "Shifts weight, as it trains, to the groups with the highest loss.",
    "margin-scaling+upsample": "Margin scaling on upsampled groups.",
    "group-dro+upsample": "Group DRO on upsampled groups.",
}


def choice(contest: Contest) -> Section:
    record, several = contest.record, len(contest.methods) > 1
    rule = RULE_NAMES[record.select]
    lead = (
        f"Settings, epochs{' and the recommendation' if several else ' and thresholds'} were chosen by {rule} on the "
        f"{'train-like ' if record.validation == 'train-like' else ''}validation images. Test images decided nothing."
    )
    columns = [Cell("Method"), Cell("Validation score"), Cell("Trials"), Cell("Epoch"), Cell("Chosen settings")]
    ranked = sorted(contest.methods.values(), key=lambda m: (m is not contest.recommended, -m.validation_score))
    rows = [
        [
            Cell(method.method, tags=contest.roles(method.method)),
            Cell(percent(method.validation_score), f"n = {_rows_behind_score(method, record.select):,}"),
            Cell(f"{method.trials:,}", f"{len(method.failed_trials):,} failed" if method.failed_trials else ""),
            Cell(str(method.settings.epoch or UNDEFINED)),
            Cell(settings_text(method.settings) or "nothing to tune"),
        ]
        for method in ranked
    ]
    blocks: list[Block] = [Text(f"{lead} {_ties(contest)}" if several else lead)]
    blocks.append(Table(f"{capital(rule)} on validation data", columns, rows, words=(4,)))
    folds = {
        "What each method does": [(name, METHODS[name]) for name in contest.methods if name in METHODS],
        "Why some trials ended early": [(m.method, reason) for m in ranked for reason in m.failed_trials],
    }
    if contest.skipped:
        blocks.append(Facts(list(contest.skipped.items()), "Methods that did not run"))
    blocks += [Fold(title, [Facts(facts)]) for title, facts in folds.items() if facts]
    return Section("Choice and ties" if several else "Chosen settings", blocks)


def ranking(contest: Contest) -> Section:
    """The same sweep, judged on each kind of validation data (Nguyen et al., Tables 1 and 2)."""
    title, rule = "Train-like validation", contest.record.select
    given, like = (_ranked(contest, Criterion(kind, rule)) for kind in VALIDATION_KINDS)
    if not given or not like:
        return Section(title, [])
    lead = (
        "Validation data often holds more of the rare groups than training data does. Cut down to the training "
        "proportions, it shows what would be chosen with no such luck."
    )
    rows = [
        [Cell(name, tags=contest.roles(name)), *_standing(name, given), *_standing(name, like)]
        for name in given
        if name in like
    ]
    columns = [Cell("Method")]
    for kind in ("As given", "Train-like"):
        columns += [Cell(kind, "rank on validation"), Cell(kind, "worst test group")]
    table = Table(f"Chosen by {RULE_NAMES[rule]} on each kind of validation data", columns, rows)
    rules = Fold("What other rules of selection would choose", [_by_rule(contest)])
    return Section(title, [Text(f"{lead} {_shift(given, like)}"), table, rules])


def _ties(contest: Contest) -> str:
    best = contest.recommended.method
    behind = [name for name in contest.methods if name != best and name not in contest.tied]
    if not contest.tied:
        return f"No method is tied: {best} is clearly ahead of every other."
    if not behind:
        return f"All {len(contest.methods)} methods are tied: this validation data cannot tell any from {best}."
    return (
        f"Validation data cannot tell {best} from {joined(contest.tied, 'or', most=12)}, marked “tied”; it puts "
        f"{count(len(behind), 'method')} clearly behind."
    )


def _rows_behind_score(method: MethodResult, rule: str) -> int:
    """A worst-group score rests on one group's rows, not on all."""
    sizes = [
        group.n
        for group in sorted(method.validation.groups, key=lambda group: group.small)
        if group.accuracy is not None and math.isclose(group.accuracy, method.validation_score, abs_tol=1e-9)
    ]
    return sizes[0] if rule == "worst-group" and sizes else method.validation.n


def _ranked(contest: Contest, criterion: Criterion) -> dict[str, Selection]:
    """Each method's selection, the best validation score first."""
    own = criterion == (contest.record.validation, contest.record.select)
    wins_ties = contest.recommended.method if own else contest.baseline.method
    found = [
        (name, selection)
        for name, method in contest.methods.items()
        for selection in method.selections
        if (selection.validation, selection.select) == criterion
    ]
    return dict(sorted(found, key=lambda pair: (-pair[1].validation_score, pair[0] != wins_ties)))


def _standing(name: str, ranked: dict[str, Selection]) -> list[Cell]:
    own = ranked[name]
    scores = [selection.validation_score for selection in ranked.values()]
    shared = "=" if scores.count(own.validation_score) > 1 else ""
    rank = Cell(f"{shared}{scores.index(own.validation_score) + 1}")
    return [rank, accuracy_cell(own.test_worst_group_accuracy, own.test_worst_group_interval)]


def _shift(given: dict[str, Selection], like: dict[str, Selection]) -> str:
    (first, before), (second, after) = (next(iter(ranked.items())) for ranked in (given, like))
    if first == second and before.settings == after.settings:
        return f"Here both kinds choose {first} with the same settings."
    was, now = (estimate(s.test_worst_group_accuracy, s.test_worst_group_interval) for s in (before, after))
    what = f"{first} is still chosen, but at other settings or another epoch"
    if first != second:
        what = f"the choice moves from {first} to {second}"
    return f"Here {what}, and the worst test group goes from {was} to {now}."


def _by_rule(contest: Contest) -> Table:
    def winner(criterion: Criterion) -> Cell:
        for name, selection in _ranked(contest, criterion).items():
            return Cell(name, estimate(selection.test_worst_group_accuracy, selection.test_worst_group_interval))
        return Cell(UNDEFINED)

    rows = [[Cell(rule), *(winner(Criterion(kind, rule)) for kind in VALIDATION_KINDS)] for rule in RULES]
    columns = [Cell("--select"), Cell("As given"), Cell("Train-like")]
    return Table("The best method on validation data, and its worst test group", columns, rows, words=(1, 2))
