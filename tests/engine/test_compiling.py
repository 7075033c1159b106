import functools

import pandas as pd
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import unskew
from unskew.engine import task

pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.14", reason="an older torch may compile a step as several graphs"
)
OPTIONS = {"model": "small-cnn", "epochs": 2, "batch_size": 32, "precision": "32", "device": "cpu", "limit": 100}


@pytest.fixture
def compile_with(monkeypatch):
    """Call it with a backend. A graph break is then an error."""

    def use(backend):
        strict = functools.partial(torch.compile, backend=backend, fullgraph=True, dynamic=False)
        monkeypatch.setattr(task, "_compiled", functools.cache(strict))
        return backend

    yield use
    torch._dynamo.reset()


def losses(run):
    return pd.read_csv(run.folder / "history.csv")["loss"].tolist()


def test_all_trials_of_group_dro_with_augmentation_share_one_whole_graph(compile_with, table, tmp_path):
    counter = compile_with(CompileCounterWithBackend("aot_eager"))
    options = OPTIONS | {"attributes": "hospital", "method": "group-dro", "augment": "xray", "schedule": "cosine"}
    options |= {"adjustment": [0, 2], "pair": "0.01,0.001"}
    run = unskew.train(table, compile=True, out=tmp_path / "compiled", **options)
    assert counter.frame_count == 1
    assert losses(run) == pytest.approx(losses(unskew.train(table, out=tmp_path / "eager", **options)), rel=1e-3)


def test_the_contrastive_step_with_its_views_is_one_whole_graph(compile_with, table, tmp_path):
    counter = compile_with(CompileCounterWithBackend("aot_eager"))
    options = OPTIONS | {"views": "mimic-cxr", "learning_rate": 0.01}
    run = unskew.pretrain(table, compile=True, out=tmp_path / "compiled", **options)
    assert counter.frame_count == 1
    assert losses(run) == pytest.approx(losses(unskew.pretrain(table, out=tmp_path / "eager", **options)), rel=1e-3)


def test_a_failing_compiler_gives_a_clear_error(compile_with, table, tmp_path):
    def without_compiler(graph, inputs):
        raise OSError("No working C++ compiler found")

    compile_with(without_compiler)
    with pytest.raises(unskew.UnskewError, match=r"(?s)No working C\+\+ compiler.*Leave --compile out"):
        unskew.train(table, attributes="hospital", compile=True, out=tmp_path, **OPTIONS)
