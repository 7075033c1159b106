"""Whether validation data can tell two models apart."""

import numpy as np

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import ALPHA, Tally
from unskew.metrics.rules import Rule
from unskew.selection.validation import ValidationSet

DRAWS = 2000


def clearly_better(first: Indices, second: Indices, judge: ValidationSet, rule: Rule) -> bool:
    """Whether the 95% interval of the first predictions' lead in score lies above zero.

    The comparison is paired. Within a group, a row is right for both models, for one, or for neither; the shares of
    those four are drawn from their Dirichlet posterior under Jeffreys' prior, and both models are scored on each draw.
    With units, a group's counts shrink to its effective size.
    """
    groups = judge.groups
    rights = [predictions == groups.labels for predictions in (first, second)]
    outcomes = np.bincount(groups.ids * 4 + 2 * rights[0] + rights[1], minlength=groups.count * 4).reshape(-1, 4)
    effective = np.minimum(
        *(Tally.of(right, groups.ids, groups.count, judge.units).effective_size() for right in rights)
    )
    counts = outcomes * (effective / np.maximum(judge.sizes, 1))[:, None]

    generator = np.random.default_rng(0)
    hits = np.zeros((2, DRAWS, groups.count))
    for group in np.flatnonzero(judge.sizes):
        _, only_second, only_first, both = generator.dirichlet(counts[group] + 0.5, DRAWS).T * judge.sizes[group]
        hits[:, :, group] = only_first + both, only_second + both
    scores = judge.score(hits, rule)
    return bool(np.quantile(scores[0] - scores[1], ALPHA / 2) > 0)
