"""What the same sweep selects on other validation data or by other rules (Nguyen et al., Tables 1 and 2)."""

import pandas as pd

from unskew.metrics.rules import RULES, VALIDATION_KINDS, Criterion
from unskew.reports.blocks import Block, Cell, Collapsible, Section, Table, Text, accuracy_cell
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.wording import RULE_NAMES, UNDEFINED, capital, count, estimate, joined
from unskew.results import Selection

KINDS = ("As given", "Train-like")


def train_like(compared: ComparedMethods, history: pd.DataFrame) -> Section:
    title, rule, several = "Train-like validation", compared.record.select, len(compared.methods) > 1
    criteria = [Criterion(kind, rule) for kind in VALIDATION_KINDS]
    given, like = (_ranked(compared, criterion) for criterion in criteria)
    if rule == "auto" or not given or not like or not compared.record.data.attributes:
        return Section(title, [])
    lead = (
        "Validation data often holds more of the rare groups than training data does. Subsampling it to the "
        "training proportions shows what would be chosen without that advantage."
    )
    shift = _describe_change(*(_winners(compared, criterion) for criterion in criteria))
    blocks: list[Block] = [Text(lead), Text(shift), *halving_caveat(compared, history)]
    if several:
        rows = [
            [Cell(name, tags=compared.roles(name)), *_rank_cells(name, given), *_rank_cells(name, like)]
            for name in compared.order
            if name in given and name in like
        ]
        columns = [Cell(kind, what) for kind in KINDS for what in ("rank on validation", "worst test group")]
        caption = "With 95% intervals; “=” marks a shared rank"
        blocks.append(Table(caption, [Cell("Method"), *columns], rows))
    return Section(title, blocks)


def halving_caveat(compared: ComparedMethods, history: pd.DataFrame) -> list[Block]:
    """Return a note if successive halving stopped any trial. A trial that ended by diverging does not count."""
    lengths = history.groupby(["method", "trial"])["epoch"].max()
    shorter = (lengths < lengths.groupby("method").transform("max")).groupby("method").sum()
    if all(shorter.get(name, 0) <= len(method.failed_trials) for name, method in compared.methods.items()):
        return []
    text = (
        "Some trials stopped early, and the run’s own selection rule decided which. The other choices are therefore "
        "made only among the epochs that ran. Give --full-sweep to compare the choices fairly."
    )
    return [Text(text, quiet=True)]


def other_rules(compared: ComparedMethods, history: pd.DataFrame) -> Collapsible:
    def winner(criterion: Criterion) -> Cell:
        winners = _winners(compared, criterion)
        if len(winners) != 1:
            return Cell(joined(winners) or UNDEFINED, "share the best score" if winners else "")
        [(name, selection)] = winners.items()
        return Cell(name, _worst(selection))

    has_train_like = compared.record.data.attributes and _ranked(compared, Criterion("train-like", "accuracy"))
    kinds = VALIDATION_KINDS if has_train_like else VALIDATION_KINDS[:1]
    rows = [
        [Cell(capital(RULE_NAMES[rule])), *(winner(Criterion(kind, rule)) for kind in kinds)]
        for rule in RULES
        if rule != "auto"
    ]
    columns = [Cell("Chosen by"), *(Cell(f"{kind} validation") for kind in ("As-given", "Train-like")[: len(kinds)])]
    table = Table("The choice, and its worst test group", columns, rows, words=(1, 2))
    return Collapsible("What other selection rules would choose", [table, *halving_caveat(compared, history)])


def _ranked(compared: ComparedMethods, criterion: Criterion) -> dict[str, Selection]:
    """Return each method's selection, sorted by validation score with the best first."""
    found = [
        (name, selection)
        for name, method in compared.methods.items()
        for selection in method.selections
        if (selection.validation, selection.select) == criterion
    ]
    return dict(sorted(found, key=lambda pair: -pair[1].validation_score))


def _winners(compared: ComparedMethods, criterion: Criterion) -> dict[str, Selection]:
    """Return the best method, or several if they tie, since the record does not store the tie-breaking metric."""
    ranked = _ranked(compared, criterion)
    best = max((selection.validation_score for selection in ranked.values()), default=0)
    leaders = {name: selection for name, selection in ranked.items() if selection.validation_score == best}
    own = criterion == (compared.record.validation, compared.record.select)
    wins_ties = compared.recommended.method if own else "erm"
    return {wins_ties: leaders[wins_ties]} if wins_ties in leaders else leaders


def _rank_cells(name: str, ranked: dict[str, Selection]) -> list[Cell]:
    own = ranked[name]
    scores = [selection.validation_score for selection in ranked.values()]
    shared = "=" if scores.count(own.validation_score) > 1 else ""
    rank = Cell(f"{shared}{scores.index(own.validation_score) + 1}")
    return [rank, accuracy_cell(own.test_worst_group_accuracy, own.test_worst_group_interval)]


def _describe_change(given: dict[str, Selection], like: dict[str, Selection]) -> str:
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
