"""`make gpu-check` in miniature, on a simulated GPU."""

import pytest

from benchmarks import contrastive
from benchmarks.gpu_check import GpuCheck, Scale
from tests import trees
from tests.cuda.simulation import Gpu, simulated_gpus
from unskew.engine import callbacks


@pytest.fixture
def check(tmp_path, monkeypatch, empty_cache):
    trees.cifar10_tree(tmp_path, train=300, test=50)
    monkeypatch.setenv("UNSKEW_DATA", str(tmp_path))
    monkeypatch.setattr(contrastive, "simclr", lambda *_, **__: [])  # lightly is not among the tests' dependencies
    (tmp_path / "test_nothing_else.py").write_text("def test_sum():\n    assert 1 + 1 == 2\n")
    scale = Scale(
        "small-cnn", 16, timed_steps=1, compiles=False, limit=60, tests=str(tmp_path / "test_nothing_else.py")
    )
    with simulated_gpus(Gpu(bf16=False)):
        yield GpuCheck(tmp_path / "check", minutes=0, scale=scale)


def test_an_interrupted_check_continues_and_gives_both_probes_for_both_samplers(check, monkeypatch):
    def interrupt(self, task):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(callbacks.ReportProgress, "on_epoch_end", interrupt)
        with pytest.raises(KeyboardInterrupt):
            check.run()
    before = check.finished()
    assert list(before) == ["tests", "timings", "epochs"]
    assert "1 passed" in before["tests"]

    figures = check.run()
    assert figures["timings"] == before["timings"]
    assert figures["simclr"]["effective size"] == 1 > figures["la-ssl"]["effective size"]
    for method in ("simclr", "la-ssl"):
        assert {"the paper's probe", "compare --blind"} <= figures[method].keys()
        assert figures[method]["test images"] == 50
