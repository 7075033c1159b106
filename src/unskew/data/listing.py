"""Which image files a table, a folder or a single path stands for."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from unskew.data.decoding import IMAGE_SUFFIXES
from unskew.data.dicom import is_dicom
from unskew.data.folders import images_under
from unskew.data.shaping import require_filled
from unskew.data.sources import ImageFiles
from unskew.data.tables import Table, read_table
from unskew.data.templates import fill_template, is_template
from unskew.errors import UnskewError

IMAGE_ROOT = "image_root"
_ABSOLUTE = r"(?:/|[A-Za-z]:/)"


@dataclass(frozen=True)
class TablePaths:
    """A table's paths with forward slashes, the folder where they start, and their column unless a template."""

    paths: pd.Series
    root: Path
    column: str | None


def find_images(
    source: str | Path, *, image: str | None = None, root: str | Path | None = None, allow_missing: bool = False
) -> tuple[list[str], ImageFiles]:
    """The images of a folder, a table or one file: their paths as they should be shown, and the files."""
    path = Path(source).expanduser()
    if not path.exists():
        raise UnskewError(f"There is no file or folder {path}.")
    if path.is_file() and path.suffix.lower() not in IMAGE_SUFFIXES and not is_dicom(path):
        found = table_paths(read_table(path), image, root, path.parent, allow_missing=allow_missing)
        return found.paths.tolist(), image_files(found.paths, found.root)
    for flag, value in (("--image", image), ("--root", root)):
        if value is not None:
            raise UnskewError(f"{flag} is for a table, and {path} is not one. Leave it out.")
    shown, start = (images_under(path), path) if path.is_dir() else ([path.name], path.parent)
    return shown, image_files(pd.Series(shown, dtype="str"), start.resolve())


def table_paths(
    table: Table, image: str | None, root: str | Path | None, beside: Path, *, allow_missing: bool = False
) -> TablePaths:
    """Follow --image. Paths start at --root, else at the table's `image_root`, else in the folder `beside`."""
    start = Path(root or beside).expanduser().resolve()
    if not start.is_dir():
        raise UnskewError(f"--root {root} is not a folder. Give the folder where the table's paths start.")
    stated = table.find(IMAGE_ROOT) if root is None else None
    roots = table.cells[stated].unique() if stated else []
    if len(roots) == 1:
        start = (start / roots[0]).resolve()
    if image is not None and is_template(image) and table.find(image) is None:
        return TablePaths(fill_template(table, image, start, allow_missing=allow_missing), start, None)
    column = table.column(image or "path", "--image")
    paths = table.cells[column].str.replace("\\", "/", regex=False)
    require_filled(table, column)
    if stated and len(roots) > 1:  # the tables of several runs, joined
        own = table.cells[stated]
        paths = paths.where(paths.str.match(_ABSOLUTE) | (own == ""), own + "/" + paths)
    return TablePaths(paths, start, column)


def image_files(paths: pd.Series, root: Path) -> ImageFiles:
    """The files at these paths, of which the relative ones start at `root`. None is opened."""
    absolute = paths.where(paths.str.match(_ABSOLUTE), root.as_posix().rstrip("/") + "/" + paths)
    return ImageFiles(absolute.to_numpy(dtype=object))
