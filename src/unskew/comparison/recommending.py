"""Recommending one method for all labels, and saying which others the validation rows cannot tell from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from scipy.special import ndtri

from unskew.comparison.frozen_heads import may_replace
from unskew.metrics.intervals import ALPHA
from unskew.metrics.rules import Basis
from unskew.selection.candidates import Candidate, rescore, validation_predictions
from unskew.selection.data import TrainingData
from unskew.selection.ties import Problem, standardised_lead, tied_with

# `--select auto` starts from the first of these that ran, among those that the attributes allow.
WITH_ATTRIBUTES = ("balanced-adjustment", "logit-adjustment", "group-dro", "upsample", "downsample", "dfr")
WITH_VALIDATION_ATTRIBUTES = ("early+balanced-adjustment", "dfr", "balanced-adjustment")
WITH_INFERRED_GROUPS = ("early+balanced-adjustment", "early+logit-adjustment")
WITH_CLASSES = ("balanced-adjustment", "upsample", "erm", "as-is")
MIN_SKILL = 0.1  # of the way from chance to a perfect score

Candidates = Mapping[str, Candidate]  # each method's selected model


@dataclass(frozen=True)
class Choice:
    recommended: str
    tied: list[str]  # the other methods that the validation rows cannot tell from it
    basis: Basis


def recommend(labels: Sequence[tuple[Candidates, TrainingData]], frozen: Choice | None = None) -> Choice:
    """Choose a method, given each label's candidates and the data whose validation groups rank them.

    When fine-tuning, `frozen` is the choice among the frozen heads, which was made on more rows.
    """
    first_data, names = labels[0][1], list(labels[0][0])
    criterion = first_data.criterion
    problems: list[Problem] = []
    for candidates, data in labels:
        predictions = {name: validation_predictions(candidates[name], data, criterion) for name in names}
        problems.append((predictions, data.validation[criterion.validation]))

    def rank(name: str) -> tuple[float, bool, float]:
        """ERM wins an exact tie."""
        rescored = [rescore(candidates[name], data, criterion) for candidates, data in labels]
        score = sum(candidate.score for candidate in rescored)
        return round(score, 9), name == "erm", sum(candidate.group_mean for candidate in rescored)

    highest = max(names, key=rank)
    if criterion.select != "auto":
        return Choice(highest, tied_with(highest, problems, criterion.select), "score")

    is_inferred = any(data.selected_on == "inferred-groups" for _, data in labels)
    trains_on_attributes = first_data.train.subgroups != [{}]
    validates_on_attributes = first_data.selected_on == "attributes"
    preferred: tuple[str, ...] = WITH_INFERRED_GROUPS if is_inferred else WITH_CLASSES
    if trains_on_attributes or validates_on_attributes:
        preferred = WITH_ATTRIBUTES if trains_on_attributes else WITH_VALIDATION_ATTRIBUTES
    proven = [frozen.recommended] if frozen and frozen.basis == "evidence" else []
    safe = next((name for name in (*proven, *preferred) if name in names), highest)
    others = [name for name in names if name != safe]
    if not validates_on_attributes and (is_inferred or trains_on_attributes):
        # Rows that follow a shortcut favour a model that follows it too, so without attributes they are no evidence.
        return Choice(safe, others, "prudence" if trains_on_attributes else "bet")

    # Bonferroni's correction keeps the chance of leaving the safe method by luck the same for any number of methods.
    needed = ndtri(1 - ALPHA / 2 / max(1, len(others)))
    rivals = [name for name in others if all(may_replace(models[name], models[safe], data) for models, data in labels)]
    better = [name for name in rivals if standardised_lead(name, safe, problems) > needed]
    best = max(better, key=rank, default=safe)
    basis: Basis = "evidence" if better or safe in proven else "prudence" if safe in preferred else "score"
    if basis == "prudence":  # the safe method was not picked for its score, so its own leads need no correction
        needed = ndtri(1 - ALPHA / 2)
    tied = [name for name in names if name != best and standardised_lead(best, name, problems) <= needed]
    return Choice(best, tied, basis)


def has_skill(candidates: Candidates, data: TrainingData) -> bool:
    """Return whether any of these models beats guessing, on average over the inferred groups.

    If none does, the weak model has found the class itself, and its errors are wrong labels or hopeless images.
    """
    chance = 1 / len(data.train.classes)
    scores = (rescore(candidate, data, data.criterion).group_mean for candidate in candidates.values())
    return max(scores, default=0) >= chance + MIN_SKILL * (1 - chance)
