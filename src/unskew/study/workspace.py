"""A training run's folder from start to finish, for one process or several."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unskew.errors import UnskewError
from unskew.feedback import note
from unskew.runs import layout
from unskew.runs.reading import is_run, open_run
from unskew.runs.record import AnyRecord, DataSummary
from unskew.runs.writing import check_free, check_same, publishing, unused_folder, working_in
from unskew.study.reporting import write_record
from unskew.study.settings import RunSettings
from unskew.training.hardware import Hardware

# These may change between a run and its resumption. What the first three name is held by fingerprints.
FREE_TO_CHANGE = {"data", "root", "weights", "out", "overwrite", "resume", "no_images", "device", "devices", "nodes"}


def choose_folder(settings: RunSettings, command: str) -> Path:
    """`--out`, checked before any work is done."""
    if settings.out is None:
        stem = re.sub(r"[^\w.-]+", "-", Path(settings.data).absolute().stem)
        return unused_folder(f"{stem}-{command}")
    folder = settings.out.expanduser()
    check_free(folder, overwrite=settings.overwrite or (settings.resume and is_run(folder)))
    return folder


@dataclass(frozen=True)
class Workspace:
    """`settings` have every default filled in, and `weights` is the starting model's fingerprint."""

    command: str
    folder: Path
    settings: RunSettings
    data: DataSummary
    weights: str
    hardware: Hardware

    def finished(self) -> AnyRecord | None:
        """With `--resume`, this same run if it has already finished."""
        if not (self.settings.resume and is_run(self.folder)) or self.settings.overwrite:
            return None
        record = open_run(self.folder).record
        if record.command != self.command:
            raise UnskewError(f"{self.folder} holds a run of {record.command}. Give another --out.")
        check_same(self.folder, self._identity(record.settings, record.data), self._identity(self.stored(), self.data))
        note(f"The run in {self.folder} has already finished.")
        return record

    def stored(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json")

    @contextmanager
    def held(self) -> Iterator[Path]:
        """Yield the place for checkpoints. It is cleared if the block finishes, and kept for `--resume` if not."""
        identity = {"the command": self.command, "the starting weights' fingerprint": self.weights}
        identity |= self._identity(self.stored(), self.data)
        work = working_in(self.folder, identity, resume=self.settings.resume, overwrite=self.settings.overwrite)
        with ExitStack() as stack:
            self.hardware.by_leader(lambda: stack.enter_context(work))
            yield self.folder / layout.UNFINISHED

    def publish(self, write: Callable[[Path], AnyRecord]) -> AnyRecord:
        """Have `write` fill a stand-in for the folder and give the record. Add the page, and move all into place."""

        def finish() -> None:
            with publishing(self.folder) as staged:
                write_record(staged, write(staged))

        self.hardware.by_leader(finish)
        return open_run(self.folder).record

    def _identity(self, stored: dict[str, Any], data: DataSummary) -> dict[str, Any]:
        fields = type(self.settings).model_fields
        # A setting that is newer than the stored run had its default there.
        flags = {
            self.settings.flag(name): stored.get(name, fields[name].default) for name in fields.keys() - FREE_TO_CHANGE
        }
        fingerprints = {"the rows' fingerprint": data.fingerprint, "the images' fingerprint": data.image_fingerprint}
        return dict(sorted(flags.items())) | fingerprints
