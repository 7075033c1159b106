"""Listing the image files that a table, a folder, a single path or a template such as '*/{image_id}.jpg' refers to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from unskew.data.cells import blanks
from unskew.data.settings import DataSettings, PredictionSettings
from unskew.errors import UnskewError, listing
from unskew.images.decoding import IMAGE_SUFFIXES
from unskew.images.dicom import is_dicom
from unskew.images.sources import ImageFiles, ImageSource
from unskew.io.folders import images_under, walk
from unskew.io.shaping import require_filled
from unskew.io.tables import Table, TableSource, path_or_frame, read_table

IMAGE_ROOT = "image_root"
_ABSOLUTE = r"(?:/|[A-Za-z]:/)"

Generated = Callable[[pd.Series], ImageSource | None]

_FIELD = re.compile(r"\{([^{}]+)\}")
_WILDCARD = re.compile(r"(\*\*/|\*+)(?![^{}]*\})")


@dataclass(frozen=True)
class TablePaths:
    """A table's image paths, the folder that they are relative to, and their column (None for a template)."""

    paths: pd.Series
    root: Path
    column: str | None


def find_images(
    source: TableSource,
    *,
    image: str | None = None,
    root: str | Path | None = None,
    allow_missing: bool = False,
) -> tuple[list[str], ImageFiles]:
    """Return the images of a folder, a table or one file, as paths to display and as a source to read."""
    source = path_or_frame(source)
    path = Path() if isinstance(source, pd.DataFrame) else Path(source).expanduser()
    if not path.exists():
        raise UnskewError(f"There is no file or folder {path}.")
    if is_table(source):
        table = read_table(source)
        listed = table_paths(table, image, root, path.parent, allow_missing=allow_missing)
        return listed.paths.tolist(), image_files(listed.paths, listed.root)
    for flag, value in (("--image", image), ("--root", root)):
        if value is not None:
            raise UnskewError(f"{flag} is for a table, and {path} is not one. Leave it out.")
    shown, start = (images_under(path), path) if path.is_dir() else ([path.name], path.parent)
    return shown, image_files(pd.Series(shown, dtype="str"), start.resolve())


def is_table(source: TableSource) -> bool:
    """Return whether `source` is a table, and not a folder or one image."""
    source = path_or_frame(source)
    if isinstance(source, pd.DataFrame):
        return True
    path = Path(source).expanduser()
    return path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES and not is_dicom(path)


def table_paths(
    table: Table, image: str | None, root: str | Path | None, default_root: Path, *, allow_missing: bool = False
) -> TablePaths:
    """Return the paths that --image names. They are relative to --root, the table's `image_root`, or `default_root`."""
    start = Path(root or default_root).expanduser().resolve()
    if not start.is_dir():
        raise UnskewError(f"--root {root} is not a folder. Give the folder where the table's paths start.")
    root_column = table.find(IMAGE_ROOT) if root is None else None
    roots = table.cells[root_column].unique() if root_column else []
    if len(roots) == 1:
        start = (start / roots[0]).resolve()
    if image is not None and is_template(image) and table.find(image) is None:
        return TablePaths(fill_template(table, image, start, allow_missing=allow_missing), start, None)
    column = table.column(image or _default_column(table), "--image")
    paths = table.cells[column].str.replace("\\", "/", regex=False)
    require_filled(table, column)
    if column in table.images:
        folder, names = table.images[column].extract()
        extracted = pd.Series(names, index=table.all_lines, dtype=paths.dtype)[paths.index]
        if any(names):  # a row with no bytes only refers to a file
            return TablePaths(extracted.mask(extracted == "", image_files(paths, start).paths), folder, column)
    if root_column and len(roots) > 1:  # the table joins the splits.csv files of several runs
        row_roots = table.cells[root_column]
        paths = paths.where(paths.str.match(_ABSOLUTE) | (row_roots == ""), row_roots + "/" + paths)
    return TablePaths(paths, start, column)


def _default_column(table: Table) -> str:
    """Return `path`, or else the column that holds images, which must be called `image` if there are several."""
    if table.find("path") or not table.images:
        return "path"
    return next(iter(table.images)) if len(table.images) == 1 else "image"


def table_images(
    table: Table, settings: DataSettings | PredictionSettings, default_root: Path, generated: Generated = lambda _: None
) -> ImageSource:
    """Return the images of a table's rows. `generated` returns those of paths that name a synthetic benchmark's."""
    listed = table_paths(table, settings.image, settings.root, default_root, allow_missing=True)
    return generated(listed.paths) or image_files(listed.paths, listed.root)


def image_files(paths: pd.Series, root: Path) -> ImageFiles:
    """Return a source for these paths, resolving relative ones against `root`. No file is opened."""
    absolute = paths.where(paths.str.match(_ABSOLUTE), root.as_posix().rstrip("/") + "/" + paths)
    return ImageFiles(absolute.to_numpy(dtype=object))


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
        for pattern in patterns:
            if matched := [path for path in candidates[row[anchor]] if pattern.fullmatch(given + path)]:
                return matched
        return []

    filled = _fill(table, template)
    # If allowed, a row with no match keeps its pattern as its path, and is later reported as a missing file.
    files = [matches(row) or [pattern] * allow_missing for row, pattern in zip(rows, filled, strict=True)]
    paths = pd.Series(files, index=table.cells.index)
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
    paths_by_piece = defaultdict(list)
    for path in paths:
        ends = [len(path)] if at_end else range(1, len(path) + 1)
        for piece in {path[max(end - length, 0) : end] for end in ends for length in lengths} & pieces:
            paths_by_piece[piece].append(path)
    return paths_by_piece


def _pattern(wildcards: list[str], star: str) -> re.Pattern[str]:
    """Return a regex for a row's pieces and a path, joined by NUL. Backreferences let one regex serve all rows."""
    pieces = "".join(f"(?P<p{index}>[^\0]*)\0" for index in range(len(wildcards) + 1))
    between = ["", *("(?:.*/)?" if wildcard == "**/" else star for wildcard in wildcards)]
    return re.compile(pieces + "".join(f"{gap}(?P=p{index})" for index, gap in enumerate(between)))
