"""Fitting several methods, each with only the attribute labels that it may see, and recommending one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from torch import Tensor

from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError, listing
from unskew.feedback import note, warn
from unskew.methods.base import Attributes, Method
from unskew.methods.glance import affects_full_model, glance_groups
from unskew.methods.xrm import xrm_groups
from unskew.metrics.rules import Criterion
from unskew.models.encoder import Classifier
from unskew.selection.candidates import rescore, validation_predictions
from unskew.selection.data import TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.halving import with_halving
from unskew.selection.inferred import InferredGroups, by_class, is_credible
from unskew.selection.ties import tied_with

SELECTION_NOTES = {
    "inferred-groups": "The validation set has no attributes, so the methods were compared on groups inferred from "
    "simpler models' errors.",
    "classes": "The validation set has no attributes, so selection used the classes as its groups.",
}


@dataclass(frozen=True)
class OutOfFold:
    """Each training row's logits, with thresholds applied, from the models that were selected without its fold."""

    logits: dict[str, dict[Criterion, Tensor]]  # by method
    recommended: list[str]  # by fold
    recommended_logits: Tensor  # each fold's come from its own recommended method


@dataclass(frozen=True)
class MethodComparison:
    """The fitted methods, all scored on the validation groups of `data`. Those that only diverged are left out."""

    fitted: dict[str, FittedMethod]
    data: TrainingData
    recommended: str
    tied: list[str]  # the other methods that the validation set cannot tell from the recommended one
    out_of_fold: OutOfFold | None = None

    @property
    def scores(self) -> dict[str, float]:
        """Each method's validation score."""
        return {name: one.best[self.data.criterion].score for name, one in self.fitted.items()}

    def classifier(self, name: str, trainer: Trainer) -> Classifier:
        fitted = self.fitted[name]
        return fitted.classifier(fitted.best[self.data.criterion], self.data.positive, trainer)


def compare_methods(methods: Sequence[Method], trainer: Trainer, data: TrainingData) -> MethodComparison:
    """Fit each method and recommend one. A method's selected model does not depend on which other methods run."""
    given = data_for_methods(methods, data, infer_groups(methods, trainer, data))
    jobs = {job.name: job for method in methods for job in method.jobs(given[method.name])}
    trials = sum(len(job.trials) for job in jobs.values())
    trainer.run(with_halving(jobs.values(), trainer), f"Training {trials:,} trial{'s' * (trials > 1)}")
    fitted = {}
    for method in methods:
        fitted[method.name] = method.fit(trainer, given[method.name])
    comparison = recommend(fitted, given, data)
    if data.criterion.select == "worst-group" and len(methods) > 1 and not any(comparison.scores.values()):
        warn(
            "Every method gets some validation group entirely wrong, so the worst group cannot rank them. With many "
            "small groups, try --select group-mean or a higher --min-group."
        )
    return comparison


def infer_groups(methods: Sequence[Method], trainer: Trainer, data: TrainingData) -> dict[str, InferredGroups | None]:
    """Infer groups for the methods that get no attributes: by source for training, and under "selection"."""
    if all(method.needs is not Attributes.NONE for method in methods):
        return {}
    data = data.without_attributes()
    glance = data.thumbnail_features and trainer.call("Encoding thumbnails", partial(_glance_groups, data))
    select_on_glance = glance is not None and affects_full_model(glance, data)
    needs_xrm = not select_on_glance or any(method.group_source == "xrm" for method in methods)
    xrm = xrm_groups(trainer, data) if needs_xrm else None
    return {"glance": glance, "xrm": xrm, "selection": glance if select_on_glance else xrm}


def _glance_groups(data: TrainingData, trainer: Trainer) -> InferredGroups | None:
    return glance_groups(data, trainer.hardware)


def data_for_methods(
    methods: Sequence[Method], data: TrainingData, inferred: dict[str, InferredGroups | None]
) -> dict[str, TrainingData]:
    """Return the data that each method receives, with inferred groups in place of attributes where it gets none."""
    blind = data.without_attributes()
    if groups := inferred.get("selection"):
        blind = blind.with_validation_groups(groups)
    given = {method.name: blind if method.needs is Attributes.NONE else data for method in methods}
    for method in methods:
        if groups := inferred.get(method.group_source or ""):
            given[method.name] = blind.with_training_groups(groups)
    return given


def recommend(fitted: dict[str, FittedMethod], given: dict[str, TrainingData], data: TrainingData) -> MethodComparison:
    """Score all methods on the same validation groups, and recommend the best. ERM wins a tie that remains."""
    if failures := dict.fromkeys(f"{name}, {failure}" for name, one in fitted.items() for failure in one.failures):
        warn(f"Some trials ended early: {listing(failures, 4, '; ')}.")
    fitted = {name: _check_inferred_selection(one, data) for name, one in fitted.items() if one.best}
    if not fitted:
        raise UnskewError("Every trial diverged before it was validated. Give a lower --learning-rate.")
    if data.selected_on != "attributes":
        data = next((given[name] for name, one in fitted.items() if one.selected_on == "inferred-groups"), data)
        if data.criterion.select in ("worst-group", "group-mean"):
            note(SELECTION_NOTES[data.selected_on])
    for name, one in fitted.items():
        fitted[name] = replace(one, best={key: rescore(best, data, key) for key, best in one.best.items()})

    criterion = data.criterion
    chosen = {name: one.best[criterion] for name, one in fitted.items()}
    best = max(chosen, key=lambda name: (chosen[name].score, name == "erm", chosen[name].group_mean))
    predictions = {name: validation_predictions(candidate, data, criterion) for name, candidate in chosen.items()}
    tied = tied_with(best, predictions, data.validation[criterion.validation], criterion.select)
    return MethodComparison(fitted, data, best, tied)


def _check_inferred_selection(fitted: FittedMethod, data: TrainingData) -> FittedMethod:
    """Select on the worst class instead, unless the method is well above chance on every inferred group."""
    score = fitted.best[data.criterion._replace(select="worst-group")].score
    if fitted.selected_on != "inferred-groups" or is_credible(score, len(data.train.classes)):
        return fitted
    return replace(fitted, best={key: fitted.best[by_class(key)] for key in fitted.best}, selected_on="classes")
