"""Every command, offline, on this machine's CUDA GPU or else a simulated one. The default models are tiny DINOv2s."""

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.cuda.simulation import Gpu, simulated_gpus
from tests.papers.recipes import own_recipe

pytestmark = pytest.mark.usefixtures("offline")
BRIEF = {"attributes": "hospital", "unit": "patient", "epochs": 1, "learning_rate": 0.01, "weight_decay": 0.01}
MACHINES = {"float32": ("cuda", False), "bf16": ("cuda", True), "mps": ("mps", False)}


@pytest.fixture
def gpu(request, monkeypatch):
    """The machine's GPU, which the test must use. It has bf16 unless the test names another machine."""
    kind, bf16 = MACHINES[getattr(request, "param", "bf16")]
    if kind == "cuda" and torch.cuda.is_available():
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: bf16)
        torch.cuda.init()
        torch.cuda.reset_accumulated_memory_stats()
        yield Gpu(bf16=bf16)
        assert torch.cuda.memory_stats()["allocation.all.allocated"] > 10
    else:
        with simulated_gpus(Gpu(bf16=bf16), kind=kind) as (simulated,):
            yield simulated
        assert len(simulated.allocations) > 10


def on(*machines):
    return pytest.mark.parametrize("gpu", machines, indirect=True)


def assert_the_cpu_predicts_the_same(run, table, gpu):
    recorded = pd.read_csv(run.folder / "predictions.csv", index_col="path").query("split == 'test'")[
        "probability:sick"
    ]
    predicted = pd.read_csv(unskew.predict(run, table, device="cpu", precision="32", out="cpu.csv").file)
    again = predicted.set_index("path")["probability:sick"][recorded.index]
    assert (again - recorded).abs().median() < (0.05 if gpu.bf16 else 1e-4)


@on("float32")
def test_compare_on_frozen_features(gpu, small_table):
    run = unskew.compare(small_table, **BRIEF)
    assert_the_cpu_predicts_the_same(run, small_table, gpu)


def test_compare_with_fine_tuning_and_augmentation(gpu, small_table):
    methods = ["lisa", "dfr"]
    run = unskew.compare(small_table, methods=methods, fine_tune=True, augment="xray", **BRIEF)
    assert_the_cpu_predicts_the_same(run, small_table, gpu)


@on("float32", "bf16")
def test_train_the_last_block(gpu, small_table):
    assert_the_cpu_predicts_the_same(unskew.train(small_table, tune_last=1, **BRIEF), small_table, gpu)


@on("bf16", "mps")
def test_train_with_the_best_effort(gpu, small_table):
    assert_the_cpu_predicts_the_same(unskew.train(small_table, effort="best", **BRIEF), small_table, gpu)


@on("float32")
def test_dry_runs(gpu, small_table):
    assert list(unskew.train(small_table, dry_run=True, **BRIEF).efforts) == ["fast", "balanced", "best"]
    assert unskew.train(small_table, tune_last=1, effort="balanced", dry_run=True, **BRIEF).seconds > 0
    assert unskew.pretrain(small_table, model="small-cnn", epochs=1, dry_run=True).seconds > 0


def test_folds_without_attributes(gpu, small_table):
    run = unskew.compare(small_table, methods=["xrm+upsample"], folds=2, **BRIEF | {"attributes": None})
    assert "xrm+upsample" in run.methods


def test_multi_label(gpu, small_table):
    frame = pd.read_csv(small_table)
    frame = frame.assign(effusion=(frame["label"] == "sick") * 1, edema=frame.index % 2).drop(columns="label")
    run = unskew.train(frame, root=small_table.parent, label=["effusion", "edema"], **BRIEF)
    assert unskew.load(run).classes == ["effusion", "edema"]


@pytest.mark.parametrize(
    ("gpu", "model"),
    [("float32", "small-cnn"), ("bf16", "dct-cnn"), ("bf16", "facebook/dinov2-small")],
    indirect=["gpu"],
)
def test_pretrain(gpu, model, small_table):
    run = unskew.pretrain(small_table, model=model, epochs=2)
    assert np.isfinite(pd.read_csv(run.folder / "history.csv")["loss"]).tolist() == [True, True]


def test_inspect_and_scan(gpu, small_table):
    assert list(unskew.inspect(small_table, unit="patient").splits) == ["train", "validation", "test"]
    assert "hospital" in [candidate.name for candidate in unskew.scan(small_table, unit="patient").candidates]


def test_the_commands_that_read_a_run(gpu, table):
    run = unskew.train(table, **BRIEF)
    assert unskew.predict(run, table, out="predicted.csv").n == 396
    audit = unskew.audit(run.folder / "predictions.csv", attributes="hospital", out="audit")
    for result in (audit, unskew.discover(run), unskew.explain(run, limit=4)):
        assert (result.folder / "report.html").is_file()


def test_export(gpu, small_table, onnxruntime):
    run = unskew.train(small_table, model="mlp", **BRIEF)
    assert unskew.export(run, out="model.onnx").largest_difference < 1e-3


def test_reproduce(gpu, small_table, tmp_path):
    rows = unskew.reproduce(own_recipe(tmp_path, small_table)).rows
    assert rows and all(row.ours is not None for row in rows)


@pytest.mark.parametrize("fine_tune", [False, True])
def test_the_estimator_leaves_its_model_on_the_cpu(gpu, fine_tune, small_table):
    frame = pd.read_csv(small_table)
    paths = [small_table.parent / path for path in frame["path"]]
    estimator = unskew.RobustClassifier("group-dro", fine_tune=fine_tune, epochs=1, learning_rate=0.01, weight_decay=0)
    estimator.fit(paths, frame["label"], attributes=frame["hospital"])
    on_gpu = estimator.predict_proba(paths)
    assert {str(weight.device) for weight in estimator.module_.parameters()} == {"cpu"}
    np.testing.assert_allclose(estimator.set_params(device="cpu").predict_proba(paths), on_gpu, atol=1e-5)


@pytest.mark.parametrize("blind", [False, True])
@on("float32")
def test_the_default_comparison_solves_its_heads_as_the_cpu_does(gpu, blind, small_table):
    options = {"attributes": "hospital", "unit": "patient", "blind": blind}
    methods = [] if blind else ["balanced-adjustment", "erase", "dfr", "afr"]
    run = unskew.compare(small_table, methods=methods, out="gpu", **options)
    on_cpu = unskew.compare(small_table, methods=methods, device="cpu", precision="32", out="cpu", **options)
    assert (run.recommended, run.methods[run.recommended].settings.epoch) == (on_cpu.recommended, None)
    risks = [pd.read_csv(each.folder / "predictions.csv")["probability:sick"] for each in (run, on_cpu)]
    np.testing.assert_allclose(*risks, atol=0.01)
