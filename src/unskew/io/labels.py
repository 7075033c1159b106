"""Reading labels from a table, and setting the positive class against the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

import pandas as pd

from unskew import feedback
from unskew.data.cells import category, map_distinct, map_flag, normalize
from unskew.data.labels import NEGATIONS, classes_of, other_spellings, words_of
from unskew.errors import UnskewError, did_you_mean, listing, quoted
from unskew.io.lists import cells_that_list
from unskew.io.shaping import DROP, list_counts, match_value
from unskew.io.tables import Table

SCORE_WORDS = ("p", "pr", "prob", "proba", "probability", "score", "logit", "pred", "prediction", "class", "y")
_MAX_SUGGESTED_MERGES = 20  # in one message
MISSING_MARKERS = ("na", "n/a", "<na>", "nan", "null", "?", "#n/a", "#div/0!", "#name?", "#num!", "#ref!", "#value!")


@dataclass(frozen=True)
class Labels:
    """The labels of a table's rows, and the headers of the columns that they came from."""

    values: pd.Series  # for multi-label data, each row's rarest finding
    columns: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # before --positive merges any
    positive: str | None = None
    findings: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def column(self) -> str | None:
        """The column of a single label."""
        return self.columns[0] if self.columns and self.findings.empty else None


def class_named_in(column: str, classes: Sequence[str]) -> str | None:
    """Return the class that a header such as `p_melanoma` names, or None if it names none or several."""
    words = words_of(column)
    spans = {(start, end): "".join(words[start:end]) for end in range(len(words) + 1) for start in range(end)}
    matches = []
    for name in classes:
        letters = "".join(words_of(name))
        is_generic = len(letters) <= 2 or letters.isdigit()  # model_0 and score_no_flips name no class
        for (start, end), text in spans.items():
            if text == letters and (not is_generic or {*words[:start], *words[end:]} <= {*SCORE_WORDS}):
                matches.append((name, set(range(start, end))))
    names = {name for name, span in matches if not any(span < longer for _, longer in matches)}
    return names.pop() if len(names) == 1 else None


def scored_class(column: str, classes: Sequence[str]) -> str | None:
    """Return the class that a column of scores is named after. Of two classes, `p_not_X` is the other one."""
    negated = {f"{word} {name}": name for name in classes for word in NEGATIONS}
    spelled_out = {tuple(words_of(name)) for name in classes}
    negated = {phrase: name for phrase, name in negated.items() if tuple(words_of(phrase)) not in spelled_out}
    name = class_named_in(column, [*classes, *negated])
    if name is None or name in classes:
        return name
    others = [other for other in classes if other != negated[name]]
    return others[0] if len(others) == 1 else None


def require_labels(table: Table, column: str) -> None:
    """Raise an error for blank labels: only the user knows whether a blank means "no" or "not assessed"."""
    labels = table.values(column)
    if (blank := labels == "").any():
        raise UnskewError(
            f"{table.locate(blank)}: the label is blank. {column} holds: {list_counts(labels)}. Drop those rows with "
            f"{map_flag(column, 'blank=drop')}, or give them a class, as in {map_flag(column, 'blank=0')}."
        )


def read_labels(table: Table, column: str, positive: str | None, other_classes: Sequence[str] = ()) -> Labels:
    """Read a column of classes, and apply --positive. `other_classes` are known to exist, though no row has them."""
    cells = table.values(column)
    _check_spellings(table, column, cells)
    cells = split_at_positive(cells, column, positive)
    classes = sorted({*classes_of(cells), *other_classes})
    if positive is None:
        if listed := [label for label in classes if "|" in label]:
            feedback.warn(
                f'Labels such as "{listed[0]}" list several classes, and each list counts as a class of its own. '
                "--positive CLASS sets one class against the rest."
            )
        return Labels(cells, [column], classes)
    names = names_in(classes)
    match = match_value(positive, names)
    if match is None:
        raise UnskewError(
            f"--positive {positive} is not a label in {table.name}. "
            f"The labels are: {quoted(names, most=20)}.{did_you_mean(positive, names)}"
        )
    if needs_one_vs_rest(classes):
        rest = [name for name in names if name != match]
        feedback.note(f'--positive sets "{match}" against the rest: {quoted(rest, most=20)}.')
        cells = one_vs_rest(cells, match)
    return Labels(cells, [column], classes, match)


def _check_spellings(table: Table, column: str, labels: pd.Series) -> None:
    """Raise an error if a class is spelled in two ways, and warn of a class that may stand for a missing label."""
    if variants := other_spellings(labels):
        named = listing((f'"{rare}" beside "{usual}"' for rare, usual in variants.items()), most=4)
        flag = map_flag(column, ",".join(map("=".join, islice(variants.items(), _MAX_SUGGESTED_MERGES))))
        raise UnskewError(
            f"{table.locate(labels.isin(variants))}: {column} has {named}. If they are one class, add {flag}; "
            "if they are two, give one of them another name in the same way."
        )
    for marker in (label for label in classes_of(labels) if normalize(label) in MISSING_MARKERS):
        feedback.warn(
            f'{table.locate(labels == marker)}: the label "{marker}" counts as a class. '
            f"If it stands for a missing label, add {map_flag(column, f'{marker}=drop')}."
        )


def listed_classes(label: str) -> list[str]:
    """Return the classes that a cell such as Edema|Effusion lists."""
    return [category(part) for part in label.split("|")]


def names_in(labels: Iterable[str]) -> list[str]:
    """Return the distinct classes that these labels list, sorted."""
    return sorted({name for label in labels for name in listed_classes(label)})


def split_at_positive(cells: pd.Series, column: str, typed: str | None, known: Sequence[str] = ()) -> pd.Series:
    """Rewrite the cells that list the positive class, such as `COVID-19, ARDS`, with | between their items.

    `known` are further classes. Raise an error for a cell such as `Nodule/Mass`, which may be a class of its own.
    """
    if typed is None:
        return cells
    classes = sorted({*classes_of(cells), *known})
    positive = match_value(typed, names_in(classes)) or category(typed)
    lists, unclear = cells_that_list(positive, classes, column)
    pending = {label for label in classes_of(cells) if positive not in listed_classes(label)}
    if unclear := [label for label in unclear if label in pending]:
        as_positive, as_negative, as_unknown = (
            map_flag(column, ",".join(f"{label}={name}" for label in unclear))
            for name in (positive, f"not {positive}", DROP)
        )
        raise UnskewError(
            f'{column} has cells that may or may not mean "{positive}": {list_counts(cells[cells.isin(unclear)])}. '
            f"If they are positive, add {as_positive}. If they are negative, add {as_negative}. "
            f"To leave them out, add {as_unknown}."
        )
    rewritten = {label: "|".join(items) for label, items in lists.items() if label in pending}
    if (rows := cells.isin(rewritten)).any():
        feedback.note(
            f'{rows.sum():,} rows list "{positive}" in {column}, and count as positive: {list_counts(cells[rows])}.'
        )
    return map_distinct(cells, lambda label: rewritten.get(label, label))


def needs_one_vs_rest(classes: list[str]) -> bool:
    """Return whether --positive has to merge the other classes into one negative class."""
    return len(classes) > 2 or any("|" in label for label in classes)


def one_vs_rest(labels: pd.Series, positive: str) -> pd.Series:
    """Relabel each non-blank cell as `positive` if it lists that class, and as `not positive` otherwise."""
    return map_distinct(
        labels, lambda label: label and (positive if positive in listed_classes(label) else f"not {positive}")
    )
