"""Finding the images in a folder, and reading splits and classes from its layout."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from unskew import feedback
from unskew.errors import UnskewError, listing
from unskew.images.decoding import IMAGE_SUFFIXES
from unskew.images.dicom import is_dicom
from unskew.io.splits import split_named
from unskew.io.tables import Table

_SYSTEM_FILES = frozenset({"__macosx", "__pycache__", "@eadir", "thumbs.db", "desktop.ini", "dicomdir"})


def walk(folder: Path, prefix: str = "", ancestors: frozenset[Path] = frozenset()) -> Iterator[str]:
    """Yield the relative path of every file under `folder`. Follow links, and skip hidden and system files."""
    real = folder.resolve()
    if real in ancestors:  # a link that leads in a circle
        return
    try:
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_FILES]
    except OSError as error:
        raise UnskewError(f"The folder {folder} cannot be listed: {error.strerror}.") from error
    for entry in entries:
        if entry.is_dir():
            yield from walk(folder / entry.name, f"{prefix}{entry.name}/", ancestors | {real})
        else:
            yield prefix + entry.name


def images_under(folder: Path) -> list[str]:
    """Return the sorted paths of the images under `folder`, at any depth."""
    images: list[str] = []
    skipped: Counter[str] = Counter()
    for path in walk(folder):
        _, dot, ending = path.rpartition("/")[2].rpartition(".")
        suffix = f".{ending.lower()}" if dot else ""
        # A DICOM file is often named by a dotted number, or has no suffix.
        if suffix in IMAGE_SUFFIXES or (not suffix[1:].isalpha() and is_dicom(folder / path)):
            images.append(path)
        else:
            skipped[suffix or "no suffix"] += 1
    kinds = listing(f"{suffix} ({count:,})" for suffix, count in skipped.most_common())
    if not images:
        raise UnskewError(
            f"{folder} has no images{f', only these files: {kinds}' if kinds else ''}. "
            f"unskew reads {listing(sorted(IMAGE_SUFFIXES), most=20)}."
        )
    if misnamed := [path for path in images if path != _printable(path)]:
        raise UnskewError(f"{folder} has names that are not UTF-8: {listing(map(_printable, misnamed))}. Rename them.")
    if skipped:
        feedback.note(f"Skipped the files in {folder} that are not images: {kinds}.")
    return sorted(images)


def folder_table(folder: Path, *, labelled: bool) -> Table:
    """Return a table with the `path`, `split` and `label` of each image in `train/<class>/…` or `<class>/…`."""
    paths = images_under(folder)
    top_folders = {path.partition("/")[0] for path in paths if "/" in path}
    split_of = {top: split_named(top) for top in top_folders}
    # A folder called `valid` is a class, not a split, if it is next to one such as `invalid`.
    by_split = "train" in split_of.values() or (labelled and bool(top_folders) and all(split_of.values()))
    records = []
    for path in paths:
        folders = path.split("/")[:-1]
        split = split_of[folders[0]] if by_split and folders else ""
        below = folders[1:] if split else [] if by_split else folders
        records.append((path, split or ("" if labelled else "train"), below[0] if below else ""))
    cells = pd.DataFrame(records, columns=["path", "split", "label"], dtype="str")
    table = Table(str(folder), cells.set_axis(pd.RangeIndex(1, len(cells) + 1)), "image")
    return _drop_unlabelled(table) if labelled else table


def _drop_unlabelled(table: Table) -> Table:
    unlabelled = table.cells["label"] == ""
    if unlabelled.all():
        raise UnskewError(
            f"{table.name} has no folders of classes. Put the images in <class>/ or train/<class>/ folders, "
            "or give the path of a table that has a label for each."
        )
    if unlabelled.any():
        feedback.warn(
            f"Left out {unlabelled.sum():,} of the images in {table.name}, which are in no class's folder: "
            f"{listing(table.cells['path'][unlabelled], most=3)}."
        )
    return table.keep(~unlabelled)


def _printable(path: str) -> str:
    return path.encode(errors="replace").decode()
