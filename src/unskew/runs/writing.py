"""Making a run folder: work goes on in a corner of it, and the results move into place only when all are written."""

import itertools
import json
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from unskew.errors import UnskewError, listing
from unskew.feedback import note
from unskew.files import atomic, digest, remove, remove_partials
from unskew.runs import layout
from unskew.runs.reading import is_run

# In the work folder. All else there is work that a resumed run goes on from.
LOCK, IDENTITY, JOBS, LOG_NAME = "lock", "identity.json", "jobs", "log-name"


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


def new_stamp() -> str:
    """A name that sorts by time, and that no other process takes."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:4]}"


@contextmanager
def working_in(
    folder: Path, identity: Mapping[str, Any], *, resume: bool = False, overwrite: bool = False
) -> Iterator[Path]:
    """Hold the folder for one run, and yield the place for its checkpoints.

    `identity` is all that shapes the result, by the name that a user knows it. Unfinished work of the same identity
    goes on. Work of another is dropped only for `overwrite`.
    """
    with holding(folder, resume=resume, overwrite=overwrite) as work:
        claim(folder, identity)
        yield work


@contextmanager
def holding(folder: Path, *, resume: bool, overwrite: bool) -> Iterator[Path]:
    """Keep other runs out, and yield the work folder. It goes if the block finishes, and stays if not."""
    work = folder / layout.UNFINISHED
    work.mkdir(parents=True, exist_ok=True)
    undeleted = None
    try:
        with _locked(work / LOCK, f"Another run is at work in {folder}. Wait for it, or give another --out."):
            if is_run(folder) and not overwrite:  # another run has finished here since the first check
                undeleted = _delete_held_lock(work / LOCK)
                check_free(folder, overwrite=False)
            _dismiss_jobs(folder)
            remove_partials(work)
            if overwrite and not resume:
                _clear(work)
            yield work
            _clear(work)
            undeleted = _delete_held_lock(work / LOCK)
    finally:
        # Only now: on NFS a deleted file stays in its folder until it is closed.
        with suppress(OSError):
            if undeleted:
                remove(undeleted)
            work.rmdir()
            work.parent.rmdir()


def claim(folder: Path, identity: Mapping[str, Any]) -> None:
    """Go on with the work in a held folder if it is this run's, and refuse it if it is another's."""
    work = folder / layout.UNFINISHED
    if (work / IDENTITY).exists() and any(path.name not in (LOCK, IDENTITY, JOBS, LOG_NAME) for path in work.iterdir()):
        check_claim(folder, identity)
        note(f"Resuming the unfinished run in {folder}.")
        return
    _clear(work, JOBS)
    for name, text in ((LOG_NAME, f"{folder.absolute().name}-{new_stamp()}"), (IDENTITY, json.dumps(identity))):
        with atomic(work / name) as scratch:
            scratch.write_text(text, encoding="utf-8")


def check_claim(folder: Path, identity: Mapping[str, Any]) -> None:
    check_same(folder, json.loads((folder / layout.UNFINISHED / IDENTITY).read_bytes()), identity)


def log_name(folder: Path) -> str:
    """What loggers call the claimed run. It is the same after a resumption, and another after `--overwrite`."""
    return (folder / layout.UNFINISHED / LOG_NAME).read_text(encoding="utf-8")


def admit_jobs(folder: Path, stamp: str) -> None:
    """Let the cluster jobs that carry `stamp` work in a held folder, until another process holds it."""
    (folder / layout.UNFINISHED / JOBS / stamp).mkdir(parents=True)


@contextmanager
def admitted(folder: Path, stamp: str, job: str) -> Iterator[None]:
    """Work as one job. Jobs outlive a command that is killed, and must not write into the run that follows it."""
    jobs = folder / layout.UNFINISHED / JOBS
    if (jobs / stamp).is_dir():
        with FileLock(jobs / f"{digest(job)}.lock"):
            if (jobs / stamp).is_dir():
                yield
                return
    raise UnskewError(f"{folder} has been taken over by a later command, or this node does not see it.")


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
            "Give its first data and settings, another --out, or --overwrite without --resume to start again."
        )


@contextmanager
def publishing(folder: Path) -> Iterator[Path]:
    """Yield a stand-in for the run folder, whose files take the place of the folder's own when the block finishes."""
    staged, replaced = (folder / layout.UNFINISHED / name for name in ("staged", "replaced"))
    for place in (staged, replaced):
        remove(place)
        (place / "state").mkdir(parents=True)
    try:
        yield staged
        # run.json goes first and comes back last, so that it never stands beside another run's files.
        old = [(folder / name, replaced / name) for name in reversed(layout.RESULTS) if (folder / name).exists()]
        _move_all([*old, *((staged / name, folder / name) for name in layout.RESULTS if (staged / name).exists())])
    finally:
        remove(staged)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or after Ctrl-C or an error take back those that were made."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if not source.exists():
                target.replace(source)
        raise


@contextmanager
def _locked(path: Path, refusal: str) -> Iterator[None]:
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise UnskewError(refusal) from None
    try:
        yield
    finally:
        lock.release()


def _dismiss_jobs(folder: Path) -> None:
    """Turn away an earlier command's jobs that have yet to start, and refuse to work beside those that have."""
    jobs = folder / layout.UNFINISHED / JOBS
    for stamp in filter(Path.is_dir, list(jobs.glob("*"))):
        remove(stamp)
    for lock in list(jobs.glob("*.lock")):
        with _locked(
            lock, f"Jobs of an earlier command are still at work in {folder}. Wait for them, or scancel them."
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


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not given"
    return listing(value) if isinstance(value, list) else str(value)
