"""The training curves of `train` and `compare`."""

import pandas as pd

from unskew.reports.blocks import Block, Cell, Charts, Collapsible, Picture, Section, Stroke, Text
from unskew.reports.compared_methods import ComparedMethods
from unskew.reports.curves import BLUE, DASHES, GRAY, ORANGE, Line, chart
from unskew.reports.wording import RULE_NAMES, capital, count, joined

ROLE_COLORS = {"recommended": BLUE, "baseline": ORANGE}
PLAIN_COLOR = "#3a4652"
OPEN_CHARTS = 2


def training_curves(compared: ComparedMethods, history: pd.DataFrame) -> Section:
    """Plot validation scores by epoch. The first methods are shown with their losses, and the rest collapsed."""
    trained = [name for name in compared.order if compared.methods[name].settings.epoch]
    by_method = {name: rows for name in trained if not (rows := history[history["method"] == name]).empty}
    if not by_method:
        return Section("Training curves", [])
    charts = [_scores(compared, name, rows) for name, rows in by_method.items()]
    losses = []
    for (name, rows), dashes in zip(by_method.items(), DASHES[:OPEN_CHARTS], strict=False):
        chosen = rows[rows["trial"] == compared.methods[name].settings.trial]
        losses.append(Line(chosen["loss"], Stroke(_color(compared, name), dashes), name, chosen["epoch"]))
    lead = (
        "The validation score at each epoch that was validated. The bold curve is the chosen trial, and its dot the "
        "chosen epoch; light curves are other trials."
    )
    if any(rows.groupby("trial").size().nunique() > 1 for rows in by_method.values()):
        lead += " A shorter curve is a trial that was stopped early."
    if len(losses) > 1:
        lead += " Methods define their losses differently, so compare the curves’ shapes and not their values."
    loss = chart(Cell("Training loss", "of the chosen trial"), losses, y="Loss")
    blocks: list[Block] = [Text(lead), Charts([*charts[:OPEN_CHARTS], loss])]
    if flat := [name for name in compared.methods if name not in by_method]:
        blocks.append(Text(f"A method with no epochs of its own has no curve: {joined(flat, most=8)}.", quiet=True))
    if rest := charts[OPEN_CHARTS:]:
        blocks.append(Collapsible(f"The curves of {count(len(rest), 'other method')}", [Charts(rest)]))
    return Section("Training curves", blocks)


def _scores(compared: ComparedMethods, name: str, rows: pd.DataFrame) -> Picture:
    method = compared.methods[name]
    rule = compared.own_rule(method)
    column = f"{compared.record.validation}:{rule}"
    lines = [
        Line(epochs[column], Stroke(_color(compared, name)), steps=epochs["epoch"], dot=method.settings.epoch)
        if trial == method.settings.trial
        else Line(epochs[column], Stroke(GRAY, light=True), steps=epochs["epoch"])
        for trial, epochs in rows.dropna(subset=column).groupby("trial")
    ]
    inferred = method.selected_on == "inferred-groups" and rule in ("worst-group", "group-mean")
    title = Cell(name, count(method.trials, "trial") + ", on inferred groups" * inferred)
    return chart(title, lines, y="Held-out likelihood" if rule == "auto" else capital(RULE_NAMES[rule]), scale="share")


def _color(compared: ComparedMethods, name: str) -> str:
    return next((ROLE_COLORS[role] for role in compared.roles(name) if role in ROLE_COLORS), PLAIN_COLOR)
