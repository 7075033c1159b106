"""Whether a gap survives when all groups are trained on equally (Nguyen et al., Figure 2)."""

from statistics import fmean

import numpy as np

from unskew.metrics.evidence import clear_gap, large_groups, weakest_first
from unskew.metrics.rules import TOLERANCE
from unskew.reports.blocks import Bar, Block, Cell, Intervals, Section, Text
from unskew.reports.groups import accuracy, group_cell
from unskew.reports.models import group_key
from unskew.reports.wording import capital, count, joined, points, settings_text
from unskew.results import BalancedTrial
from unskew.runs.record import DataSummary

MAX_TRIALS = 4
MAX_GROUPS = 8


def balanced(trials: list[BalancedTrial], data: DataSummary, title: str = "Balanced diagnosis") -> Section:
    trials = sorted(trials, key=_group_mean, reverse=True)
    if not trials:
        return Section(title, [])
    lead = (
        "Downsampling trains on the same number of images from every group. If imbalance were the only problem, "
        "all groups would then do about equally well on validation data."
    )
    ranked = weakest_first(trials[0].groups)
    shown = ranked if len(ranked) <= MAX_GROUPS else ranked[: MAX_GROUPS - 2] + ranked[-2:]
    keys = [group_key(item.group) for item in shown]
    panels = []
    good = _trained_well(trials)
    for index in np.unique(np.linspace(0, len(good) - 1, MAX_TRIALS).round()):
        trial = good[int(index)]
        groups = {group_key(group): group for group in trial.groups}
        bars = [Bar(group_cell(groups[key]), accuracy(groups[key])) for key in keys]
        panels.append((Cell(capital(settings_text(trial.settings)) or "Downsampling"), bars))
    note = "Validation accuracy at the end of each trial, with 95% intervals."
    if len(trials) > len(panels):
        note += f" Shown are {len(panels)} of {len(trials)} settings, spread over those that trained well."
    if len(ranked) > len(shown):
        note += f" Of {len(ranked):,} groups, the {MAX_GROUPS - 2} weakest and the 2 strongest are drawn."
    blocks: list[Block] = [Text(lead), Text(diagnosis(trials, data)), Intervals(panels)]
    return Section(title, [*blocks, Text(note, quiet=True)])


def diagnosis(trials: list[BalancedTrial], data: DataSummary) -> str:
    best = max(trials, key=_group_mean)
    ranked = large_groups(best.groups)
    if len({item.group.label for item in ranked}) < len(data.classes):
        return "Here we cannot tell, because a class has no group with enough validation images."
    if _group_mean(best) < 1 / len(data.classes) + 2 * TOLERANCE:
        return "Here no downsampled model got well above guessing, so the diagnosis says nothing."
    good = _trained_well(trials)
    found = (clear_gap(trial.groups) for trial in good)
    gaps = [gap for gap in found if gap and gap.size >= TOLERANCE]
    cause = f"the imbalance in {joined(data.attributes) or 'class sizes'}"
    if len(gaps) == len(good):
        least = min(gaps, key=lambda gap: gap.size)
        return (
            f"Here a gap survives under every setting that trained well: even at its smallest, "
            f"“{least.weak.group.name}” is {points(least.size)} behind “{least.strong.group.name}”. So {cause} "
            "does not explain the whole failure; look for something else that sets that group apart."
        )
    if gaps:
        return (
            f"Here a clear gap remains under {len(gaps)} of the {count(len(good), 'setting')} that trained well, so "
            f"the evidence is mixed on whether {cause} explains the whole failure."
        )
    spread = ranked[-1].accuracy - ranked[0].accuracy
    if spread >= TOLERANCE:
        return (
            f"Here the groups still lie {points(spread)} apart under the best setting, but there are too few "
            "validation images to tell that from chance."
        )
    return (
        f"Here they lie within {points(spread)} under the best setting, as expected if {cause} is the only cause."
        + (" Small groups are left out." if any(group.small for group in best.groups) else "")
    )


def _trained_well(trials: list[BalancedTrial]) -> list[BalancedTrial]:
    """Return the trials near the best one. A model that always predicts one class has a meaningless gap."""
    best = max(map(_group_mean, trials))
    return [trial for trial in trials if _group_mean(trial) >= best - TOLERANCE]


def _group_mean(trial: BalancedTrial) -> float:
    return fmean(item.accuracy for item in large_groups(trial.groups) or weakest_first(trial.groups))
