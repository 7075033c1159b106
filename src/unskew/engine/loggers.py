"""TensorBoard, Weights & Biases and MLflow, through Lightning's loggers."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from unskew.engine.settings import LoggerName
from unskew.errors import UnskewError, import_extra
from unskew.files import digest

PROJECT = "unskew"
FLUSH_SECONDS = 10

Logger = Any  # one of Lightning's, which are imported only when they are asked for


@dataclass(frozen=True)
class Log:
    """Where one process logs. `name` stays the same when a run resumes, and `job` identifies a cluster job."""

    folder: Path
    name: str
    job: str | None
    settings: Mapping[str, Any]

    @property
    def title(self) -> str:
        return f"{self.name}/{self.job}" if self.job else self.name


def check_loggers(names: Sequence[LoggerName]) -> None:
    for name in names:
        for module in _LOGGERS[name][1]:
            import_extra(module, extra=name, needed_for=f"--logger {name}")


@contextmanager
def opened(names: Sequence[LoggerName], log: Log) -> Iterator[list[Logger]]:
    """Start the loggers, log the settings to them, and finish their runs when the block ends."""
    with ExitStack() as stack:
        loggers = []
        for name in dict.fromkeys(names):
            (log.folder / name).mkdir(parents=True, exist_ok=True)
            try:
                logger = stack.enter_context(_LOGGERS[name][0]((log.folder / name).absolute(), log))
                logger.log_hyperparams(dict(log.settings))
            except Exception as error:  # each library has its own errors for a missing login or server
                raise UnskewError(f"--logger {name} could not start: {error}") from error
            loggers.append(logger)
        yield loggers


def metric_name(name: str) -> str:
    """Replace the characters that MLflow rejects, so that every logger gets the same metric names."""
    return re.sub(r"[^\w/.-]+", "_", name)


@contextmanager
def _finalised(logger: Logger) -> Iterator[Logger]:
    status = "failed"
    try:
        yield logger
        status = "success"
    finally:
        logger.finalize(status)


def _tensorboard(folder: Path, log: Log) -> AbstractContextManager[Logger]:
    from lightning_fabric.loggers import TensorBoardLogger

    # TensorBoard follows only the newest file in a folder, so each job gets its own folder.
    version = metric_name((log.job or "").replace("/", "-"))
    return _finalised(TensorBoardLogger(folder, log.name, version, flush_secs=FLUSH_SECONDS))


@contextmanager
def _wandb(folder: Path, log: Log) -> Iterator[Logger]:
    """Open a W&B run. Lightning logs the step as a separate metric, so it can restart with each trial."""
    import wandb
    from pytorch_lightning.loggers import WandbLogger

    callers_run = wandb.run  # if the caller has a run open, Lightning logs to it and we leave it open
    project = wandb.setup().settings.project or PROJECT
    logger = WandbLogger(log.title, folder, id=digest(log.title), project=project, group=log.name)
    with logger.experiment if callers_run is None else ExitStack():
        yield logger


@contextmanager
def _mlflow(folder: Path, log: Log) -> Iterator[Logger]:
    import mlflow
    from pytorch_lightning.loggers import MLFlowLogger

    given = mlflow.get_tracking_uri() if mlflow.is_tracking_uri_set() else None
    uri = given or f"sqlite:///{quote(str(folder / 'mlflow.db'))}"
    run_id_file = folder / f".{digest(uri, log.title)}"
    with FileLock(folder / ".lock"):  # otherwise parallel jobs would each create the database and the experiment
        run_id = run_id_file.read_text() if run_id_file.exists() else None
        artifacts = None if given else (folder / "artifacts").as_uri()
        logger = MLFlowLogger(PROJECT, log.title, uri, artifact_location=artifacts, run_id=run_id)
        run_id_file.write_text(str(logger.run_id))
    if given is None:
        mlflow.set_tracking_uri(None)  # Lightning set it for the whole process, which would affect the next run
    with _finalised(logger):
        yield logger


# For each logger: the function that opens it, and the modules that it needs.
_LOGGERS: dict[LoggerName, tuple[Callable[[Path, Log], AbstractContextManager[Logger]], tuple[str, ...]]] = {
    "tensorboard": (_tensorboard, ("tensorboard",)),
    "wandb": (_wandb, ("wandb", "pytorch_lightning")),
    "mlflow": (_mlflow, ("mlflow", "sqlalchemy", "alembic", "pytorch_lightning")),
}
