"""Formatting of numbers and names, shared by the page and the terminal."""

import re
from collections.abc import Iterable

from unskew.metrics.results import GroupSize, Interval
from unskew.metrics.rules import Rule
from unskew.metrics.verdicts import Verdict
from unskew.results import ChosenSettings

UNDEFINED = "–"
RULE_NAMES: dict[Rule, str] = {
    "auto": "group-mean accuracy",
    "worst-group": "worst-group accuracy",
    "worst-class": "worst-class accuracy",
    "group-mean": "group-mean accuracy",
    "accuracy": "accuracy",
}
TIME_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))
SETTING_NAMES = {"tau": "τ =", "inverse_l1": "C =", "gamma": "γ =", "anchor": "λ ="}


def percent(fraction: float | None) -> str:
    return UNDEFINED if fraction is None else f"{fraction:.1%}"


def span(interval: Interval) -> str:
    return f"{interval[0] * 100:.1f}–{interval[1] * 100:.1f}"


def estimate(fraction: float, interval: Interval) -> str:
    """Format an accuracy and its interval for a sentence."""
    return f"{percent(fraction)} (95% interval {span(interval)})"


def points(difference: float) -> str:
    return f"{difference * 100:.1f} points"


def change(difference: float) -> str:
    """Format a signed difference in percentage points."""
    rounded = round(difference * 100, 1)
    return f"{rounded:+.1f}".replace("-", "−") if rounded else "±0.0"


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def from_units(units: int | None) -> str:
    """Return the text that follows a row count when the data has units."""
    return f" from {count(units, 'unit')}" if units else ""


def duration(seconds: float) -> str:
    """Format a duration in the largest unit that gives at least about two."""
    size, unit = next((pair for pair in TIME_UNITS if seconds >= 1.5 * pair[0]), (1, "second"))
    return count(max(1, round(seconds / size)), unit)


def joined(names: Iterable[str], word: str = "and", most: int = 4) -> str:
    """Join names as `a, b and c`, replacing those beyond `most` with a count."""
    shown = list(names)
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1:,} others"]
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)


def quoted(group: GroupSize) -> str:
    """Quote a group's name, so that a label such as `1` is not read as a number."""
    return f"“{group.name}”"


def class_names(labels: list[str]) -> str:
    return f"the class{'es' * (len(labels) > 1)} {joined(f'“{label}”' for label in labels)}"


def comparison_text(verdict: Verdict) -> str:
    """Describe the comparison behind a verdict, and what the verdict leaves out."""
    parts = []
    if verdict.gap:
        worse, better = (f" ({count(n, 'row')})" if n else "" for n in (verdict.worse_n, verdict.better_n))
        parts.append(
            f"In the class “{verdict.label}”, “{verdict.worse}”{worse} scores below “{verdict.better}”{better}."
        )
    if verdict.uncompared_classes:
        parts.append(f"No two values have enough rows in {class_names(verdict.uncompared_classes)}.")
    if verdict.small_groups:
        parts.append(f"Left out as too small: {joined(f'{quoted(g)} with {g.n:,}' for g in verdict.small_groups)}.")
    return " ".join(parts) or ("No class has two of its values." if verdict.gap is None else "No values differ.")


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def file_name(path: str) -> str:
    """Return the last part of a Windows or POSIX path."""
    last = re.split(r"[/\\]", path.rstrip("/\\"))[-1]
    return last if last.strip(".") else path


def settings_text(settings: ChosenSettings) -> str:
    """Format the tuned hyperparameters, without the trial and the epoch."""
    values = settings.model_dump(exclude={"trial", "epoch"}, exclude_none=True)
    return ", ".join(_setting(name, value) for name, value in values.items())


def _setting(name: str, value: float) -> str:
    if name == "foreground":
        return "on the foreground" if value else "on the whole image"
    if name == "repeats":
        return f"errors repeated {count(int(value), 'more time')}"
    return f"{SETTING_NAMES.get(name, name.replace('_', ' '))} {value:.3g}"
