"""The error that stands for a user's mistake, and the wording that its messages share."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UnskewError(ValueError):
    """Something the user can put right. The message says what, where and what to do; the command exits with 2."""


class GatedDataError(UnskewError):
    """A data set that the user must fetch herself is not there."""


def listing(values: Iterable[object], most: int = 12, separator: str = ", ") -> str:
    """Name some values in a message, and count the rest."""
    texts = [str(value) for value in values]
    shown = separator.join(texts[:most])
    return shown if len(texts) <= most else f"{shown}{separator}and {len(texts) - most:,} more"


def quoted(values: Iterable[object], most: int = 12) -> str:
    """Return a `listing` of the user's values in quotes, since a value may itself contain a comma."""
    return listing((f'"{value}"' for value in values), most)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The known name that `word` is most likely a slip for."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to a message, or nothing when no known name is close."""
    match = nearest(word, known, cutoff)
    return f" Did you mean {match}?" if match else ""


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnskewError(
            f'{needed_for} needs the "{extra}" extra ({module} could not be imported). '
            f'In unskew\'s folder, run: pip install ".[{extra}]"'
        ) from error
