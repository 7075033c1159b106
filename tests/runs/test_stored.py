"""`format-1/` holds runs as that format's release wrote them, without their pages. They are never made again."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import unskew
from tests.scenes import scans

STORED = Path(__file__).with_name("format-1")
SIZES = {"train": (40, 6), "validation": (20, 20), "test": (4, 4)}


@pytest.mark.parametrize("name", ["audit", "compare", "discover", "pretrain"])
def test_a_stored_run_gives_its_page(name, tmp_path):
    page = unskew.report(STORED / name, out=tmp_path / "page.html").file.read_text(encoding="utf-8")
    assert f"unskew {name}" in page
    assert ("AUROC, precision and recall" in page) == (name in ("audit", "compare"))


def test_a_stored_classifier_gives_its_stored_probabilities(tmp_path):
    unskew.predict(STORED / "compare", scans(tmp_path, SIZES), out=tmp_path / "now.csv")
    then = pd.read_csv(STORED / "compare/predictions.csv", index_col="path")["probability:sick"]
    now = pd.read_csv(tmp_path / "now.csv", index_col="path")["probability:sick"]
    assert now[then.index].tolist() == pytest.approx(then.tolist(), abs=1e-4)


def test_stored_runs_serve_later_commands(tmp_path):
    table, run = scans(tmp_path, SIZES), shutil.copytree(STORED / "compare", tmp_path / "compare")
    assert unskew.discover(run, root=tmp_path, out=tmp_path / "slices").confirming_rows == 40
    probe = unskew.train(table, model=STORED / "pretrain", epochs=1, weight_decay=1, out=tmp_path / "probe")
    images = torch.rand(2, 3, 8, 8)
    assert torch.equal(unskew.load(probe).encoder(images), unskew.load(STORED / "pretrain")(images))


def test_a_run_that_finished_under_an_earlier_default_is_still_finished(table, tmp_path):
    options = {"model": "mlp", "limit": 16, "batch_size": 16, "out": tmp_path}
    run, record = unskew.train(table, optimizer="sgd", **options), tmp_path / "run.json"
    with pytest.raises(unskew.UnskewError, match="--epochs was 20 and is now 10"):
        unskew.train(table, resume=True, **options)
    stored = json.loads(record.read_bytes())
    del stored["settings"]["optimizer"], stored["settings"]["full_sweep"]
    record.write_text(json.dumps(stored), encoding="utf-8")
    assert unskew.train(table, resume=True, **options) == run
    with pytest.raises(unskew.UnskewError, match="--epochs was 20 and is now 3"):
        unskew.train(table, resume=True, epochs=3, **options)
