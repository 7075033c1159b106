"""Making a run folder: work goes on in a corner of it, and the results move into place only when all are written."""

import itertools
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unskew.errors import UnskewError, listing
from unskew.feedback import note
from unskew.files import atomic, remove, remove_partials
from unskew.runs import layout
from unskew.runs.reading import is_run

IDENTITY = "identity.json"


def unused_folder(name: str) -> Path:
    """`runs/<name>`, numbered where that is taken."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for folder in map(Path("runs").joinpath, names) if not folder.exists())


def check_free(folder: Path, *, overwrite: bool) -> None:
    """Refuse, before any work, a folder where the results could not go or would replace something."""
    if blocker := next((path for path in (folder, *folder.parents) if path.is_file()), None):
        raise UnskewError(f"--out must name a folder, and {blocker} is a file.")
    if overwrite:
        return
    if is_run(folder):
        raise UnskewError(
            f"{folder} already holds a run's results. Give another --out, or --overwrite to replace them."
        )
    taken = [name for name in layout.RESULTS if (folder / name).exists()]
    if taken and not (folder / layout.UNFINISHED).is_dir():
        raise UnskewError(
            f"{folder} already holds {listing(taken)}. Give another --out, or --overwrite to replace that."
        )


@contextmanager
def working_in(
    folder: Path, identity: Mapping[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """Hold the folder for one run, and yield the place for its checkpoints.

    `identity` is all that shapes the result, by the name that a user knows it. Unfinished work of the same identity
    goes on. Work of another is dropped only for `overwrite`.
    """
    work = folder / layout.UNFINISHED
    work.mkdir(parents=True, exist_ok=True)
    lock = FileLock(work / "lock", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UnskewError(f"Another run is at work in {folder}. Wait for it, or give another --out.") from None
    try:
        remove_partials(work)
        saved = [path for path in work.iterdir() if path.name not in ("lock", IDENTITY)]
        if saved and (work / IDENTITY).exists() and (resume or not overwrite):
            check_same(folder, json.loads((work / IDENTITY).read_bytes()), identity)
            note(f"Resuming the unfinished run in {folder}.")
        else:
            for path in saved:
                remove(path)
            with atomic(work / IDENTITY) as scratch:
                scratch.write_text(json.dumps(identity))
        yield work
        remove(work)
        if not any(work.parent.iterdir()):
            work.parent.rmdir()
    finally:
        lock.release()


def check_same(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume with other data or settings, naming each difference."""
    now = json.loads(json.dumps(now))
    changes = [
        f"{name} was {_shown(before.get(name))} and is now {_shown(now.get(name))}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise UnskewError(
            f"The run in {folder} cannot be resumed: {listing(changes, separator='; ')}. "
            "Give its first data and settings, another --out, or --overwrite to start again."
        )


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield a stand-in for the run folder, whose files take the place of the folder's own when the block finishes."""
    staged = folder / layout.UNFINISHED / "staged"
    remove(staged)
    (staged / "state").mkdir(parents=True)
    try:
        yield staged
        # run.json goes first and comes back last, so that it never stands beside another run's files.
        remove(folder / layout.RECORD)
        for name in layout.RESULTS:
            remove(folder / name)
            if (staged / name).exists():
                (staged / name).replace(folder / name)
    finally:
        remove(staged)


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return listing(value) if isinstance(value, list) else str(value)
