"""Comparing methods on several findings, and recommending one method for all of them.

On a frozen encoder each finding has its own head, so each is an ordinary comparison of two classes. A network is shared
by the findings, and is trained once with a masked loss.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unskew.comparison import cross_validation
from unskew.comparison.methods import MethodComparison, compare_methods, recommend
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.methods.base import Method
from unskew.metrics.groups import Indices
from unskew.models.encoder import Classifier
from unskew.selection.candidates import validation_predictions
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.halving import with_halving
from unskew.selection.multi_label import MultiLabelJob
from unskew.selection.ties import tied_on_average

Findings = Mapping[str, TrainingData]
Comparisons = dict[str, MethodComparison]  # by finding. All have the same methods and the same recommendation.


def compare_findings(methods: Sequence[Method], trainer: Trainer, findings: Findings) -> Comparisons:
    if not next(iter(findings.values())).frozen:
        return _agreed(_with_shared_network(methods, trainer, findings))
    comparisons = {}
    for number, (name, data) in enumerate(findings.items(), start=1):
        note(f"Finding {number} of {len(findings)}: {name}")
        comparisons[name] = compare_methods(methods, trainer, replace(data, prefix=f"finding {number}, "))
    return _agreed(comparisons)


def cross_validate_findings(
    methods: Sequence[Method], trainer: Trainer, findings: Findings, rows: Tensor, folds: Indices
) -> tuple[Comparisons, dict[str, Tensor]]:
    """Run nested cross-validation. `rows` are all the training rows, masked or not, and `folds` gives their folds.

    Also return each finding's out-of-fold logits for all of `rows`, from each fold's own recommended method.
    """
    count = int(folds.max()) + 1
    held_out = [rows[folds == fold] for fold in range(count)]
    own_folds = {name: folds[torch.searchsorted(rows, data.rows).numpy()] for name, data in findings.items()}
    results: dict[str, list[cross_validation.FoldResult]] = {}
    comparisons: Comparisons = {}

    def without(test: int | None, prefix: str) -> Comparisons:
        """Train the shared network, and select on the fold after `test`, which is known to have every class."""
        split, validation = {}, 0 if test is None else (test + 1) % count
        for name, data in findings.items():
            own = own_folds[name]
            data = data.validated_on(np.flatnonzero(own == validation))
            split[name] = replace(data.subset(np.flatnonzero((own != validation) & (own != test))), prefix=prefix)
        return _with_shared_network(methods, trainer, split)

    def predict(fitted: Comparisons, fold: int, there: Trainer) -> dict[str, Any]:
        return {name: cross_validation.predict_fold(one, held_out[fold], there) for name, one in fitted.items()}

    if next(iter(findings.values())).frozen:
        for number, (name, data) in enumerate(findings.items(), start=1):
            note(f"Finding {number} of {len(findings)}: {name}")
            results[name], comparisons[name] = cross_validation.with_heads(
                methods, trainer, data, own_folds[name], held_out
            )
    else:
        by_fold, comparisons = cross_validation.with_networks(trainer, count, without, predict)
        results = {name: [fold[name] for fold in by_fold] for name in findings}
    for fold in zip(*results.values(), strict=True):
        best = _best_method([one["scores"] for one in fold])
        for one in fold:
            one["recommended"] = best
    pooled = {
        name: cross_validation.pool(results[name], comparison, held_out, findings[name].rows)
        for name, comparison in _agreed(comparisons).items()
    }
    logits = {
        name: cross_validation.out_of_fold(results[name], one, held_out, rows).recommended_logits
        for name, one in pooled.items()
    }
    return _agreed(pooled), logits


def multi_label_classifier(comparisons: Comparisons, method: str, trainer: Trainer) -> Classifier:
    """Return one model with a logit per finding. Thresholds are in the bias, so a logit above zero is positive."""
    rows = []
    for comparison in comparisons.values():
        binary = comparison.classifier(method, trainer)
        head = torch.cat([binary.head.weight, binary.head.bias[:, None]], dim=1).detach()
        rows.append(margins(head.T, comparison))
    model, head = Classifier(binary.encoder, list(comparisons), multi_label=True), torch.stack(rows)
    model.head.load_state_dict({"weight": head[:, :-1], "bias": head[:, -1]})
    return model.eval()


def margins(logits: Tensor, comparison: MethodComparison) -> Tensor:
    """Return the positive class's logit minus the negative one's."""
    assert comparison.data.positive is not None
    return logits[:, comparison.data.positive] - logits[:, 1 - comparison.data.positive]


def _with_shared_network(methods: Sequence[Method], trainer: Trainer, findings: Findings) -> Comparisons:
    data = list(findings.values())
    jobs = {method.name: [MultiLabelJob.like(job, data) for job in method.jobs(data[0])] for method in methods}
    trainer.run(
        with_halving((job for own in jobs.values() for job in own), trainer), f"Training on {len(data)} findings"
    )
    shared = {name: FittedMethod.from_jobs(own, trainer) for name, own in jobs.items()}
    comparisons = {}
    for index, (name, one) in enumerate(findings.items()):
        fitted = {}
        for method in methods:
            own = jobs[method.name][0].for_finding(shared[method.name], index)
            fitted[method.name] = replace(own, best=method.adjust(own.best, one))
        comparisons[name] = recommend(fitted, dict.fromkeys(fitted, one), one)
    return comparisons


def _agreed(comparisons: Comparisons) -> Comparisons:
    """Recommend the method with the best mean score over the findings, among those that finished for all of them."""
    best = _best_method([one.scores for one in comparisons.values()])
    first = next(iter(comparisons.values()))
    names = [name for name in first.fitted if all(name in one.fitted for one in comparisons.values())]
    key = first.data.criterion
    problems = [
        (
            {name: validation_predictions(one.fitted[name].best[key], one.data, key) for name in names},
            one.data.validation[key.validation],
        )
        for one in comparisons.values()
    ]
    tied = tied_on_average(best, problems, key.select)
    return {
        finding: replace(one, fitted={name: one.fitted[name] for name in names}, recommended=best, tied=tied)
        for finding, one in comparisons.items()
    }


def _best_method(scores: Sequence[Mapping[str, float]]) -> str:
    """Return the method with the highest mean score. ERM wins an exact tie."""
    if not (names := [name for name in scores[0] if all(name in one for one in scores)]):
        raise UnskewError("Every method diverged for some finding. Give a lower --learning-rate.")
    return max(names, key=lambda name: (round(sum(one[name] for one in scores), 9), name == "erm"))
