"""A paired test of whether validation data can tell two models apart."""

from collections.abc import Mapping

import numpy as np

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.rules import Rule
from unskew.selection.validation import ValidationSet

DRAWS = 2000


def tied_with(best: str, predictions: Mapping[str, Indices], validation: ValidationSet, rule: Rule) -> list[str]:
    """Return the other models that are not clearly worse than `best`, which are always the top of the ranking.

    A paired test can separate `best` from a similar model and not from a dissimilar one that scores lower. A model
    therefore counts as clearly worse only if every model with the same or a lower score does too.
    """
    rivals = {name: own for name, own in predictions.items() if name != best}
    scores = {name: validation.score(validation.hits(own[None]), rule)[0] for name, own in rivals.items()}
    for name in sorted(rivals, key=lambda name: scores[name]):
        if not clearly_better(predictions[best], rivals[name], validation, rule):
            return [other for other in rivals if scores[other] >= scores[name]]
    return []


def clearly_better(first: Indices, second: Indices, validation: ValidationSet, rule: Rule) -> bool:
    """Return whether the 95% interval of the first model's lead in validation score lies above zero.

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
    return bool(np.quantile(scores[0] - scores[1], ALPHA / 2) > 0)
