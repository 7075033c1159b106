"""A training run's folder, from its first checkpoint to its results."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unskew.engine.hardware import Hardware
from unskew.engine.loggers import Log, opened
from unskew.engine.settings import SLURM_FIELDS
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.reports.saving import write_record
from unskew.runs import layout, writing
from unskew.runs.provenance import TRAINING_LIBRARIES, command_line, versions
from unskew.runs.reading import is_run, open_run
from unskew.runs.record import AnyRecord, DataSummary, MultiLabelRecord, PretrainRecord, SupervisedRecord
from unskew.settings import RunSettings

# These settings may change when a run resumes. Fingerprints make sure that the data and the model stay the same.
FREE_TO_CHANGE = {"data", "root", "features", "model", "weights", "out", "overwrite", "resume", "no_images"}
FREE_TO_CHANGE |= {"device", "devices", "nodes", "compile", "deterministic", "loggers", "dry_run", *SLURM_FIELDS}


def choose_folder(settings: RunSettings, command: str) -> Path:
    """Return the run folder, after checking that the results can go there."""
    if settings.out is None:
        return default_folder(settings.data, command)
    folder = settings.out.expanduser()
    writing.check_free(folder, overwrite=settings.overwrite or _resumes_finished_run(settings, folder))
    return folder


def default_folder(data: str, command: str) -> Path:
    """Return a new folder under runs/, named after the data and the command."""
    stem = re.sub(r"[^\w.-]+", "-", Path(data).absolute().stem)
    return writing.unused_folder(f"{stem}-{command}")


def _resumes_finished_run(settings: RunSettings, folder: Path) -> bool:
    return settings.resume and not settings.overwrite and is_run(folder)


@dataclass(frozen=True)
class Workspace:
    """`given` are the user's settings, and `settings` are the same with every default filled in."""

    command: str
    folder: Path
    given: RunSettings
    settings: RunSettings
    data: DataSummary
    start_fingerprint: str  # of the starting model's weights

    def finished(self) -> AnyRecord | None:
        """With --resume, return this run's record if it has already finished. Refuse a different finished run."""
        if not _resumes_finished_run(self.settings, self.folder):
            return None
        record = open_run(self.folder).record
        if record.command.removeprefix("multi-label ") != self.command:
            raise UnskewError(f"{self.folder} holds a run of {record.command}. Give another --out.")
        assert isinstance(record, SupervisedRecord | PretrainRecord | MultiLabelRecord)
        before = self._identity(record.settings, record.data, record.start_fingerprint)
        writing.check_same(self.folder, before, self._identity(self._stored(), self.data, self.start_fingerprint))
        note(f"The run in {self.folder} has already finished.")
        return record

    def locked(self) -> Any:
        """Keep other runs out of the folder. Checkpoints are deleted if the block finishes, and kept if not."""
        identity = self._identity(self._stored(), self.data, self.start_fingerprint)
        return writing.working_in(self.folder, identity, resume=self.settings.resume, overwrite=self.settings.overwrite)

    @contextmanager
    def trainer(self, hardware: Hardware, job: str | None = None) -> Iterator[Trainer]:
        """Yield a trainer that saves checkpoints in this folder and logs to --logger. A Slurm job gives its name."""
        trainer = Trainer(hardware, self.folder / layout.UNFINISHED)

        @contextmanager
        def logging() -> Iterator[None]:
            settings = {name: value for name, value in self._stored().items() if name not in FREE_TO_CHANGE}
            settings |= {"command": self.command, "model": self.settings.model}
            settings["data_fingerprint"] = self.data.fingerprint
            log = Log(self.folder / layout.LOGS, writing.log_name(self.folder), job, settings)
            with opened(self.settings.loggers, log) as trainer.loggers:
                yield

        with hardware.rank_zero_only(logging()):
            yield trainer

    def record_fields(self, hardware: Hardware) -> dict[str, Any]:
        """Return the fields of `run.json` that every training command has."""
        return {
            "command_line": command_line(self.command, [self.given.data], self.given, self.folder),
            "settings": self._stored() | {"device": str(hardware.device)},
            "versions": versions(TRAINING_LIBRARIES),
            "data": self.data,
            "start_fingerprint": self.start_fingerprint,
        }

    def publish(self, write: Callable[[Path], AnyRecord], hardware: Hardware) -> None:
        """Let `write` fill a staging folder and return the record. Then add the report, and move all into place."""

        def finish() -> None:
            with writing.publishing(self.folder) as staged:
                write_record(staged, write(staged))

        hardware.on_rank_zero(finish)

    def _stored(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    def _identity(self, stored: dict[str, Any], data: DataSummary, weights: str) -> dict[str, Any]:
        """Return everything that determines the result, under the names that a user knows."""
        fields = type(self.settings).model_fields
        now, given = self._stored(), self.given.model_fields_set
        # A setting that is newer than the stored run had its default there, which `settings` may have filled in.
        flags = {
            self.settings.flag(name): stored.get(name, fields[name].default if name in given else now[name])
            for name in now.keys() - FREE_TO_CHANGE
        }
        return dict(sorted(flags.items())) | {
            "the rows' fingerprint": data.fingerprint,
            "the images' fingerprint": data.image_fingerprint,
            "the fingerprint of --model's starting weights": weights,
            "the command": self.command,
        }
