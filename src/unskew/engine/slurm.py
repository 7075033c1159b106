"""Running functions as Slurm jobs through submitit."""

import getpass
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from unskew.engine.memory import out_of_memory_as_error
from unskew.engine.settings import SLURM_MINUTES, ClusterSettings
from unskew.errors import UnskewError, import_extra, listing
from unskew.feedback import Advance, note

T = TypeVar("T")

MAX_TIMEOUTS = 20  # per job, in case it makes no progress; pre-emptions do not count
SIGNAL_SECONDS = 30  # a job is told to requeue itself this long before its time limit
MAX_LOCAL_JOBS = 2
POLL_SECONDS = 0.2
QUEUE_SECONDS = 15  # between calls of squeue; also how long a result may take to appear on a slow file system


class Cluster(Generic[T]):
    """Submits functions as Slurm jobs. Logs go to `folder`, which the compute nodes must be able to reach."""

    def __init__(self, settings: ClusterSettings, folder: Path, name: str) -> None:
        submitit = check_cluster(settings)
        self.local = settings.slurm_cluster == "local"
        self.executor = submitit.AutoExecutor(
            folder.absolute(),
            "local" if self.local else "slurm",
            slurm_max_num_timeout=MAX_TIMEOUTS,
            local_max_num_timeout=MAX_TIMEOUTS,
        )
        pairs = (option.partition("=") for option in settings.slurm_options)
        options = {"requeue": True} | {key.replace("_", "-"): value or True for key, _, value in pairs}
        # Since Slurm 22.05, srun does not inherit this option from sbatch.
        cpus = [f"--cpus-per-task={options['cpus-per-task']}"] if "cpus-per-task" in options else []
        self.executor.update_parameters(
            name=name,
            timeout_min=settings.slurm_time or SLURM_MINUTES,
            nodes=settings.nodes or 1,
            tasks_per_node=settings.devices or settings.slurm_gpus or 1,
            stderr_to_stdout=True,
            slurm_partition=settings.slurm_partition,
            slurm_signal_delay_s=SIGNAL_SECONDS,
            slurm_srun_args=["--kill-on-bad-exit", *cpus],
            slurm_additional_parameters=options,
            **({"gpus_per_node": settings.slurm_gpus} if settings.slurm_gpus else {}),
        )

    def run(self, calls: Mapping[str, Callable[[], T]], advance: Advance) -> list[T]:
        """Run the named calls as one job array. If some fail, the rest still finish. Ctrl-C cancels them all."""
        waiting, running, outcomes = list(calls), dict[str, Any](), dict[str, Any]()
        try:
            while waiting or running:
                free_slots = MAX_LOCAL_JOBS - len(running) if self.local else len(waiting)
                if names := waiting[:free_slots]:
                    running |= dict(zip(names, self._submit([calls[name] for name in names]), strict=True))
                    del waiting[:free_slots]
                for name in self._wait(running):
                    outcomes[name] = _outcome(name, running.pop(name))
                    advance(1)
                    if isinstance(outcomes[name], UnskewError) and (waiting or running):
                        note(f"The job for {name} has failed. Waiting for the others, whose work is kept.")
        finally:
            for job in running.values():
                job.cancel(check=False)
        if failed := [name for name in calls if isinstance(outcomes[name], UnskewError)]:
            others = f" The jobs for {listing(failed[1:], 4, '; ')} failed too." if failed[1:] else ""
            raise UnskewError(f"{outcomes[failed[0]]}{others} Finished work is kept for --resume.")
        return [outcomes[name] for name in calls]

    def _submit(self, calls: list[Callable[[], T]]) -> list[Any]:
        from submitit.core.utils import FailedJobError

        try:
            with _without_job_environment():
                return self.executor.map_array(_RequeueableCall(), calls)
        except FailedJobError as error:
            raise UnskewError(
                f"Slurm refused the job: {str(error).strip()}\nCheck --slurm-partition, --slurm-time, --slurm-gpus "
                "and --slurm-option."
            ) from error

    def _wait(self, running: Mapping[str, Any]) -> list[str]:
        """Wait until at least one job has ended, and return the names of those that have.

        submitit's own waiting needs Slurm's accounting, and mistakes a suspended job for a finished one.
        """
        next_query, absent = time.monotonic() + QUEUE_SECONDS, set[str]()
        while True:
            lost = set[str]()
            if self.local:
                lost = {name for name, job in running.items() if job.done()}
            elif time.monotonic() >= next_query and (queued := _queued_job_ids()) is not None:
                now_absent = {name for name, job in running.items() if job.job_id not in queued}
                lost, absent = absent & now_absent, now_absent
            if time.monotonic() >= next_query:
                next_query = time.monotonic() + QUEUE_SECONDS
            if ended := [name for name, job in running.items() if name in lost or self._has_result(job)]:
                return ended
            time.sleep(POLL_SECONDS if self.local else 5 * POLL_SECONDS)

    def _has_result(self, job: Any) -> bool:
        return not self.local and job.task(0).paths.result_pickle.exists()


def check_cluster(settings: ClusterSettings) -> Any:
    """Check that jobs can be submitted from this machine, and return the submitit module."""
    submitit = import_extra("submitit", extra="slurm", needed_for="--slurm")
    if settings.slurm_cluster == "local":
        if (settings.nodes or 1) > 1:
            raise UnskewError("--slurm-cluster local runs on one machine. Leave --nodes out.")
    elif missing := next((program for program in ("sbatch", "srun", "squeue") if not shutil.which(program)), None):
        raise UnskewError(
            f"--slurm needs Slurm's {missing}, which is not on PATH. Run the command on the cluster's login node, "
            "or try it on this machine with --slurm-cluster local."
        )
    return submitit


class _RequeueableCall:
    """Runs a call in a job. Its `checkpoint` method makes submitit requeue the job after a pre-emption or timeout."""

    def __call__(self, call: Callable[[], T]) -> T | UnskewError:
        import submitit

        job = submitit.JobEnvironment()
        if job.num_tasks > 1:
            submitit.helpers.TorchDistributedEnvironment().export(set_cuda_visible_devices=False, overwrite=True)
            os.environ["NODE_RANK"] = str(job.node)
        try:
            with out_of_memory_as_error("Lower --batch-size or --image-size, or raise --slurm-option mem."):
                return call()
        except (UnskewError, OSError) as error:
            return UnskewError(str(error))

    def checkpoint(self, call: Callable[[], object]) -> object:
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, call)


def _outcome(name: str, job: Any) -> Any:
    """Return the result of the job's first process, or an `UnskewError` that says why there is none."""
    from submitit.core.utils import pickle_load

    paths = job.task(0).paths
    state, value = pickle_load(paths.result_pickle) if paths.result_pickle.exists() else ("lost", None)
    for path in paths.folder.glob(f"{job.job_id}_*.pkl"):
        path.unlink(missing_ok=True)
    if state == "success" and not isinstance(value, UnskewError):
        return value
    if state == "lost":
        value = "It ended without a result: it was cancelled, ran out of memory, or could not reach --out."
    reason = str(value).strip().splitlines()[-1] if state == "error" else value
    return UnskewError(f"Job {job.job_id} ({name}) failed: {reason}\nIts log is {paths.stdout}\n")


def _queued_job_ids() -> set[str] | None:
    """Return the ids of the user's unfinished jobs, or None if Slurm does not respond."""
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i", f"--user={getpass.getuser()}"]
    env = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}  # they would hide jobs
    result = subprocess.run(command, capture_output=True, text=True, env=env, check=False)
    return None if result.returncode else set(result.stdout.split())


@contextmanager
def _without_job_environment() -> Iterator[None]:
    """Hide the current job's Slurm variables, so that a new job does not inherit its size. Keep the user's defaults."""
    from submitit.helpers import clean_env

    own = {key: value for key, value in os.environ.items() if key.startswith("SBATCH_") or key == "SLURM_CONF"}
    with clean_env():
        os.environ.update(own)
        yield
