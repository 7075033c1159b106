"""How a report writes numbers and names."""

import re
from collections.abc import Iterable
from typing import Literal

from unskew.metrics.results import GroupSize, Interval
from unskew.metrics.rules import Rule
from unskew.results import ChosenSettings

Style = Literal["percent", "count", "score", "p-value", "points", "score-change"]

UNDEFINED = "–"
PLACES = (("top left", "top", "top right"), ("left", "centre", "right"), ("bottom left", "bottom", "bottom right"))
RULE_NAMES: dict[Rule, str] = {
    "auto": "group-mean accuracy",
    "worst-group": "worst-group accuracy",
    "worst-class": "worst-class accuracy",
    "group-mean": "group-mean accuracy",
    "accuracy": "accuracy",
}
TIME_UNITS = ((86400, "day"), (3600, "hour"), (60, "minute"))
SETTING_NAMES = {"tau": "τ =", "inverse_l1": "C =", "gamma": "γ =", "anchor": "λ ="}


def formatted(value: float, style: Style) -> str:
    if style == "points":
        return f"{_signed(value * 100, 1)} points"
    if style == "score-change":
        return _signed(value, 3)
    if style == "p-value" and value < 0.001:
        return "< 0.001"
    return format(value, {"percent": ".1%", "count": ","}.get(style, ".3f"))


def span(interval: Interval, style: Style = "percent") -> str:
    low, high = (formatted(end, style).removesuffix("%").removesuffix(" points") for end in interval)
    return f"{low} to {high}" if style in ("points", "score-change") else f"{low}–{high}"


def _signed(value: float, digits: int) -> str:
    sign = "±" if round(value, digits) == 0 else "+" if value > 0 else "−"
    return f"{sign}{abs(value):.{digits}f}"


def estimate(value: float, interval: Interval, style: Style = "percent") -> str:
    """Format a value and its interval for a sentence."""
    return f"{formatted(value, style)} (95% interval {span(interval, style)})"


def points(difference: float) -> str:
    return f"{abs(difference) * 100:.1f} points"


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


def quoted(names: Iterable[str], word: str = "and", most: int = 4) -> str:
    """Join the user's own names in quotation marks, so that a label such as `1` is not read as a number."""
    return joined((f"“{name}”" for name in names), word, most)


def images_of(group: GroupSize) -> str:
    """Describe a group, as in `images labelled “sick” with hospital “North”`."""
    values = joined((f"{name} “{value}”" for name, value in group.attributes.items()), most=len(group.attributes))
    return f"images labelled “{group.label}”" + (f" with {values}" if values else "")


def place(x: float, y: float) -> str:
    """Name a position in a picture, given as fractions from its top left."""
    return PLACES[int(3 * y)][int(3 * x)]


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
