"""Nested cross-validation: every row is predicted by a model that it helped neither to train nor to select."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.comparison.methods import MethodComparison, OutOfFold, compare_methods
from unskew.comparison.pooled import PooledSelection
from unskew.data.splitting import HELD_OUT, assign_splits
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import hushed, note, track
from unskew.methods.base import Method
from unskew.metrics.groups import Indices
from unskew.metrics.rules import Criterion
from unskew.selection.candidates import apply_threshold
from unskew.selection.data import TrainingData

Mask = NDArray[np.bool_]
FoldResult = dict[str, Any]  # the recommended method's name, and each method's logits by selection rule


def cross_validate(methods: Sequence[Method], trainer: Trainer, data: TrainingData, folds: Indices) -> MethodComparison:
    """Compare the methods without each fold in turn, and then on all rows. `folds` gives each training row's fold.

    The result is the comparison on all rows, which provides the saved model, with the out-of-fold logits attached.
    """
    held_out = [folds == fold for fold in range(folds.max() + 1)]
    results, comparison = (_with_heads if data.frozen else _with_networks)(methods, trainer, data, held_out)
    order = torch.from_numpy(np.concatenate([np.flatnonzero(rows) for rows in held_out])).argsort()

    def pooled(names: list[str], criterion: Criterion) -> Tensor:
        return torch.cat([one["logits"][name][criterion.select] for one, name in zip(results, names, strict=True)])[
            order
        ]

    complete = [name for name in comparison.fitted if all(name in one["logits"] for one in results)]
    if comparison.recommended not in complete:
        raise UnskewError(f"Every trial of {comparison.recommended} diverged in a fold. Give a lower --learning-rate.")
    logits = {name: {key: pooled([name] * len(results), key) for key in data.criteria} for name in complete}
    recommended = [one["recommended"] for one in results]
    return replace(
        comparison,
        fitted={name: comparison.fitted[name] for name in complete},
        tied=[name for name in comparison.tied if name in complete],
        out_of_fold=OutOfFold(logits, recommended, pooled(recommended, data.criterion)),
    )


def _with_heads(
    methods: Sequence[Method], trainer: Trainer, data: TrainingData, held_out: list[Mask]
) -> tuple[list[FoldResult], MethodComparison]:
    """Select on pooled inner folds, and refit. The other outer folds are the inner folds, so most fits serve twice."""
    count, results = len(held_out), []
    fits = count * (count + 1) // 2 + 1 if count > 2 else 7
    with track(f"Cross-validating in {count} folds", fits) as advance:
        selection = PooledSelection(methods, trainer.hardware, data, advance)
        for rows in held_out:
            inner = [other for other in held_out if other is not rows]
            if count == 2:
                inner = [(half := _hold_out(data, ~rows, 0.5)), ~rows & ~half]
            with hushed():
                results.append(_predict(selection.compare(inner), data.rows[rows], trainer))
        return results, selection.compare(held_out)


def _with_networks(
    methods: Sequence[Method], trainer: Trainer, data: TrainingData, held_out: list[Mask]
) -> tuple[list[FoldResult], MethodComparison]:
    """Select on one inner split, because networks are too slow for inner folds."""

    def compare(rows: Mask, prefix: str) -> MethodComparison:
        validation = _hold_out(data, rows, HELD_OUT)
        split = data.validated_on(np.flatnonzero(validation)).subset(np.flatnonzero(rows & ~validation))
        return compare_methods(methods, trainer, replace(split, prefix=prefix, keep_predictions=False))

    for number, rows in enumerate(held_out, start=1):
        if trainer.hardware.broadcast(f"folds/{number}" not in trainer.store):
            note(f"Fold {number} of {len(held_out)}")
            comparison, test = compare(~rows, prefix := f"fold {number}, "), data.rows[rows]
            result = trainer.call(f"Testing fold {number}", lambda there: _predict(comparison, test, there))  # noqa: B023
            trainer.save({f"folds/{number}": result}, drop=lambda store: {k for k in store if k.startswith(prefix)})
    note("All folds together, for the saved model")
    results = [trainer.store[f"folds/{number + 1}"] for number in range(len(held_out))]
    return results, compare(np.ones(len(data), dtype=bool), "")


def _hold_out(data: TrainingData, rows: Mask, share: float) -> Mask:
    """Return a mask of about this share of `rows`, stratified by group, in which every class has a row."""
    units, held = np.arange(len(data)) if data.units is None else data.units, np.zeros(len(data), dtype=bool)
    for strata in (data.train.ids, data.train.labels):
        held[rows] = assign_splits(units[rows], strata[rows], [1 - share, share], data.config.seed) == 1
        if set(data.train.labels[held]) == set(data.train.labels[rows & ~held]):
            return held
    raise UnskewError("A class has too few units for an inner split. Give more --folds, or add rows.")


def _predict(comparison: MethodComparison, rows: Tensor, trainer: Trainer) -> FoldResult:
    logits = {}
    for name, fitted in comparison.fitted.items():
        raw = fitted.logits_by_criterion(rows, trainer)
        logits[name] = {
            key.select: apply_threshold(raw[key], one.threshold, comparison.data.positive)
            for key, one in fitted.best.items()
        }
    return {"recommended": comparison.recommended, "logits": logits}
