"""Selecting linear heads on the pooled predictions of several folds, so that even a rare group has enough rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import torch
from numpy.typing import NDArray

from unskew.comparison.methods import MethodComparison, data_for_methods, infer_groups, recommend
from unskew.engine.hardware import Hardware
from unskew.engine.heads import HeadLearner
from unskew.engine.trainer import Trainer
from unskew.feedback import Advance, silenced
from unskew.methods.base import Method
from unskew.selection.candidates import Best, best_of, score_models
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod, Heads
from unskew.selection.inferred import InferredGroups

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class SubsetFit:
    """Every method fitted on some rows. `heads` take raw features, and `data` has those rows as its validation set."""

    data: TrainingData
    inferred: dict[str, InferredGroups | None]
    fitted: dict[str, FittedMethod]
    heads: dict[str, Heads]


class PooledSelection:
    """Fits all methods on subsets of the training rows, once per subset. A method sees no row outside its subset."""

    def __init__(self, methods: Sequence[Method], hardware: Hardware, data: TrainingData, advance: Advance) -> None:
        assert isinstance(data.learner, HeadLearner)
        self.methods, self.hardware, self.learner, self.advance = methods, hardware, data.learner, advance
        self.data = replace(data, keep_heads=True, keep_predictions=False)
        if encode := data.thumbnail_features:
            every = cache(partial(encode, hardware, data.rows))
            self.data = replace(
                self.data, thumbnail_features=lambda _, rows: every()[torch.searchsorted(data.rows, rows)]
            )
        self.fits: dict[bytes, SubsetFit] = {}

    def compare(self, folds: Sequence[Mask]) -> MethodComparison:
        """Select each method's trial and epoch on these folds, and return its head refitted on all of them."""
        rows = np.any(folds, axis=0)
        inner, refit = [self._fit(rows & ~fold) for fold in folds], self._fit(rows)
        data = replace(refit.data, learner=self.learner, min_group=self.data.min_group)
        # The pooled rows are all training rows of the refit, so their inferred groups come from its cross-fitting.
        inferred = {key: one and InferredGroups(one.train, one.train) for key, one in refit.inferred.items()}
        given = data_for_methods(self.methods, data, inferred)
        features = [self.learner.raw_features[self.data.rows[torch.from_numpy(fold)]] for fold in folds]
        order = torch.from_numpy(np.concatenate([np.flatnonzero(fold) for fold in folds])).argsort()
        fitted = {}
        for method in self.methods:
            name, bests = method.name, list[Best]()
            shared = sorted(set(refit.heads[name]).intersection(*(fit.heads[name] for fit in inner)))
            # An L1 penalty that suits the inner folds can leave a refitted head with no weights at all.
            shared = [key for key in shared if refit.heads[name][key][:, :-1].any()] or shared
            for epoch in sorted({epoch for _, epoch in shared}):
                trials = [trial for trial, own in shared if own == epoch]
                heads = [torch.stack([fit.heads[name][trial, epoch] for trial in trials]) for fit in inner]
                logits = [
                    one @ head[..., :-1].mT + head[:, None, :, -1] for one, head in zip(features, heads, strict=True)
                ]
                scores = score_models(torch.cat(logits, dim=1)[:, order], trials, epoch, given[name])
                bests.append(scores.best)
                if sweep := refit.fitted[name].sweep:
                    sweep.set_scores(trials, epoch, scores)
            best = {
                key: replace(one, head=self.learner.standardise.unfold(refit.heads[name][one.trial, one.epoch]))
                for key, one in method.adjust(best_of(bests), given[name]).items()
            }
            fitted[name] = replace(refit.fitted[name], learner=self.learner, best=best, fitted_on_validation=False)
        return recommend(fitted, given, data)

    def _fit(self, rows: Mask) -> SubsetFit:
        if (key := rows.tobytes()) not in self.fits:
            indices = np.flatnonzero(rows)
            learner, trainer = self.learner.for_rows(self.data.rows[indices], self.hardware), Trainer(self.hardware)
            # A group that is large enough to set the size of downsampling should do so in every subset alike.
            min_group = max(1, int(self.data.min_group * rows.mean()))
            data = replace(self.data.validated_on(indices).subset(indices), learner=learner, min_group=min_group)
            with silenced():
                inferred = infer_groups(self.methods, trainer, data)
                given = data_for_methods(self.methods, data, inferred)
                fitted = {method.name: method.fit(trainer, given[method.name]) for method in self.methods}
            heads = {
                name: {
                    at: learner.standardise.fold(head) for at, head in one.all_heads(data.criterion, trainer).items()
                }
                for name, one in fitted.items()
            }
            del learner.source  # every subset would otherwise keep its own copy of the features
            self.fits[key] = SubsetFit(data, inferred, fitted, heads)
            self.advance(1)
        return self.fits[key]
