"""The classes of a label, and which of two is the positive one."""

import re
import shlex
from collections.abc import Sequence

import pandas as pd

from unskew.data.cells import normalize
from unskew.errors import UnskewError, quoted

POSITIVE_WORDS = ("1", "+1", "true", "yes", "y", "t", "positive", "pos", "+", "present", "abnormal", "malignant")
NEGATIVE_WORDS = ("0", "-1", "false", "no", "negative", "neg", "absent", "normal", "benign", "healthy", "control")
NEGATIONS = ("not", "no", "non", "without")
_UNREMARKABLE = (*NEGATIVE_WORDS, "well", "ok", "none")
_SYMBOL_PAIRS = {"1": ("0", "-1"), "+1": ("0", "-1"), "y": ("n",), "t": ("f",), "+": ("-",)}  # 1 beside 2 says nothing


def evident_positive(classes: Sequence[str]) -> str | None:
    """Return the class of two that their names show to be the positive one, or None, as for melanoma and nevus."""
    if len(classes) != 2:
        return None
    positives = [name for name, other in (classes, classes[::-1]) if _is_positive_beside(name, other)]
    return positives[0] if len(positives) == 1 else None


def _is_positive_beside(name: str, other: str) -> bool:
    if normalize(other) in _UNREMARKABLE or normalize(other) in _SYMBOL_PAIRS.get(normalize(name), ()):
        return True
    if normalize(name) in POSITIVE_WORDS and normalize(name) not in _SYMBOL_PAIRS:
        return True
    words, other_words = words_of(name), words_of(other)
    starts_with_negation = len(other_words) > 1 and other_words[0] in NEGATIONS
    return starts_with_negation or "".join(other_words) in ("".join([word, *words]) for word in NEGATIONS)


def default_positive(classes: Sequence[str]) -> str:
    """Return the class that scores are reported for: the evident positive one, or else the last in sorted order."""
    return evident_positive(classes) or max(classes)


def unknown_positive(reason: str, classes: Sequence[str]) -> UnskewError:
    """Return the error for a result that depends on which of two classes is the positive one."""
    first, second = (f"--positive {shlex.quote(name)}" for name in classes)
    return UnskewError(f"{reason}, and the labels {quoted(classes)} do not say which that is. Add {first} or {second}.")


def words_of(name: str) -> list[str]:
    """Split a name into words, so that `Lung opacity`, `lung_opacity` and `LungOpacity` are alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", normalize(spaced))


def other_spellings(values: pd.Series) -> dict[str, str]:
    """Map each value that differs only in case or spacing from a more common value to that value."""
    usual: dict[str, str] = {}
    by_count = values.value_counts(sort=False).sort_values(ascending=False, kind="stable").index.tolist()
    spellings = {value: usual.setdefault(normalize(value), value) for value in by_count}
    return {rare: common for rare, common in spellings.items() if rare != common}


def classes_of(labels: pd.Series) -> list[str]:
    """Return the distinct non-blank labels, sorted."""
    return sorted(set(labels.unique()) - {""})
