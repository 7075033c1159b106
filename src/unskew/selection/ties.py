"""Paired tests of whether validation data can tell two models apart."""

from collections.abc import Mapping, Sequence

import numpy as np

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.rules import Rule
from unskew.selection.validation import ValidationSet

DRAWS = 2000

Problem = tuple[Mapping[str, Indices], ValidationSet]  # each model's predictions, and the rows that they are for


def standardised_lead(first: str, second: str, problems: Sequence[Problem]) -> float:
    """Return the first model's lead in the mean accuracy of all groups and findings, in standard errors.

    The error is what the lead would vary by if each unit were as likely to favour either model. A small group can
    therefore move the lead a lot, but its few rows are never evidence enough on their own.
    """
    units, leads = [], []
    for predictions, validation in problems:
        groups, sizes = validation.groups, validation.sizes
        difference = (predictions[first] == groups.labels).astype(float) - (predictions[second] == groups.labels)
        units.append(validation.units)
        leads.append(difference / sizes[groups.ids] / np.count_nonzero(sizes))
    by_unit = np.bincount(np.concatenate(units), np.concatenate(leads))
    return float(by_unit.sum() / max(np.linalg.norm(by_unit), 1e-12))


def tied_with(best: str, problems: Sequence[Problem], rule: Rule) -> list[str]:
    """Return the other models that are not clearly worse than `best`, which are always the top of the ranking.

    A paired test can separate `best` from a similar model and not from a dissimilar one that scores lower. A model
    therefore counts as clearly worse only if every model with the same or a lower score does too. The findings' lower
    bounds are averaged, which is safe however strongly their errors are correlated.
    """
    scores = {
        name: sum(rows.score(rows.hits(predictions[name][None]), rule)[0] for predictions, rows in problems)
        for name in problems[0][0]
        if name != best
    }
    for name in sorted(scores, key=lambda name: scores[name]):
        if sum(lowest_lead(predictions[best], predictions[name], rows, rule) for predictions, rows in problems) <= 0:
            return [other for other in scores if scores[other] >= scores[name]]
    return []


def lowest_lead(first: Indices, second: Indices, validation: ValidationSet, rule: Rule) -> float:
    """Return the lower end of the 95% interval of the first model's lead in validation score.

    Within a group, a row is correct for both models, for one of them, or for neither. The shares of these four outcomes
    are drawn from their Dirichlet posterior under Jeffreys' prior, and both models are scored on each draw. With units,
    a group's counts are scaled down to its effective sample size.
    """
    groups = validation.groups
    correct = [predictions == groups.labels for predictions in (first, second)]
    outcomes = np.bincount(groups.ids * 4 + 2 * correct[0] + correct[1], minlength=groups.count * 4).reshape(-1, 4)
    effective = np.minimum(
        *(Tally.of(right, groups.ids, groups.count, validation.units).effective_size() for right in correct)
    )
    counts = outcomes * (effective / np.maximum(validation.sizes, 1))[:, None]

    generator = np.random.default_rng(0)
    hits = np.zeros((2, DRAWS, groups.count))
    for group in np.flatnonzero(validation.sizes):
        _, only_second, only_first, both = generator.dirichlet(counts[group] + 0.5, DRAWS).T * validation.sizes[group]
        hits[:, :, group] = only_first + both, only_second + both
    scores = validation.score(hits, rule)
    return float(np.quantile(scores[0] - scores[1], ALPHA / 2))
