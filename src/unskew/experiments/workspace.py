"""A training run's folder, from its first checkpoint to its results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unskew.data.dataset import Data
from unskew.engine.hardware import Hardware
from unskew.engine.loggers import Log, opened
from unskew.engine.settings import SLURM_FIELDS
from unskew.engine.trainer import Trainer
from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.reports.saving import write_run
from unskew.runs import layout, writing
from unskew.runs.migrations import stored_settings
from unskew.runs.provenance import record_fields
from unskew.runs.reading import Run, is_run, open_run
from unskew.runs.record import OWN_MODULE, AnyRecord, DataSummary, MultiLabelRecord, PretrainRecord, SupervisedRecord
from unskew.settings import RunSettings

# These settings may change when a run resumes. Fingerprints make sure that the data and the model stay the same.
FREE_TO_CHANGE = {"data", "root", "features", "model", "weights", "out", "overwrite", "resume", "no_images"}
FREE_TO_CHANGE |= {"device", "devices", "nodes", "compile", "deterministic", "loggers", "dry_run", *SLURM_FIELDS}


def choose_folder(settings: RunSettings, command: str) -> Path | None:
    """Return the run folder, after checking that the results can go there. A `Data` has none unless `out` names it."""
    resumes = settings.out is not None and _resumes_finished_run(settings, settings.out.expanduser())
    folder = writing.output_folder(settings.out, settings.run_name(command), overwrite=settings.overwrite or resumes)
    if folder is None and (settings.on_slurm or settings.loggers or (settings.devices or 1) > 1):
        raise UnskewError("slurm, loggers and several devices need a run folder. Name one with out.")
    return folder


def _resumes_finished_run(settings: RunSettings, folder: Path) -> bool:
    return settings.resume and not settings.overwrite and is_run(folder)


@dataclass(frozen=True)
class RunStart:
    """What is known of a run before it trains. `settings` are the `given` ones with every default filled in."""

    command: str
    given: RunSettings
    settings: RunSettings
    data: DataSummary
    fingerprint: str  # of the starting model's weights

    def record_fields(self, folder: Path | None, hardware: Hardware) -> dict[str, Any]:
        """Return the fields of `run.json` that every training command has."""
        is_in_memory = isinstance(self.given.in_memory_data, Data) or self.settings.model == OWN_MODULE
        filled_in = self.settings.model_dump(mode="json") | {"device": str(hardware.device)}
        fields = record_fields(self.command, None if is_in_memory else [self.given.data], self.given, folder)
        return fields | {"settings": filled_in, "data": self.data, "start_fingerprint": self.fingerprint}


@dataclass(frozen=True)
class Workspace(RunStart):
    folder: Path

    def finished(self) -> AnyRecord | None:
        """With --resume, return this run's record if it has already finished. Refuse a different finished run."""
        if not _resumes_finished_run(self.settings, self.folder):
            return None
        record = open_run(self.folder).record
        if record.command.removeprefix("multi-label ") != self.command:
            raise UnskewError(f"{self.folder} holds a run of {record.command}. Give another --out.")
        assert isinstance(record, SupervisedRecord | PretrainRecord | MultiLabelRecord)
        before = self._identity(
            stored_settings(record, self.given, self.settings), record.data, record.start_fingerprint
        )
        writing.check_same(self.folder, before, self._identity(self._stored(), self.data, self.fingerprint))
        note(f"The run in {self.folder} has already finished.")
        return record

    def locked(self) -> Any:
        """Keep other runs out of the folder. Checkpoints are deleted if the block finishes, and kept if not."""
        identity = self._identity(self._stored(), self.data, self.fingerprint)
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

    def publish(self, run: Run, hardware: Hardware) -> None:
        """Write the run and its report into a staging folder, and then move all into place."""

        def write() -> None:
            with writing.publishing(self.folder) as staged:
                write_run(run, staged)

        hardware.on_rank_zero(write)

    def _stored(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    def _identity(self, stored: dict[str, Any], data: DataSummary, weights: str) -> dict[str, Any]:
        """Return everything that determines the result, under the names that a user knows."""
        flags = {self.settings.flag(name): stored[name] for name in self._stored().keys() - FREE_TO_CHANGE}
        return dict(sorted(flags.items())) | {
            "the rows' fingerprint": data.fingerprint,
            "the images' fingerprint": data.image_fingerprint,
            "the fingerprint of --model's starting weights": weights,
            "the command": self.command,
        }
