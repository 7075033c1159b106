"""The one loop over test folds, labels and methods, for the commands and for the estimator.

`select` calls `_compare` for each fold, which calls `_fit` for each label, which calls `Method.fit` on one split or
through `cross_validate`. A method hands its `SweepJob`s to the trainer. `SweepJob.solve` fits convex heads by
`engine/solver.py`, and `SweepJob.task` gives anything else to the training loop.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from unskew.comparison.frozen_heads import as_network_candidates, has_frozen_head, keep_unless_beaten
from unskew.comparison.outcome import LabelFits, MethodComparison, OutOfFold
from unskew.comparison.recommending import Choice, has_skill, recommend
from unskew.comparison.setup import Inputs, Problems, Setup, infers_groups
from unskew.data.dataset import ONLY_LABEL
from unskew.engine.sources import Source
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError, listing
from unskew.feedback import note, silenced, track, warn
from unskew.methods.base import Attributes, Method
from unskew.methods.early import early_groups
from unskew.methods.xrm import xrm_groups
from unskew.metrics.groups import Indices
from unskew.selection.candidates import Candidate
from unskew.selection.cross_validation import cross_validate
from unskew.selection.data import InferredGroups, TrainingData
from unskew.selection.fitted import FittedMethod
from unskew.selection.halving import with_halving
from unskew.selection.multi_label import MultiLabelJob

Fitted = dict[str, FittedMethod]  # by method


def select(methods: Sequence[Method], setup: Setup, source: Source, trainer: Trainer) -> MethodComparison:
    """Tune every method and recommend one. With test folds, first do all of that without each fold, and predict it.

    A method's selected model does not depend on which other methods run.
    """
    inputs = setup.inputs(source, trainer, methods)
    test_folds = setup.plan[:-1]
    results = []
    for number, fold in enumerate(test_folds, start=1):
        if trainer.hardware.broadcast(f"folds/{number}" not in trainer.store):
            note(f"Fold {number} of {len(test_folds)}")
            prefix = f"fold {number}, "
            with silenced() if setup.frozen else nullcontext():
                comparison = _compare(methods, setup, inputs, trainer, number - 1, prefix)
            result = trainer.call(f"Testing fold {number}", partial(_predict_fold, comparison, fold.test))
            trainer.save({f"folds/{number}": result}, drop=partial(_keys_under, prefix))
        results.append(trainer.store[f"folds/{number}"])
    if test_folds:
        note("All folds together, for the saved model")
    comparison = _compare(methods, setup, inputs, trainer, len(test_folds))
    recommended = comparison.choice.recommended
    if next(iter(comparison.labels.values())).candidates[recommended].is_probe:
        warn(
            f"No epoch of fine-tuning clearly improved {recommended} on the validation rows, so its model is the "
            "pretrained encoder with a linear head. A run without fine-tuning gives such a model sooner."
        )
    if not test_folds:
        return comparison
    return _with_test_folds(comparison, results, np.concatenate([fold.test for fold in test_folds]))


def _compare(
    methods: Sequence[Method], setup: Setup, inputs: Inputs, trainer: Trainer, fold: int, prefix: str = ""
) -> MethodComparison:
    """Fit every method for every label on one fold of the plan, and recommend one of those that did not diverge."""
    problems = setup.problems(setup.plan[fold], inputs, trainer.hardware, prefix)
    first_data = next(iter(problems.values()))
    fitted, ranked_on = {}, dict(problems)
    if len(problems) > 1 and not first_data.frozen:
        fitted = _fit_shared_network(methods, problems, trainer)
    else:
        for number, (finding, data) in enumerate(problems.items(), start=1):
            if finding:
                note(f"Finding {number} of {len(problems)}: {finding}")
            fitted[finding], ranked_on[finding] = _fit(methods, data, trainer)
    frozen, frozen_choice = setup.without_fine_tuning, None
    if frozen and (remedies := [method for method in methods if has_frozen_head(method, first_data)]):
        plain = frozen.problems(frozen.plan[fold], replace(inputs, network=None), trainer.hardware, f"{prefix}frozen, ")
        fit_heads = partial(_frozen_heads, remedies, plain[ONLY_LABEL], first_data)
        heads, frozen_choice = trainer.call("Frozen heads", fit_heads)
        for name, head in heads.items():
            fitted[ONLY_LABEL][name] = keep_unless_beaten(head, fitted[ONLY_LABEL][name], ranked_on[ONLY_LABEL])

    failures = [f"{name}, {text}" for by_name in fitted.values() for name in by_name for text in by_name[name].failures]
    if failures:
        warn(f"Some trials ended early: {listing(dict.fromkeys(failures), 4, '; ')}.")
    names = [method.name for method in methods if all(by_name[method.name].best for by_name in fitted.values())]
    if not names:
        raise UnskewError("Every trial diverged before it was validated. Give a lower --learning-rate.")
    labels = {key: LabelFits(ranked_on[key], {name: fitted[key][name] for name in names}) for key in problems}
    scores = [candidate.score for label in labels.values() for candidate in label.candidates.values()]
    if first_data.criterion.select == "worst-group" and len(names) > 1 and not any(scores):
        warn("Every method gets a validation group entirely wrong, so that cannot rank them. Try --select auto.")
    choice = recommend([(label.candidates, label.data) for label in labels.values()], frozen_choice)
    return MethodComparison(labels, choice)


def _fit(methods: Sequence[Method], data: TrainingData, trainer: Trainer) -> tuple[Fitted, TrainingData]:
    """Fit each method for one label. Also return the data whose validation groups should rank the methods."""
    inferred = {}
    if infers_groups(methods):
        inferred["early"] = trainer.hardware.broadcast(early_groups(data.without_attributes()))
    data = replace(data, early_features=None)  # every job would carry them
    uses_xrm = any(method.group_source == "xrm" for method in methods)
    if uses_xrm and (groups := xrm_groups(trainer, data.without_attributes())):
        inferred["xrm"] = groups
    data_by_method = data_for_methods(methods, data, inferred)

    fitted = {}
    if data.cross_validates:
        with track("Cross-validating", len(methods)) as advance:
            for method in methods:
                fitted[method.name] = cross_validate(method, trainer, data_by_method[method.name])
                advance(1)
    else:  # the jobs of all methods run together, and `fit` then finds their results in the store
        jobs = {job.name: job for method in methods for job in method.jobs(data_by_method[method.name])}
        trials = sum(len(job.trials) for job in jobs.values())
        trainer.run(with_halving(jobs.values(), trainer), f"Training {trials:,} trial{'s' * (trials > 1)}")
        for method in methods:
            fitted[method.name] = method.fit(trainer, data_by_method[method.name])

    corrected = [name for name in fitted if fitted[name].best and fitted[name].selected_on == "inferred-groups"]
    if corrected and data.selected_on != "attributes":
        inferred_data = data.with_validation_groups(inferred["early"])
        if has_skill({name: fitted[name].best[data.criterion] for name in corrected}, inferred_data):
            return fitted, inferred_data
    return fitted, data


def _frozen_heads(
    methods: Sequence[Method], frozen: TrainingData, tuned: TrainingData, trainer: Trainer
) -> tuple[dict[str, Candidate], Choice | None]:
    """Return each method's head as a model of the untrained network, and what a frozen run would recommend."""
    with silenced():
        fitted, ranked_on = _fit(methods, frozen, Trainer(trainer.hardware))
    heads = {name: method.best[frozen.criterion] for name, method in fitted.items() if method.best}
    return as_network_candidates(heads, frozen, tuned), recommend([(heads, ranked_on)]) if heads else None


def data_for_methods(
    methods: Sequence[Method], data: TrainingData, inferred: dict[str, InferredGroups]
) -> dict[str, TrainingData]:
    """Return the data that each method receives, with inferred groups in place of attributes where it gets none."""
    inferred = {source: groups for source, groups in inferred.items() if groups.may_be_shortcut}
    blind = data.without_attributes()
    if "early" in inferred:
        blind = blind.with_validation_groups(inferred["early"])
    data_by_method = {}
    for method in methods:
        visible = blind if method.needs is Attributes.NONE else data
        if method.group_source in inferred:
            visible = blind.with_training_groups(inferred[method.group_source], by_value=method.uses_prior)
        data_by_method[method.name] = method.prepare(visible)
    return data_by_method


def _fit_shared_network(methods: Sequence[Method], problems: Problems, trainer: Trainer) -> dict[str, Fitted]:
    """Train one network for all findings in each trial, and return each finding's view of the selected ones."""
    jobs = {}
    for method in methods:
        findings = [method.prepare(data) for data in problems.values()]
        jobs[method.name] = [MultiLabelJob.like(job, findings) for job in method.jobs(findings[0])]
    trainer.run(with_halving(chain(*jobs.values()), trainer), f"Training on {len(problems)} findings")
    fitted: dict[str, Fitted] = {finding: {} for finding in problems}
    for method in methods:
        shared = FittedMethod.from_jobs(jobs[method.name], trainer)
        for index, (finding, data) in enumerate(problems.items()):
            view = jobs[method.name][0].for_finding(shared, index)
            fitted[finding][method.name] = replace(view, best=method.adjust(view.best, data))
    return fitted


def _predict_fold(comparison: MethodComparison, rows: Indices, trainer: Trainer) -> dict[str, Any]:
    outputs = {
        finding: {name: label.outputs(name, rows, trainer) for name in label.fitted}
        for finding, label in comparison.labels.items()
    }
    return {"recommended": comparison.choice.recommended, "outputs": outputs}


def _keys_under(prefix: str, store: Any) -> set[str]:
    return {key for key in store if key.startswith(prefix)}


def _with_test_folds(comparison: MethodComparison, results: list[dict[str, Any]], rows: Indices) -> MethodComparison:
    """Attach the predictions of the folds, which are for `rows`. A method that diverged in a fold is left out."""
    choice, order = comparison.choice, torch.from_numpy(rows.argsort())
    by_fold = [result["recommended"] for result in results]
    finished = [next(iter(result["outputs"].values())) for result in results]
    names = [name for name in comparison.methods if all(name in methods for methods in finished)]
    if choice.recommended not in names:
        raise UnskewError(f"Every trial of {choice.recommended} diverged in a fold. Give a lower --learning-rate.")

    def pooled(finding: str, methods: list[str]) -> dict[str, torch.Tensor]:
        parts = [result["outputs"][finding][name] for result, name in zip(results, methods, strict=True)]
        return {key: torch.cat([part[key] for part in parts])[order] for key in parts[0]}

    labels = {}
    for finding, label in comparison.labels.items():
        by_method = {name: pooled(finding, [name] * len(results)) for name in names}
        out_of_fold = OutOfFold(np.sort(rows), by_method, pooled(finding, by_fold))
        labels[finding] = LabelFits(label.data, {name: label.fitted[name] for name in names}, out_of_fold)
    return MethodComparison(labels, replace(choice, tied=[name for name in choice.tied if name in names]), by_fold)
