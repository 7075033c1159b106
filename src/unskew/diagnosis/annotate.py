"""Choosing the rows to ask about, and keeping the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel

from unskew.data.cells import category, normalize
from unskew.data.dataset import Data
from unskew.diagnosis.examples import units_first
from unskew.diagnosis.image_text import ImageTextModel
from unskew.diagnosis.inference import UNKNOWN, AttributeInputs, Inference, infer
from unskew.diagnosis.ranking import FoldedRows, association
from unskew.diagnosis.vocabulary import MAX_WORD_LENGTH, USER_PROMPT
from unskew.errors import UnskewError, quoted
from unskew.metrics.groups import MISSING, Indices
from unskew.results import AnnotationSummary

ROUND = 20
MAX_VALUES = 29  # each has a key on the page
SAMPLED_SHARE = 0.25  # of the rows that a model answers, the most surprising take this share, and the rest are random
SETTLED_SHARE = 0.01  # more answers help little if the latest round changed the value of fewer rows than this
Answerer = Literal["user", "model"]


class Action(BaseModel):
    """One step of annotating, which can be undone. Rows are named by their paths, and None means "cannot tell"."""

    answers: dict[str, str | None] = {}
    source: Answerer = "user"
    added_value: str | None = None
    next_round: list[str] | None = None


@dataclass
class Annotator:
    """The state of an annotation, which follows from its `actions`."""

    data: Data
    attribute: str
    first_values: list[str]
    inputs: AttributeInputs
    seed: int = 0
    actions: list[Action] = field(default_factory=list)
    _inferences: dict[bytes, Inference | None] = field(default_factory=dict)

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The row that each path stands for. Test rows are left out, so that no action can name one."""
        rows = np.flatnonzero(self.inputs.is_usable)
        return dict(zip(self.data.rows["path"].iloc[rows], rows.tolist(), strict=True))

    @property
    def values(self) -> list[str]:
        added = [action.added_value for action in self.actions if action.added_value]
        return list(dict.fromkeys([*self.first_values, *added]))

    @property
    def round(self) -> list[int]:
        """The rows that are being asked about."""
        paths = next((action.next_round for action in reversed(self.actions) if action.next_round is not None), [])
        return [self.row_of[path] for path in paths if path in self.row_of]

    def answers(self, source: Answerer | None = None, actions: list[Action] | None = None) -> dict[int, str | None]:
        """Return each answered row's value, or only those that `source` gave. The user's outrank a model's."""
        latest: dict[int, tuple[str | None, Answerer]] = {}
        for action in sorted(self.actions if actions is None else actions, key=lambda action: action.source == "user"):
            paths = action.answers.keys() & self.row_of.keys()
            latest |= {self.row_of[path]: (action.answers[path], action.source) for path in paths}
        return {row: value for row, (value, by) in sorted(latest.items()) if source in (None, by)}

    def action(self, answers: Mapping[int, str | None], source: Answerer = "user") -> Action:
        """Return the action that gives these answers, after checking them. A value may be in any letter case."""
        by_spelling = {normalize(value): value for value in self.values} | {value: value for value in self.values}
        checked = {}
        for row, answer in answers.items():
            text = None if answer is None or pd.isna(answer) or answer == "" else category(str(answer))
            if text is not None and text not in by_spelling and normalize(text) not in by_spelling:
                raise UnskewError(f'The answer "{text}" is not one of the values: {quoted(self.values)}.')
            checked[self.data.rows["path"].iloc[row]] = text and by_spelling.get(text, by_spelling.get(normalize(text)))
        return Action(answers=checked, source=source)

    def inference(self, actions: list[Action] | None = None) -> Inference | None:
        """Return the inference from the answers so far, or from those of other `actions`."""
        codes, values = np.full(len(self.data), UNKNOWN), self.values
        for row, value in self.answers(actions=actions).items():
            codes[row] = values.index(value) if value in values else UNKNOWN
        if (key := codes.tobytes() + bytes(len(values))) not in self._inferences:
            recent = list(self._inferences.items())[-3:]
            self._inferences = dict([*recent, (key, infer(self.inputs, codes, len(values)))])
        return self._inferences[key]

    def next_rows(self, count: int, actions: list[Action] | None = None) -> list[int]:
        """Return the most useful rows that the user has not answered, in random order.

        Until two values have answers, half are each class's most surprising rows and half are random. Later they are
        the rows whose value is least sure, after any whose answer by a model the inference contradicts.
        """
        answers, inference = self.answers("user", actions), self.inference(actions)
        random = np.random.default_rng([self.seed, len(answers)])
        is_open = self.inputs.is_usable.copy()
        is_open[list(answers)] = False
        rows = random.permutation(np.flatnonzero(is_open))
        if inference is None:
            return self.sample(count, rows, share=0.5)
        doubts = np.fmin(inference.margins, np.where(inference.held_out < 0.5, inference.held_out - 1, np.nan))
        chosen = units_first(rows[np.argsort(doubts[rows], kind="stable")][: 50 * count], self.inputs.units)[:count]
        if not set(self.values) <= set(self.answers(actions=actions).values()):  # keep looking for the absent value
            chosen = np.union1d(chosen[: count // 2], self.sample(count - count // 2, np.setdiff1d(rows, chosen), 0.5))
        return random.permutation(chosen).tolist()

    def sample(self, count: int, rows: Indices, share: float) -> list[int]:
        """Return `count` of these rows, from the classes in turn: a `share` of surprising ones, and random ones."""
        random, labels = np.random.default_rng([self.seed, len(rows)]), self.inputs.labels.numpy()
        rows = random.permutation(rows)
        by_surprise = rows[np.argsort(-self.inputs.surprise[rows], kind="stable")]
        surprising = units_first(units_first(by_surprise, self.inputs.units), labels)[: int(share * count)]
        rest = units_first(units_first(rows[~np.isin(rows, surprising)], self.inputs.units), labels)
        return random.permutation(np.concatenate([surprising, rest])[:count]).tolist()

    def summary(self) -> AnnotationSummary:
        """Say how good the inference is, how strongly the attribute follows the label, and whether to go on."""
        answers, inference = self.answers(), self.inference()
        counts = {value: list(answers.values()).count(value) for value in self.values}
        summary = AnnotationSummary(
            attribute=self.attribute,
            values=self.values,
            answered=sum(counts.values()),
            counts=counts,
            model_labelled=sum(value is not None for value in self.answers("model").values()),
        )
        if inference is None:
            return summary
        usable = self.inputs.is_usable
        folded = FoldedRows.of(self.inputs.labels.numpy()[usable], self.inputs.units[usable], 0)
        figures = {
            "accuracy": inference.accuracy,
            "accuracy_interval": inference.interval,
            "beats_chance": inference.beats_chance,
            "association": association(inference.values[usable], folded).value if inference.beats_chance else None,
            "more_would_help": not (inference.beats_chance and all(counts.values()) and self._has_settled(inference)),
        }
        return summary.model_copy(update=figures)

    def _has_settled(self, inference: Inference) -> bool:
        """Return whether the latest finished round changed the inferred value of few rows."""
        starts = [index for index, action in enumerate(self.actions) if action.next_round is not None]
        earlier = self.inference(self.actions[: starts[-2] + 1]) if len(starts) > 1 else None
        return earlier is not None and (earlier.values != inference.values).mean() < SETTLED_SHARE

    def finishing_round(self, answers: Mapping[int, str | None], count: int) -> Action:
        """Return the action that gives these answers, and then asks about `count` more rows."""
        action = self.action(answers)
        rows = self.next_rows(count, [*self.actions, action]) if count > 0 else []
        return action.model_copy(update={"next_round": self.data.rows["path"].iloc[rows].tolist()})


def answer_by_words(annotator: Annotator, model: ImageTextModel, count: int) -> Action:
    """Let an image-text model choose a value for a sample of the rows that have no answer."""
    rows = np.setdiff1d(np.flatnonzero(annotator.inputs.is_usable), list(annotator.answers()))
    rows = np.array(annotator.sample(count, rows, SAMPLED_SHARE), dtype=np.intp)
    if not len(rows):
        return Action(source="model")
    texts = [USER_PROMPT.format(value) for value in annotator.values]
    similarities = model.similarities(annotator.data.images.take(rows), texts)
    chosen = (similarities - similarities.mean(axis=0)).argmax(axis=1)  # some texts are closer to every image
    return annotator.action(dict(zip(rows.tolist(), np.take(annotator.values, chosen), strict=True)), "model")


def checked_values(values: Sequence[str]) -> list[str]:
    """Return an attribute's values as a table will spell them, or raise an error if it could not tell them apart."""
    spelled = [category(" ".join(value.split())) for value in values]
    if "" in spelled or MISSING in spelled or max(map(len, spelled), default=0) > MAX_WORD_LENGTH:
        raise UnskewError(f"A value cannot be blank, or longer than {MAX_WORD_LENGTH} characters.")
    if len(set(map(normalize, spelled))) < len(spelled):
        raise UnskewError(f"These values repeat one, apart from letter case or spacing: {quoted(spelled)}.")
    if not 2 <= len(spelled) <= MAX_VALUES:
        raise UnskewError(f"--values takes 2 to {MAX_VALUES} values, with commas between, as in --values ruler,none.")
    return spelled
