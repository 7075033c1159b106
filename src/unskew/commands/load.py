"""`unskew.load`."""

from os import PathLike

from unskew.errors import UnskewError
from unskew.models.encoder import Classifier, Encoder
from unskew.models.storage import load_model
from unskew.runs import layout
from unskew.runs.reading import Run, open_run
from unskew.runs.record import AuditRecord, DiscoverRecord, ReproduceRecord


def load(run: str | PathLike[str]) -> Classifier | Encoder:
    """A run's model, on the CPU and in evaluation mode. It needs no network.

    It takes float RGB in [0, 1], N×3×H×W at any size, and gives a logit for each of its `classes`. After `pretrain`
    it gives features.
    """
    return model_of(open_run(run))


def model_of(run: Run) -> Classifier | Encoder:
    if isinstance(run.record, AuditRecord | DiscoverRecord | ReproduceRecord):
        raise UnskewError(
            f"{run.folder} is a run of {run.record.command}, with no model. Give one of train, compare or pretrain."
        )
    return load_model(run.record.model, run.file(layout.MODEL))
