"""Other machines, emulated: Windows, GPUs that are absent or unusable, Slurm's programs, and too little memory."""

import errno
import json
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import unskew
from tests.processes.runs import flags
from tests.scenes import QUICK
from unskew.engine.hardware import Hardware
from unskew.engine.settings import ClusterSettings

ONE_EPOCH = QUICK | {"epochs": 1}
without_gpu = pytest.mark.skipif(
    torch.cuda.is_available() or torch.backends.mps.is_available(), reason="needs a machine without a GPU"
)


@pytest.fixture
def windows(monkeypatch):
    """Refuse, as Windows does, to delete or rename a file that is open or mapped, or a folder that holds one."""
    if sys.platform != "linux":
        pytest.skip("needs /proc to find the open files")

    def guarded(function):
        def call(*paths, dir_fd=None):
            start = Path(f"/proc/self/fd/{dir_fd}") if dir_fd else Path()
            in_use = [path.resolve() for path in Path("/proc/self/fd").iterdir()]
            in_use += {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
            for path in paths:
                prefix = f"{(start / path).resolve()}/"
                if any(f"{used}/".startswith(prefix) for used in in_use):
                    raise PermissionError(errno.EACCES, "The file is being used by another process", str(path))
            return function(*paths, **({"dir_fd": dir_fd} if dir_fd else {}))

        return call

    for name in ("unlink", "remove", "rename", "replace"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


def test_runs_finish_where_open_files_cannot_be_deleted(windows, empty_cache, table, tmp_path):
    run = unskew.train(table, out=tmp_path / "run", **ONE_EPOCH).folder
    unskew.train(table, model=run, epochs=1, weight_decay=1, out=run, overwrite=True)
    assert unskew.predict(run, table, out=tmp_path / "predicted.csv").n == 396
    audit = unskew.audit(run / "predictions.csv", out=tmp_path / "audit").folder
    for folder in (run, audit):
        assert (folder / "run.json").exists() and not (folder / "state/unfinished").exists()


@without_gpu
def test_the_device_is_printed_and_stored_and_an_unusable_gpu_is_reported(cli, table, tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    (tmp_path / "nvidia-smi").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    words = ["train", table, *flags(**ONE_EPOCH, out=tmp_path)]
    said = cli(*words).stderr
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["device"] == "cpu"
    assert "Device: cpu" in said and "cannot use CUDA" in said
    resumed = cli(*words, "--device", "cpu", "--resume")
    assert resumed.exit_code == 0 and "cannot use CUDA" not in resumed.stderr


@without_gpu
def test_a_gpu_that_is_listed_but_cannot_compute_is_an_error(table, tmp_path, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)  # as with a driver that is too old
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    with pytest.raises(unskew.UnskewError, match=r"cannot use cuda.*--device cpu"):
        unskew.train(table, out=tmp_path, **ONE_EPOCH)


@without_gpu
def test_a_job_that_asked_for_a_gpu_fails_without_one():
    with pytest.raises(unskew.UnskewError, match=r"cuda is not available.*--slurm-gpus"):
        Hardware.start(ClusterSettings(slurm_gpus=1))


@pytest.mark.parametrize("option", ["cpus-per-task=8", "--cpus_per_task=8"])
def test_cpus_per_task_reaches_sbatch_and_srun(table, tmp_path, monkeypatch, option):
    pytest.importorskip("submitit")
    for program in ("sbatch", "srun", "squeue"):
        (tmp_path / program).write_text(f'#!/bin/sh\ncp "$1" "{tmp_path}/script"\nexit 1\n')
        (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    with pytest.raises(unskew.UnskewError, match="Slurm refused"):
        unskew.train(table, slurm_options=option, out=tmp_path / "run", **ONE_EPOCH)
    lines = (tmp_path / "script").read_text().splitlines()
    assert [line.split()[0] for line in lines if "--cpus-per-task=8" in line] == ["#SBATCH", "srun"]


def fail_on_gpu(message, kind=RuntimeError):
    def fail():
        raise kind(message)

    return fail


@pytest.mark.parametrize(
    ("allocate", "where"),
    [
        (lambda: torch.empty(2**60, dtype=torch.uint8), "machine"),
        (lambda: np.empty(2**60, dtype=np.uint8), "machine"),
        (fail_on_gpu("CUDA out of memory. Tried to allocate 2.00 GiB", torch.OutOfMemoryError), "GPU"),
        (fail_on_gpu("MPS backend out of memory (MPS allocated: 9.00 GB)"), "GPU"),
    ],
)
def test_running_out_of_memory_names_the_remedy(cli, table, tmp_path, monkeypatch, allocate, where):
    monkeypatch.setattr("torch.Tensor.backward", lambda *_, **__: allocate())
    with pytest.raises(unskew.UnskewError, match=f"The {where} ran out of memory. Lower --batch-size"):
        unskew.train(table, out=tmp_path, **ONE_EPOCH)
    assert cli("train", table, *flags(**ONE_EPOCH, out=tmp_path)).exit_code == 2


def test_inference_on_cuda_turns_tf32_off_and_back_on(request):
    backends = torch.backends.cudnn, torch.backends.cuda.matmul
    for backend in backends:
        request.addfinalizer(partial(setattr, backend, "allow_tf32", backend.allow_tf32))
        backend.allow_tf32 = True
    with Hardware(torch.device("cuda"), bf16=False, fabric=None).inference():
        assert [backend.allow_tf32 for backend in backends] == [False, False]
    assert [backend.allow_tf32 for backend in backends] == [True, True]
