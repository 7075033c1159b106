"""What the same sweep chooses on other validation data, or by other rules (Nguyen et al., Tables 1 and 2)."""

from unskew.methods.names import ERM
from unskew.metrics.rules import RULES, VALIDATION_KINDS, Criterion
from unskew.reports.blocks import Block, Cell, Fold, Section, Table, Text, accuracy_cell
from unskew.reports.contest import Contest
from unskew.reports.wording import RULE_NAMES, UNDEFINED, capital, count, estimate, joined
from unskew.results import Selection

KINDS = ("As given", "Train-like")


def train_like(contest: Contest) -> Section:
    title, rule, several = "Train-like validation", contest.record.select, len(contest.methods) > 1
    criteria = [Criterion(kind, rule) for kind in VALIDATION_KINDS]
    given, like = (_ranked(contest, criterion) for criterion in criteria)
    if not given or not like or not contest.record.data.attributes:
        return Section(title, [])
    lead = (
        "Validation data often holds more of the rare groups than training data does. Cut down to the training "
        "proportions, it shows what would be chosen with no such luck."
    )
    shift = _shift(*(_winners(contest, criterion) for criterion in criteria))
    blocks: list[Block] = [Text(lead), Text(shift)]
    if several:
        rows = [
            [Cell(name, tags=contest.roles(name)), *_standing(name, given), *_standing(name, like)]
            for name in contest.order
            if name in given and name in like
        ]
        columns = [Cell(kind, what) for kind in KINDS for what in ("rank on validation", "worst test group")]
        caption = "With 95% intervals; “=” marks a shared rank"
        blocks.append(Table(caption, [Cell("Method"), *columns], rows))
    return Section(title, blocks)


def other_rules(contest: Contest) -> Fold:
    def winner(criterion: Criterion) -> Cell:
        winners = _winners(contest, criterion)
        if len(winners) != 1:
            return Cell(joined(winners) or UNDEFINED, "share the best score" if winners else "")
        [(name, selection)] = winners.items()
        return Cell(name, _worst(selection))

    kinds = VALIDATION_KINDS if contest.record.data.attributes else VALIDATION_KINDS[:1]
    rows = [[Cell(capital(RULE_NAMES[rule])), *(winner(Criterion(kind, rule)) for kind in kinds)] for rule in RULES]
    columns = [Cell("Chosen by"), *(Cell(f"{kind} validation") for kind in ("As-given", "Train-like")[: len(kinds)])]
    table = Table("The choice, and its worst test group", columns, rows, words=(1, 2))
    return Fold("What other rules of selection would choose", [table])


def _ranked(contest: Contest, criterion: Criterion) -> dict[str, Selection]:
    """Each method's selection, the best validation score first."""
    found = [
        (name, selection)
        for name, method in contest.methods.items()
        for selection in method.selections
        if (selection.validation, selection.select) == criterion
    ]
    return dict(sorted(found, key=lambda pair: -pair[1].validation_score))


def _winners(contest: Contest, criterion: Criterion) -> dict[str, Selection]:
    """Several where remedies share the best score: the record does not hold the figure that would part them."""
    ranked = _ranked(contest, criterion)
    best = max((selection.validation_score for selection in ranked.values()), default=0)
    leaders = {name: selection for name, selection in ranked.items() if selection.validation_score == best}
    own = criterion == (contest.record.validation, contest.record.select)
    wins_ties = contest.recommended.method if own else ERM
    return {wins_ties: leaders[wins_ties]} if wins_ties in leaders else leaders


def _standing(name: str, ranked: dict[str, Selection]) -> list[Cell]:
    own = ranked[name]
    scores = [selection.validation_score for selection in ranked.values()]
    shared = "=" if scores.count(own.validation_score) > 1 else ""
    rank = Cell(f"{shared}{scores.index(own.validation_score) + 1}")
    return [rank, accuracy_cell(own.test_worst_group_accuracy, own.test_worst_group_interval)]


def _shift(given: dict[str, Selection], like: dict[str, Selection]) -> str:
    if len(given) == len(like) == 1:
        [(first, before)], [(second, after)] = given.items(), like.items()
        if first == second and before.settings == after.settings:
            return f"Here both kinds choose {first} with the same settings."
        if first == second:
            return (
                f"Here both kinds choose {first}, with different settings: its worst test group scores "
                f"{_worst(before)} as given, and {_worst(after)} train-like."
            )
    return f"As given, validation data {_outcome(given)}. Train-like, it {_outcome(like)}."


def _outcome(winners: dict[str, Selection]) -> str:
    if len(winners) > 1:
        return f"gives {count(len(winners), 'method')} the same best score: {joined(winners, most=6)}"
    [(name, selection)] = winners.items()
    return f"chooses {name}, whose worst test group then scores {_worst(selection)}"


def _worst(selection: Selection) -> str:
    return estimate(selection.test_worst_group_accuracy, selection.test_worst_group_interval)
