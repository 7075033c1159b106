"""Writing a run folder. Work happens in a subfolder, and the results move into place once all are written."""

import itertools
import json
import re
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from unskew.errors import UnskewError, listing
from unskew.feedback import note
from unskew.files import atomic, digest, remove, remove_partials
from unskew.io.tables import write_table
from unskew.runs import layout
from unskew.runs.reading import Run, is_run

# Bookkeeping files in the work subfolder. Everything else there is progress that a resumed run uses.
LOCK, IDENTITY, JOBS, LOG_NAME = "lock", "identity.json", "jobs", "log-name"


def unused_folder(name: str) -> Path:
    """Return `runs/<name>`, with a number added if that folder exists."""
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(folder for folder in map(Path("runs").joinpath, names) if not folder.exists())


def output_folder(out: Path | None, name: str | None, *, overwrite: bool, source: Path | None = None) -> Path | None:
    """Return the free folder that `out` names, or else a new one called `name`. With neither, nothing is written."""
    if out is None:
        return unused_folder(re.sub(r"[^\w.-]+", "-", name)) if name else None
    if source and out.expanduser().resolve() == source.resolve():
        raise UnskewError(f"--out {out} is the run that is examined, whose model would be lost. Name another folder.")
    check_free(out.expanduser(), overwrite=overwrite)
    return out.expanduser()


def write_contents(run: Run, folder: Path) -> None:
    """Write a run's record, files and pictures."""
    (folder / layout.RECORD).write_text(run.record.model_dump_json(indent=1), encoding="utf-8")
    for name, content in run.files.items():
        if callable(content):
            content(folder / name)
        elif name.endswith(".csv"):
            write_table(content, folder / name)
        elif name.endswith(".parquet"):
            content.to_parquet(folder / name, index=False)
        elif name.endswith(".npz"):
            np.savez_compressed(folder / name, **content)
        else:
            np.save(folder / name, content)
    for name, picture in run.pictures.items():
        (folder / layout.EXAMPLES).mkdir(exist_ok=True)
        (folder / layout.EXAMPLES / name).write_bytes(picture)


def check_free(folder: Path, *, overwrite: bool) -> None:
    """Raise an error if results cannot be written to `folder`, or would replace something without `overwrite`."""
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


def new_stamp() -> str:
    """Return a unique name that sorts by time."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


@contextmanager
def working_in(
    folder: Path, identity: Mapping[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """Lock the folder for one run, and yield the subfolder for its checkpoints.

    `identity` holds everything that affects the result, under the names that the user knows. Unfinished work with the
    same identity is resumed. Other unfinished work is deleted only with `overwrite`.
    """
    with lock_folder(folder, resume=resume, overwrite=overwrite) as work:
        claim(folder, identity)
        yield work


@contextmanager
def lock_folder(folder: Path, *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Lock the run folder and yield its work subfolder, which is deleted unless the block raises an error."""
    work = folder / layout.UNFINISHED
    work.mkdir(parents=True, exist_ok=True)
    undeleted = None
    try:
        with _locked(work / LOCK, f"Another run is using {folder}. Wait for it, or give another --out."):
            if is_run(folder) and not overwrite:  # another run has finished here since the first check
                undeleted = _delete_held_lock(work / LOCK)
                check_free(folder, overwrite=False)
            _revoke_earlier_jobs(folder)
            remove_partials(work)
            if overwrite and not resume:
                _clear(work)
            yield work
            _clear(work)
            undeleted = _delete_held_lock(work / LOCK)
    finally:
        # This waits until the lock is closed, because NFS keeps a deleted file in its folder until then.
        with suppress(OSError):
            if undeleted:
                remove(undeleted)
            work.rmdir()
            work.parent.rmdir()


def claim(folder: Path, identity: Mapping[str, Any]) -> None:
    """Record this run's identity in a locked folder. If it holds unfinished work, check that the identity is equal."""
    work = folder / layout.UNFINISHED
    if (work / IDENTITY).exists() and any(path.name not in (LOCK, IDENTITY, JOBS, LOG_NAME) for path in work.iterdir()):
        check_same(folder, json.loads((work / IDENTITY).read_bytes()), identity)
        note(f"Resuming the unfinished run in {folder}.")
        return
    _clear(work, JOBS)
    for name, text in ((LOG_NAME, f"{folder.absolute().name}-{new_stamp()}"), (IDENTITY, json.dumps(identity))):
        with atomic(work / name) as temporary:
            temporary.write_text(text, encoding="utf-8")


def log_name(folder: Path) -> str:
    """Return the run's name for loggers. It stays the same after `--resume`, and changes after `--overwrite`."""
    return (folder / layout.UNFINISHED / LOG_NAME).read_text(encoding="utf-8")


def admit_jobs(folder: Path, stamp: str) -> None:
    """Allow the cluster jobs that carry `stamp` to work in the folder, until another process locks it."""
    (folder / layout.UNFINISHED / JOBS / stamp).mkdir(parents=True)


@contextmanager
def admitted(folder: Path, stamp: str, job: str) -> Iterator[None]:
    """Hold one cluster job's lock. Jobs outlive a killed command, and must not write into the run that follows it."""
    jobs = folder / layout.UNFINISHED / JOBS
    if (jobs / stamp).is_dir():
        with FileLock(jobs / f"{digest(job)}.lock"):
            if (jobs / stamp).is_dir():
                yield
                return
    raise UnskewError(f"{folder} has been taken over by a later command, or this node cannot reach it.")


def check_same(folder: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Raise an error that names each difference in data or settings between a run and its resumption."""
    now = json.loads(json.dumps(now))
    changes = [
        f"{name} was {_format_value(before.get(name))} and is now {_format_value(now.get(name))}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]
    if changes:
        raise UnskewError(
            f"The run in {folder} cannot be resumed: {listing(changes, separator='; ')}. "
            "Give the original data and settings, another --out, or --overwrite without --resume to start again."
        )


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield a staging folder, whose files replace the run's results when the block finishes."""
    staged, replaced = (folder / layout.UNFINISHED / name for name in ("staged", "replaced"))
    for subfolder in (staged, replaced):
        remove(subfolder)
        (subfolder / "state").mkdir(parents=True)
    try:
        yield staged
        # run.json is removed first and added last, so that it is never next to another run's files.
        old = [(folder / name, replaced / name) for name in reversed(layout.RESULTS) if (folder / name).exists()]
        _move_all([*old, *((staged / name, folder / name) for name in layout.RESULTS if (staged / name).exists())])
    finally:
        remove(staged)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Move all the files, or undo the moves after an error or Ctrl-C."""
    started = []
    try:
        for source, target in moves:
            started.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(started):
            if not source.exists():
                target.replace(source)
        raise


@contextmanager
def _locked(path: Path, message: str) -> Iterator[None]:
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UnskewError(message) from None
    try:
        yield
    finally:
        lock.release()


def _revoke_earlier_jobs(folder: Path) -> None:
    """Stop an earlier command's queued jobs from working here, and raise an error if any is still running."""
    jobs = folder / layout.UNFINISHED / JOBS
    for stamp in filter(Path.is_dir, list(jobs.glob("*"))):
        remove(stamp)
    for lock in list(jobs.glob("*.lock")):
        with _locked(
            lock, f"Jobs of an earlier command are still running in {folder}. Wait for them, or scancel them."
        ):
            pass


def _delete_held_lock(lock: Path) -> Path | None:
    """Delete a lock file before another process can take it. Windows refuses that, so return it for later."""
    try:
        remove(lock)
    except PermissionError:
        return lock
    return None


def _clear(work: Path, *kept: str) -> None:
    """Delete all but the lock and `kept`. The identity goes first, so that half-deleted work is never resumed."""
    remove(work / IDENTITY)
    for path in list(work.iterdir()):
        if path.name not in (LOCK, *kept):
            remove(path)


def _format_value(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return listing(value) if isinstance(value, list) else str(value)
