"""Reading labels, and choosing the positive class."""

import re
from collections.abc import Iterable
from itertools import islice

import pandas as pd

from unskew import feedback
from unskew.data.cells import category, map_distinct
from unskew.data.shaping import list_counts, map_flag, match_value
from unskew.data.tables import Table, normalize
from unskew.errors import UnskewError, did_you_mean, listing, quoted

POSITIVE_WORDS = ("1", "+1", "true", "yes", "y", "t", "positive", "pos", "+", "present", "abnormal", "malignant")
NEGATIVE_WORDS = ("0", "-1", "false", "no", "negative", "neg", "absent", "normal", "benign", "healthy", "control")
_MAX_SUGGESTED_MERGES = 20  # in one message
_SEPARATOR = r"""\s*(?:[,;:/\\|+&\[\](){}'"\t\n、·•]|\s(?:and|with|-)\s)\s*"""
MISSING_MARKERS = ("na", "n/a", "<na>", "nan", "null", "?", "#n/a", "#div/0!", "#name?", "#num!", "#ref!", "#value!")


def default_positive(classes: Iterable[str]) -> str:
    """Guess the positive class: X if there is a "not X", else a name like "yes", else the last not like "no"."""
    names = sorted(classes)
    by_folded = {normalize(name): name for name in names}
    negated = [name for name in names if normalize(f"not {name}") in by_folded or normalize(f"no {name}") in by_folded]
    affirmed = [by_folded[word] for word in POSITIVE_WORDS if word in by_folded]
    return (negated or affirmed or [name for name in names if normalize(name) not in NEGATIVE_WORDS] or names)[-1]


def require_labels(table: Table, column: str) -> None:
    """Raise an error for blank labels: only the user knows whether a blank means "no" or "not assessed"."""
    labels = table.values(column)
    if (blank := labels == "").any():
        raise UnskewError(
            f"{table.locate(blank)}: the label is blank. {column} holds: {list_counts(labels)}. Drop those rows with "
            f"{map_flag(column, 'blank=drop')}, or give them a class, as in {map_flag(column, 'blank=0')}."
        )


def read_labels(table: Table, column: str) -> pd.Series:
    """Return the labels, and raise an error if a class is spelled in two ways."""
    labels = table.values(column)
    if variants := other_spellings(labels):
        named, flag = describe_spellings(column, variants)
        raise UnskewError(
            f"{table.locate(labels.isin(variants))}: {named}. If they are one class, add {flag}; "
            "if they are two, give one of them another name in the same way."
        )
    for marker in (label for label in classes_of(labels) if normalize(label) in MISSING_MARKERS):
        feedback.warn(
            f'{table.locate(labels == marker)}: the label "{marker}" counts as a class. '
            f"If it stands for a missing label, add {map_flag(column, f'{marker}=drop')}."
        )
    return labels


def other_spellings(values: pd.Series) -> dict[str, str]:
    """Map each value that differs only in case or spacing from a more common value to that value."""
    usual: dict[str, str] = {}
    spellings = {value: usual.setdefault(normalize(value), value) for value in values.value_counts().index.tolist()}
    return {rare: common for rare, common in spellings.items() if rare != common}


def describe_spellings(column: str, variants: dict[str, str]) -> tuple[str, str]:
    """Return a description of the result of `other_spellings`, and the --map flag that merges the spellings."""
    named = listing((f'"{rare}" beside "{usual}"' for rare, usual in variants.items()), most=4)
    return f"{column} has {named}", map_flag(
        column, ",".join(map("=".join, islice(variants.items(), _MAX_SUGGESTED_MERGES)))
    )


def classes_of(labels: pd.Series) -> list[str]:
    """Return the distinct non-blank labels, sorted."""
    return sorted(set(labels.unique()) - {""})


def listed_classes(label: str) -> list[str]:
    """Return the classes that a cell such as Edema|Effusion lists."""
    return [category(part) for part in label.split("|")]


def find_positive(typed: str, classes: list[str], table_name: str) -> str:
    """Return the class that --positive names, as the table spells it."""
    known = sorted({finding for label in classes for finding in listed_classes(label)})
    positive = match_value(typed, known)
    if positive is None:
        raise UnskewError(
            f"--positive {typed} is not a label in {table_name}. "
            f"The labels are: {quoted(known, most=20)}.{did_you_mean(typed, known)}"
        )
    return positive


def warn_of_listed_positive(labels: pd.Series, column: str, typed: str | None) -> None:
    """Warn of labels such as `COVID-19, ARDS`, which list the positive class but count as negative.

    Only `|` is taken as a separator, because a comma or a slash can be part of one class's name.
    """
    if typed is None:
        return
    classes = classes_of(labels)
    positive = match_value(typed, {finding for label in classes for finding in listed_classes(label)}) or category(
        typed
    )
    item = re.compile(rf"(?:^|{_SEPARATOR}){re.escape(normalize(positive))}(?:$|{_SEPARATOR})")
    folded = {normalize(label) for label in classes}

    def lists_positive(label: str) -> bool:
        words = normalize(label).split()  # a space separates only where every word is a class
        return bool(item.search(normalize(re.sub(r"[\t\n]", ",", label)))) or (
            normalize(positive) in words and folded >= {*words}
        )

    if listed := [label for label in classes if positive not in listed_classes(label) and lists_positive(label)]:
        feedback.warn(
            f'{labels.isin(listed).sum():,} rows list "{positive}" with other text, and count as negative: '
            f"{list_counts(labels[labels.isin(listed)])}. If they are positive, add "
            f"{map_flag(column, ','.join(f'{label}={positive}' for label in listed))}."
        )


def needs_one_vs_rest(classes: list[str]) -> bool:
    """Return whether --positive has to merge the other classes into one negative class."""
    return len(classes) > 2 or any("|" in label for label in classes)


def one_vs_rest(labels: pd.Series, positive: str) -> pd.Series:
    """Relabel each non-blank cell as `positive` if it lists that class, and as `not positive` otherwise."""
    return map_distinct(
        labels, lambda label: label and (positive if positive in listed_classes(label) else f"not {positive}")
    )


def apply_positive(labels: pd.Series, typed: str | None, table_name: str) -> tuple[pd.Series, str | None]:
    """Return the labels after --positive, and the positive class as the table spells it."""
    classes = classes_of(labels)
    if typed is None:
        if listed := [label for label in classes if "|" in label]:
            feedback.warn(
                f'Labels such as "{listed[0]}" list several classes, and each list counts as a class of its own. '
                "--positive CLASS sets one class against the rest."
            )
        return labels, None
    positive = find_positive(typed, classes, table_name)
    if not needs_one_vs_rest(classes):
        return labels, positive
    rest = {finding for label in classes for finding in listed_classes(label)} - {positive}
    feedback.note(f'--positive sets "{positive}" against the rest: {quoted(sorted(rest), most=20)}.')
    return one_vs_rest(labels, positive), positive
