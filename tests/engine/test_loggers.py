import sys

import pandas as pd
import pytest

import unskew
from tests.scenes import QUICK
from unskew.runs import layout

LOSS = "erm/trial-1/loss"


def logged(table, folder, logger):
    unskew.train(table, logger=logger, out=folder, **QUICK)
    return pd.read_csv(folder / layout.HISTORY)["loss"].tolist()


def test_tensorboard_gets_each_epochs_loss(table, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    losses = logged(table, tmp_path, "tensorboard")
    [folder] = {path.parent for path in tmp_path.rglob("events.out.*")}
    scalars = events.EventAccumulator(str(folder)).Reload().Scalars(LOSS)
    assert [(scalar.step, scalar.value) for scalar in scalars] == [(i + 1, pytest.approx(losses[i])) for i in range(3)]


def test_mlflow_gets_each_epochs_loss_and_the_settings(table, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    losses = logged(table, tmp_path, "mlflow")
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / layout.LOGS / 'mlflow/mlflow.db'}")
    [run] = client.search_runs([client.get_experiment_by_name("unskew").experiment_id])
    assert [metric.value for metric in client.get_metric_history(run.info.run_id, LOSS)] == pytest.approx(losses)
    assert (run.data.params["model"], run.info.status) == ("mlp", "FINISHED")


def test_wandb_gets_the_loss_offline(table, tmp_path, monkeypatch):
    for name, value in {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": str(tmp_path / "cache")}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)
    wandb = pytest.importorskip("wandb")
    logged(table, tmp_path, "wandb")
    wandb.teardown()
    [stored] = tmp_path.rglob("run-*.wandb")
    assert stored.read_bytes().count(LOSS.encode()) >= 3


def test_a_missing_extra_is_named_before_any_work(table, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(unskew.UnskewError, match=r'pip install "\.\[wandb\]"'):
        unskew.train(table, logger="wandb", out=tmp_path, **QUICK)
    assert list(tmp_path.iterdir()) == []
