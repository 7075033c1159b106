"""The training curves of `train` and `compare`."""

import pandas as pd

from unskew.pages.blocks import Cell, Charts, Section, Stroke, Text
from unskew.pages.contest import Contest
from unskew.pages.curves import BLUE, GRAY, ORANGE, Line, chart, stroke
from unskew.pages.wording import RULE_NAMES, count

ROLE_COLORS = {"recommended": BLUE, "baseline": ORANGE}


def training_curves(contest: Contest, history: pd.DataFrame) -> Section:
    record = contest.record
    column = f"{record.validation}:{record.select}"
    charts, losses = [], []
    for name, method in contest.methods.items():
        rows, roles = history[history["method"] == name], contest.roles(name)
        if rows.empty:
            continue
        color = next((ROLE_COLORS[role] for role in roles if role in ROLE_COLORS), "#3a4652")
        lines = []
        for trial, epochs in rows.groupby("trial"):
            steps = epochs["epoch"]
            if trial == method.settings.trial:
                lines.append(Line(epochs[column], Stroke(color), steps=steps, dot=method.settings.epoch))
                losses.append((name, epochs))
            else:
                lines.append(Line(epochs[column], Stroke(GRAY, light=True), steps=steps))
        title = Cell(name, count(len(lines), "trial"))
        charts.append(chart(title, lines, y="Validation score", scale="share"))
    if losses:
        lines = [Line(rows["loss"], stroke(i), name, rows["epoch"]) for i, (name, rows) in enumerate(losses)]
        charts.append(chart(Cell("Training loss", "chosen trials"), lines, y="Loss"))
    lead = Text(
        f"Validation {RULE_NAMES[record.select]} after each epoch. The bold curve is the chosen trial, its dot the "
        "chosen epoch, and the light curves are the other trials. Methods define their losses differently, so read "
        "the shape of a loss and not its height."
    )
    return Section("Training curves", [lead, Charts(charts)] if charts else [])
