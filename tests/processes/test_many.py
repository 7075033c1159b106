import json
import socket
import sys

import pandas as pd
import pytest
import torch

import unskew
from tests.papers.recipes import own_recipe
from tests.processes import gradients
from tests.processes.runs import PRETRAIN, finish, flags, results, run, started
from unskew.runs import layout


@pytest.fixture(scope="module")
def two(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    own_recipe(folder, table)
    run(sys.executable, gradients.__file__, table, folder)
    return folder


@pytest.mark.parametrize("case", ["NTXent on 8", "GroupDRO on 8", "NTXent on 7", "GroupDRO on 7"])
def test_two_processes_give_the_gradients_of_one(two, case):
    alone = gradients.measure(1)[0][case]
    assert alone.abs().max() > 0.01
    for rank in (0, 1):
        torch.testing.assert_close(torch.load(two / f"{rank}.pt")[case], alone)


def test_two_processes_evaluate_each_row_once(two):
    assert [torch.load(two / f"{rank}.pt")["evaluated"].tolist() for rank in (0, 1)] == [[*range(7)]] * 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads the names of threads from /proc")
def test_no_gloo_thread_is_left_to_abort_an_exiting_process(two):
    for rank in (0, 1):
        names = (two / f"threads-{rank}.txt").read_text()
        assert names
        assert "gloo" not in names


def test_two_processes_give_the_comparison_of_one(two, table, tmp_path):
    assert results(two / "two")["recommended"] == gradients.compare(table, tmp_path, 1).recommended
    for name in (layout.PREDICTIONS, layout.HISTORY):
        pd.testing.assert_frame_equal(pd.read_csv(two / "two" / name), pd.read_csv(tmp_path / name), atol=1e-3)


def test_two_processes_run_a_recipe(two):
    reproduced = results(two / "reproduced")
    assert reproduced["hardware"].startswith("2 × ")
    assert all(row["ours"] is not None for row in reproduced["rows"])


def test_two_torchrun_nodes_on_loopback_finish_a_pretraining(table, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def node(rank):
        launcher = flags(nnodes=2, nproc_per_node=1, node_rank=rank, master_addr="127.0.0.1", master_port=port)
        command = ["-m", "unskew", "pretrain", table, *flags(**PRETRAIN, nodes=2, out=tmp_path / "run", json=True)]
        return started(sys.executable, "-m", "torch.distributed.run", *launcher, *command)

    with node(0) as first, node(1) as second:
        (said, _), (also_said, _) = finish(first), finish(second)
    assert (json.loads(said)["epochs"], also_said) == (6, "")
    assert pd.read_csv(tmp_path / "run" / layout.SPEEDS)["speed"].gt(0).sum() == 204
    assert unskew.load(tmp_path / "run")(torch.rand(2, 3, 8, 8)).isfinite().all()


@pytest.mark.parametrize(
    ("options", "said"), [({"nodes": 2}, "by torchrun or srun"), ({"device": "tpu"}, "takes cpu, cuda")]
)
def test_hardware_that_is_not_there_is_refused(table, tmp_path, options, said):
    with pytest.raises(unskew.UnskewError, match=said):
        unskew.train(table, model="mlp", out=tmp_path, **options)
