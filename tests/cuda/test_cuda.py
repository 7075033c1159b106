"""Every command that runs a network, on a GPU. All of these tests skip without one."""

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from unskew.engine import callbacks, sources

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICE = "cuda"
NETWORK = {"model": "small-cnn", "epochs": 2, "precision": "32"}
SUPERVISED = NETWORK | {"attributes": "hospital", "pair": "0.01,0.001", "adjustment": 1}
DRO = SUPERVISED | {"method": "group-dro", "augment": "xray"}


def losses(run):
    return pd.read_csv(run.folder / "history.csv")["loss"].to_numpy()


@pytest.mark.parametrize("freeze", [False, True])
def test_every_method_trains_and_its_model_predicts_the_same_on_the_cpu(freeze, table, tmp_path):
    run = unskew.compare(table, freeze=freeze, device=DEVICE, out=tmp_path / "run", **SUPERVISED)
    # A frozen run's validation rows are predicted out of fold, so only its test rows come from the saved model.
    tested = pd.read_csv(run.folder / "predictions.csv").query("split == 'test'")
    recorded = tested.set_index("path")["probability:sick"]
    for device in ("cpu", DEVICE):
        again = pd.read_csv(
            unskew.predict(
                run, table, device=device, precision="32", out=tmp_path / f"{device}.csv", overwrite=True
            ).file
        )
        np.testing.assert_allclose(again.set_index("path")["probability:sick"][recorded.index], recorded, atol=1e-3)


@pytest.mark.parametrize(("command", "options"), [(unskew.train, DRO), (unskew.pretrain, NETWORK)])
def test_training_follows_the_cpu_wherever_the_images_are_kept(command, options, table, tmp_path, monkeypatch):
    expected = losses(command(table, device="cpu", out=tmp_path / "cpu", **options))
    for name, share, compiles in (("resident", 0.15, False), ("streamed", 0, False), ("compiled", 0.15, True)):
        monkeypatch.setattr(sources, "GPU_SHARE", share)
        run = command(table, device=DEVICE, compile=compiles, out=tmp_path / name, **options)
        np.testing.assert_allclose(losses(run), expected, rtol=0.05)


@pytest.mark.parametrize(("command", "options"), [(unskew.train, DRO), (unskew.pretrain, NETWORK)])
def test_a_deterministic_run_resumes_to_the_same_weights(command, options, table, tmp_path, monkeypatch):
    def interrupt(self, task):
        raise KeyboardInterrupt

    options = options | {"device": DEVICE, "deterministic": True}
    whole = unskew.load(command(table, out=tmp_path / "whole", **options)).state_dict()
    with monkeypatch.context() as patch:
        patch.setattr(callbacks.ReportProgress, "on_epoch_end", interrupt)
        with pytest.raises(KeyboardInterrupt):
            command(table, out=tmp_path / "stopped", **options)
    resumed = unskew.load(command(table, resume=True, out=tmp_path / "stopped", **options)).state_dict()
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_scan_explain_and_discover_run(table, tmp_path):
    run = unskew.train(table, device=DEVICE, out=tmp_path / "run", **SUPERVISED)
    results = [
        unskew.scan(table, model=run.folder, device=DEVICE, out=tmp_path / "scan"),
        unskew.explain(run, device=DEVICE, out=tmp_path / "explain"),
        unskew.discover(run, device=DEVICE, out=tmp_path / "discover"),
    ]
    assert "hospital" in [candidate.name for candidate in results[0].candidates if candidate.flagged]
    assert all((result.folder / "report.html").is_file() for result in results)
