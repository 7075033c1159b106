import os
import re
import subprocess
import time

import pytest

import unskew
from tests.papers.recipes import own_recipe
from tests.processes.runs import DEADLINE, PRETRAIN, SWEEP, UNSKEW, assert_same_run, finish, flags, started
from unskew.engine.settings import ClusterSettings
from unskew.runs import layout

pytest.importorskip("submitit")
real_slurm = pytest.mark.skipif(
    "UNSKEW_TEST_SLURM" not in os.environ, reason="needs scripts/slurm-node.sh to be running, and UNSKEW_TEST_SLURM=1"
)


@pytest.mark.parametrize("cluster", ["local", pytest.param("slurm", marks=real_slurm)])
def test_a_sweep_through_submitit_gives_the_results_of_a_local_one(table, tmp_path, cluster):
    unskew.train(table, out=tmp_path / "here", **SWEEP)
    unskew.train(table, out=tmp_path / "sent", slurm_cluster=cluster, **SWEEP)
    assert_same_run(tmp_path / "sent", tmp_path / "here")
    logs = "".join(path.read_text() for path in (tmp_path / "sent" / layout.LOGS).rglob("*log.out"))
    assert sorted(re.findall(r"Training (group-dro/\d)", logs)) == ["group-dro/1", "group-dro/2"]


def test_a_recipe_through_submitit_gives_the_rows_of_a_local_one(table, tmp_path):
    recipe = own_recipe(tmp_path, table)
    here = unskew.reproduce(recipe, out=tmp_path / "here")
    assert unskew.reproduce(recipe, out=tmp_path / "sent", slurm_cluster="local").rows == here.rows


@real_slurm
def test_a_job_that_slurm_requeues_resumes(table, tmp_path):
    options = PRETRAIN | {"epochs": 60}
    checkpoint = tmp_path / "sent" / layout.UNFINISHED / "checkpoint.pt"
    with started(*UNSKEW, "pretrain", table, *flags(**options, slurm=True, out=tmp_path / "sent")) as command:
        give_up = time.monotonic() + DEADLINE
        while not checkpoint.exists() and time.monotonic() < give_up and command.poll() is None:
            time.sleep(0.05)
        log = max((tmp_path / "sent" / layout.LOGS).rglob("*log.out"), key=os.path.getmtime)
        job = log.name.split("_")[0]
        subprocess.run(["scontrol", "requeue", job], check=True)
        while b"PENDING" not in subprocess.check_output(["squeue", "--job", job, "--format=%T"]):
            time.sleep(0.5)
        subprocess.run(["scontrol", "update", f"JobId={job}", "StartTime=now"], check=True)  # Slurm would wait minutes
        finish(command)
    assert "Resuming" in log.read_text()
    unskew.pretrain(table, out=tmp_path / "here", **options)
    assert_same_run(tmp_path / "sent", tmp_path / "here")


def test_without_slurm_the_message_offers_a_rehearsal(table, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(unskew.UnskewError, match=r"sbatch.*--slurm-cluster local"):
        unskew.train(table, slurm=True, out=tmp_path, **SWEEP)


def test_a_mistake_is_refused_before_any_job_is_sent(table, tmp_path):
    with pytest.raises(unskew.UnskewError, match='no column "site"'):
        unskew.train(table, slurm_cluster="local", out=tmp_path, **SWEEP | {"attribute": "site"})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("text", "minutes"), [("90", 90), ("2:30", 3), ("1:30:00", 90), ("1-12", 2160), ("2-0:5", 2885)]
)
def test_time_limits_are_read_as_slurm_reads_them(text, minutes):
    assert ClusterSettings.parse({"slurm_time": text}).slurm_time == minutes
