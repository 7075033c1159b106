"""The error raised for a user's mistake, and helpers for writing its messages."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class UnskewError(ValueError):
    """A problem that the user can fix. The message says what, where and what to do; the command exits with 2."""


class GatedDataError(UnskewError):
    """A data set is missing, and its licence requires the user to download it."""


def listing(values: Iterable[object], most: int = 12, separator: str = ", ") -> str:
    """Join the first `most` values for a message, and say how many more there are."""
    texts = [str(value) for value in values]
    shown = separator.join(texts[:most])
    return shown if len(texts) <= most else f"{shown}{separator}and {len(texts) - most:,} more"


def quoted(values: Iterable[object], most: int = 12) -> str:
    """Return a `listing` of the user's values in quotes, since a value may itself contain a comma."""
    return listing((f'"{value}"' for value in values), most)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known name of which `word` is most likely a misspelling, if any."""
    by_folded = {name.casefold(): name for name in known}
    matches = difflib.get_close_matches(word.casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return a suggestion to append to a message, or an empty string if no known name is close."""
    match = nearest(word, known, cutoff)
    return f" Did you mean {match}?" if match else ""


def import_extra(module: str, *, extra: str, needed_for: str) -> ModuleType:
    """Import an optional library, or raise an error that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UnskewError(
            f'{needed_for} needs the "{extra}" extra ({module} could not be imported). '
            f'In unskew\'s folder, run: pip install ".[{extra}]"'
        ) from error
