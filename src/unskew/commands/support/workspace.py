"""A training run's folder from start to finish, for one process or several."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unskew.commands.report import write_record
from unskew.commands.settings import RunSettings
from unskew.commands.support.dry_run import Costs
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import Log, opened
from unskew.engine.settings import SLURM_FIELDS
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.methods.bench import Runner
from unskew.runs import layout, writing
from unskew.runs.reading import is_run, open_run
from unskew.runs.record import AnyRecord, DataSummary, PretrainRecord, SupervisedRecord

Data = str | os.PathLike[str]

STARTING_MODEL = "the fingerprint of --model's starting weights"
# These may change between a run and its resumption. What the first four name is held by fingerprints.
FREE_TO_CHANGE = {
    "data",
    "root",
    "model",
    "weights",
    "out",
    "overwrite",
    "resume",
    "no_images",
    "device",
    "devices",
    "nodes",
}
FREE_TO_CHANGE |= {"loggers", "dry_run", *SLURM_FIELDS}


def choose_folder(settings: RunSettings, command: str) -> Path:
    """`--out`, checked before any work is done."""
    if settings.out is None:
        stem = re.sub(r"[^\w.-]+", "-", Path(settings.data).absolute().stem)
        return writing.unused_folder(f"{stem}-{command}")
    folder = settings.out.expanduser()
    writing.check_free(folder, overwrite=settings.overwrite or may_have_finished(settings, folder))
    return folder


def may_have_finished(settings: RunSettings, folder: Path) -> bool:
    """Whether `--resume` meets results, which it returns if they are this run's and refuses if not."""
    return settings.resume and not settings.overwrite and is_run(folder)


@dataclass(frozen=True)
class Workspace:
    """`settings` have every default filled in, and `weights` is the starting model's fingerprint."""

    command: str
    folder: Path
    settings: RunSettings
    data: DataSummary
    weights: str
    hardware: Hardware

    @property
    def work(self) -> Path:
        """The place for checkpoints."""
        return self.folder / layout.UNFINISHED

    def finished(self) -> AnyRecord | None:
        """With `--resume`, this same run if it has already finished."""
        if not may_have_finished(self.settings, self.folder):
            return None
        record = open_run(self.folder).record
        if record.command != self.command:
            raise UnskewError(f"{self.folder} holds a run of {record.command}. Give another --out.")
        assert isinstance(record, SupervisedRecord | PretrainRecord)
        before = self._identity(record.settings, record.data, record.start_fingerprint)
        writing.check_same(self.folder, before, self._identity(self.stored(), self.data, self.weights))
        note(f"The run in {self.folder} has already finished.")
        return record

    def stored(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json") | {"device": str(self.hardware.device)}

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out. `work` is cleared if the block finishes, and kept for `--resume` if not."""
        settings = self.settings
        with self.hardware.rank_zero_only(
            writing.holding(self.folder, resume=settings.resume, overwrite=settings.overwrite)
        ):
            self.claim()
            yield

    def claim(self) -> None:
        self.hardware.on_rank_zero(lambda: writing.claim(self.folder, self._whole_identity()))

    def check_claim(self) -> None:
        self.hardware.on_rank_zero(lambda: writing.check_claim(self.folder, self._whole_identity()))

    def logged(self, job: str | None = None) -> AbstractContextManager[None]:
        """Send the figures of the training inside the block to `--logger`. A cluster's job gives its name."""

        @contextmanager
        def attached() -> Iterator[None]:
            settings = {name: value for name, value in self.stored().items() if name not in FREE_TO_CHANGE}
            settings |= {
                "command": self.command,
                "model": self.settings.model,
                "data_fingerprint": self.data.fingerprint,
            }
            log = Log(self.folder / layout.LOGS, writing.log_name(self.folder), job, settings)
            with opened(self.settings.loggers, log) as loggers:
                self.hardware.loggers[:] = loggers
                yield

        return self.hardware.rank_zero_only(attached())

    def publish(self, write: Callable[[Path], AnyRecord]) -> AnyRecord:
        """Have `write` fill a stand-in for the folder and give the record. Add the page, and move all into place."""

        def finish() -> None:
            with writing.publishing(self.folder) as staged:
                write_record(staged, write(staged))

        self.hardware.on_rank_zero(finish)
        return open_run(self.folder).record

    def _whole_identity(self) -> dict[str, Any]:
        return self._identity(self.stored(), self.data, self.weights) | {"the command": self.command}

    def _identity(self, stored: dict[str, Any], data: DataSummary, weights: str) -> dict[str, Any]:
        fields = type(self.settings).model_fields
        # A setting that is newer than the stored run had its default there.
        flags = {
            self.settings.flag(name): stored.get(name, fields[name].default) for name in fields.keys() - FREE_TO_CHANGE
        }
        fingerprints = {"the rows' fingerprint": data.fingerprint, "the images' fingerprint": data.image_fingerprint}
        return dict(sorted(flags.items())) | fingerprints | {STARTING_MODEL: weights}


@dataclass(frozen=True)
class Study:
    """A command with its data and model open. `complete` trains what is left and publishes, with these warnings.

    `sweep` only trains, and is there where the training falls into jobs.
    """

    workspace: Workspace
    complete: Callable[[Workspace, Runner, list[str]], AnyRecord]
    sweep: Callable[[Workspace, Runner], object] | None = None


@dataclass(frozen=True)
class Command:
    """Each function takes the command's settings. `check` finds what mistakes it can without reading every image."""

    name: str
    check: Callable[[Any], object]
    prepare: Callable[[Any, Path], Study]
    estimate: Callable[[Any, Hardware], Costs]
