"""Nested cross-validation: every row is predicted by a model that it helped neither to train nor to select."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.comparison.methods import MethodComparison, OutOfFold, compare_methods
from unskew.comparison.pooled import PooledSelection
from unskew.data.splitting import HELD_OUT, assign_splits
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import note, silenced, track
from unskew.methods.base import Method
from unskew.metrics.groups import Indices
from unskew.metrics.rules import Criterion
from unskew.selection.candidates import apply_threshold
from unskew.selection.data import TrainingData

T = TypeVar("T")
Mask = NDArray[np.bool_]
FoldResult = dict[str, Any]  # the recommended method's name, and each method's score and logits by selection rule


def cross_validate(methods: Sequence[Method], trainer: Trainer, data: TrainingData, folds: Indices) -> MethodComparison:
    """Compare the methods without each fold in turn, and then on all rows. `folds` gives each training row's fold.

    The result is the comparison on all rows, which provides the saved model, with the out-of-fold logits attached.
    """
    held_out = [data.rows[folds == fold] for fold in range(folds.max() + 1)]

    def without(fold: int | None, prefix: str) -> MethodComparison:
        """Select on one inner split, because networks are too slow for inner folds."""
        rows = np.not_equal(folds, -1 if fold is None else fold)
        validation = _hold_out(data, rows, HELD_OUT)
        split = data.validated_on(np.flatnonzero(validation)).subset(np.flatnonzero(rows & ~validation))
        return compare_methods(methods, trainer, replace(split, prefix=prefix, keep_predictions=False))

    if data.frozen:
        results, comparison = with_heads(methods, trainer, data, folds, held_out)
    else:
        results, comparison = with_networks(
            trainer, len(held_out), without, lambda one, fold, there: predict_fold(one, held_out[fold], there)
        )
    return pool(results, comparison, held_out, data.rows)


def with_heads(
    methods: Sequence[Method], trainer: Trainer, data: TrainingData, folds: Indices, held_out: Sequence[Tensor]
) -> tuple[list[FoldResult], MethodComparison]:
    """Select on pooled inner folds, and refit. The other outer folds are the inner folds, so most fits serve twice."""
    count, results = len(held_out), []
    masks = [folds == fold for fold in range(count)]
    fits = count * (count + 1) // 2 + 1 if count > 2 else 7
    with track(f"Cross-validating in {count} folds", fits) as advance:
        selection = PooledSelection(methods, trainer.hardware, data, advance)
        for mask, rows in zip(masks, held_out, strict=True):
            inner = [other for other in masks if other is not mask]
            if count == 2:
                inner = [(half := _hold_out(data, ~mask, 0.5)), ~mask & ~half]
            with silenced():
                results.append(predict_fold(selection.compare(inner), rows, trainer))
        return results, selection.compare(masks)


def with_networks(
    trainer: Trainer,
    count: int,
    without: Callable[[int | None, str], T],
    predict: Callable[[T, int, Trainer], dict[str, Any]],
) -> tuple[list[dict[str, Any]], T]:
    """Fit `without` each fold and `predict` it, and then fit on all folds. Only a finished fold's result is stored."""
    for fold in range(count):
        if trainer.hardware.broadcast(f"folds/{fold + 1}" not in trainer.store):
            note(f"Fold {fold + 1} of {count}")
            fitted = without(fold, prefix := f"fold {fold + 1}, ")
            result = trainer.call(f"Testing fold {fold + 1}", partial(predict, fitted, fold))
            trainer.save({f"folds/{fold + 1}": result}, drop=lambda store: {k for k in store if k.startswith(prefix)})
    note("All folds together, for the saved model")
    return [trainer.store[f"folds/{fold + 1}"] for fold in range(count)], without(None, "")


def pool(
    results: Sequence[FoldResult], comparison: MethodComparison, held_out: Sequence[Tensor], rows: Tensor
) -> MethodComparison:
    """Attach the out-of-fold logits of `rows`, and drop the methods that diverged in any fold."""
    complete = [name for name in comparison.fitted if all(name in one["logits"] for one in results)]
    if comparison.recommended not in complete:
        raise UnskewError(f"Every trial of {comparison.recommended} diverged in a fold. Give a lower --learning-rate.")
    fitted = {name: comparison.fitted[name] for name in complete}
    comparison = replace(comparison, fitted=fitted, tied=[name for name in comparison.tied if name in complete])
    return replace(comparison, out_of_fold=out_of_fold(results, comparison, held_out, rows))


def out_of_fold(
    results: Sequence[FoldResult], comparison: MethodComparison, held_out: Sequence[Tensor], rows: Tensor
) -> OutOfFold:
    """Gather the logits of `rows` from the folds' results, which hold those of `held_out`."""
    predicted, positions = torch.cat(list(held_out)).sort()
    order, data = positions[torch.searchsorted(predicted, rows)], comparison.data

    def pooled(names: list[str], criterion: Criterion) -> Tensor:
        parts = [one["logits"][name][criterion.select] for one, name in zip(results, names, strict=True)]
        return torch.cat(parts)[order]

    logits = {name: {key: pooled([name] * len(results), key) for key in data.criteria} for name in comparison.fitted}
    recommended = [one["recommended"] for one in results]
    return OutOfFold(logits, recommended, pooled(recommended, data.criterion))


def _hold_out(data: TrainingData, rows: Mask, share: float) -> Mask:
    """Return a mask of about this share of `rows`, stratified by group, in which every class has a row."""
    units, held = np.arange(len(data)) if data.units is None else data.units, np.zeros(len(data), dtype=bool)
    for strata in (data.train.ids, data.train.labels):
        held[rows] = assign_splits(units[rows], strata[rows], [1 - share, share], data.config.seed) == 1
        if set(data.train.labels[held]) == set(data.train.labels[rows & ~held]):
            return held
    raise UnskewError("A class has too few units for an inner split. Give more --folds, or add rows.")


def predict_fold(comparison: MethodComparison, rows: Tensor, trainer: Trainer) -> FoldResult:
    logits = {}
    for name, fitted in comparison.fitted.items():
        raw = fitted.logits_by_criterion(rows, trainer)
        logits[name] = {
            key.select: apply_threshold(raw[key], one.threshold, comparison.data.positive)
            for key, one in fitted.best.items()
        }
    return {"recommended": comparison.recommended, "scores": comparison.scores, "logits": logits}
