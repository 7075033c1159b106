"""Decide which class each output of the user's own classifier stands for."""

import re
from collections.abc import Sequence

from unskew.errors import UnskewError, quoted
from unskew.feedback import note, warn


def numeric_order(classes: list[str]) -> list[str]:
    """Return the classes with their numbers compared by value, so that 2 precedes 10 and grade2 precedes grade10."""
    try:
        return sorted(classes, key=float)
    except ValueError:
        return sorted(classes, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def stated_order(given: list[str], classes: list[str]) -> list[str]:
    """Return the order that `--weights-class` gives, or else the classes sorted as text."""
    if not given:
        note(f"Taking the outputs of --weights as: {quoted(classes)}. --weights-class gives another order.")
    elif sorted(given) != classes:
        raise UnskewError(
            f"--weights-class must name each class once: {quoted(classes, 40)}. It has: {quoted(given, 40)}."
        )
    return given or classes


def more_accurate_order(classes: list[str], outputs: Sequence[int], labels: Sequence[str]) -> list[str]:
    """Return text or numeric order, whichever matches more validation `labels` to the highest-scoring `outputs`."""
    orders = {"text": classes, "numeric": numeric_order(classes)}
    correct = {
        kind: sum(order[output] == label for output, label in zip(outputs, labels, strict=True))
        for kind, order in orders.items()
    }
    best = "numeric" if correct["numeric"] > correct["text"] else "text"
    warn(
        f"The outputs of --weights could be in numeric or in text order. Of {len(labels):,} validation images, it gets "
        f"{correct['numeric']:,} right in numeric order and {correct['text']:,} in text order, so {best} order is "
        f"used: {quoted(orders[best])}. If that is wrong, give the order with --weights-class."
    )
    return orders[best]
