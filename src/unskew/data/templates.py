"""Paths built from columns, as in --image '*/{image_id}.jpg'."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from unskew.data.cells import blanks
from unskew.data.folders import walk
from unskew.data.shaping import require_filled
from unskew.data.tables import Table
from unskew.errors import UnskewError, listing

_FIELD = re.compile(r"\{([^{}]+)\}")
_WILDCARD = re.compile(r"(\*\*/|\*+)(?![^{}]*\})")


def is_template(spec: str) -> bool:
    """Return whether --image names columns in braces."""
    return _FIELD.search(spec) is not None


def fill_template(table: Table, template: str, root: Path, *, allow_missing: bool = False) -> pd.Series:
    """Return one path per row. If the template has a `*`, each row must match exactly one file under `root`."""
    template = template.replace("\\", "/")
    parts = _WILDCARD.split(template)
    pieces = [_fill(table, part) for part in parts[::2]]
    if len(pieces) == 1:
        return pieces[0]
    rows = list(zip(*(piece.tolist() for piece in pieces), strict=True))
    start = re.split(r"[*{]", template)[0]
    start = start[: start.rfind("/") + 1]
    # The files are indexed by the part of the template that varies most between rows.
    anchor = max(range(len(pieces)), key=lambda index: pieces[index].nunique())
    candidates = _containing(walk(root / start, start), set(pieces[anchor]), at_end=anchor == len(pieces) - 1)
    # A `*` first matches within one folder, as in a shell. It matches across folders only if that finds nothing.
    patterns = [_pattern(parts[1::2], star) for star in ("[^/]*", ".*")]

    def matches(row: tuple[str, ...]) -> list[str]:
        given = "\0".join([*row, ""])
        found = ([path for path in candidates[row[anchor]] if pattern.fullmatch(given + path)] for pattern in patterns)
        return next(filter(None, found), [])

    filled = _fill(table, template)
    # If allowed, a row with no match keeps its pattern as its path, and is later reported as a missing file.
    found = [matches(row) or [pattern] * allow_missing for row, pattern in zip(rows, filled, strict=True)]
    paths = pd.Series(found, index=table.cells.index)
    counts = paths.map(len)
    if (counts != 1).any():
        first = int((counts != 1).argmax())
        wanted = filled.iloc[first]
        if counts.iloc[first]:
            raise UnskewError(
                f"{table.locate(counts > 1)}: {wanted} matches {counts.iloc[first]} files under {root}: "
                f"{listing(sorted(paths.iloc[first]), most=4)}. Make --image narrower, so that it matches one."
            )
        raise UnskewError(
            f"{table.locate(counts == 0)}: no file under {root} matches {wanted}. "
            "Check --image and --root, or leave these rows out with --skip-unreadable."
        )
    return paths.str[0].astype("str")


def _fill(table: Table, text: str) -> pd.Series:
    filled = blanks(table.cells.index)
    for index, part in enumerate(_FIELD.split(text)):
        if index % 2 == 0:
            filled += part
            continue
        column = table.column(part, "--image")
        require_filled(table, column)
        filled += table.cells[column].str.replace("\\", "/", regex=False)
    return filled


def _containing(paths: Iterator[str], pieces: set[str], *, at_end: bool) -> defaultdict[str, list[str]]:
    """Return the paths that contain each piece, in one pass over the paths."""
    lengths = {len(piece) for piece in pieces}
    found = defaultdict(list)
    for path in paths:
        ends = [len(path)] if at_end else range(1, len(path) + 1)
        for piece in {path[max(end - length, 0) : end] for end in ends for length in lengths} & pieces:
            found[piece].append(path)
    return found


def _pattern(wildcards: list[str], star: str) -> re.Pattern[str]:
    """Return a regex for a row's pieces and a path, joined by NUL. Backreferences let one regex serve all rows."""
    pieces = "".join(f"(?P<p{index}>[^\0]*)\0" for index in range(len(wildcards) + 1))
    between = ["", *("(?:.*/)?" if wildcard == "**/" else star for wildcard in wildcards)]
    return re.compile(pieces + "".join(f"{gap}(?P=p{index})" for index, gap in enumerate(between)))
