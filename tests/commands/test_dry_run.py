import json
from collections import Counter

import pytest

import unskew
from tests.scenes import EVERY_KIND, QUICK


def test_it_lists_the_trials_that_the_run_then_trains_and_writes_no_run(table, wide_comparison, tmp_path, empty_cache):
    options = {"attributes": "hospital", "unit": "patient", "methods": EVERY_KIND, **QUICK}
    estimate = unskew.compare(table, dry_run=True, out=tmp_path / "run", **options)
    planned = Counter(trial.method for trial in estimate.trials)
    refits = {"erm+threshold", "dfr", "afr"}
    trained = {name: method.trials for name, method in wide_comparison.methods.items() if name not in refits}
    assert planned == trained | {"xrm, twins": 1, "jtt, first stage": 1, "afr, first stage": 1}
    assert estimate.cache_bytes > 396 * 3 * 8 * 8  # the images, and the features from which groups are inferred
    assert estimate.run_bytes > (wide_comparison.folder / "model.safetensors").stat().st_size
    cached = {path.relative_to(empty_cache).parts[0] for path in empty_cache.rglob("*") if path.is_file()}
    assert not (tmp_path / "run").exists() and cached <= {"checks", "copies"}  # the splits depend on the copies


def test_what_the_cache_holds_is_not_counted_again(table, tmp_path, empty_cache):
    options = {"model": "small-cnn", "freeze": True, "epochs": 1, "out": tmp_path / "run"}
    before = unskew.train(table, dry_run=True, **options)
    unskew.train(table, **options)
    after = unskew.train(table, dry_run=True, **options)
    assert [stage.name for stage in before.stages] == ["Reading images", "Encoding images", "erm"]
    # 128 features, and a mean and a deviation for each of the 32 and 64 channels of two early layers
    assert (before.cache_bytes, after.cache_bytes) == (396 * (3 * 8 * 8 + (128 + 2 * 96) * 4), 0)
    assert [stage.name for stage in after.stages] == ["erm"]


def test_the_time_is_the_pace_by_the_rows(table, monkeypatch):
    monkeypatch.setattr("unskew.experiments.dry_run.training_time", lambda *_: 0.01)
    monkeypatch.setattr("unskew.experiments.dry_run.evaluation_time", lambda *_: 0.001)
    estimate = unskew.train(table, attributes="hospital", method="group-dro", **QUICK, dry_run=True)
    assert estimate.stages[-1].seconds == pytest.approx(2 * 3 * (204 * 0.01 + 96 * 0.001) + 96 * 0.001)


def test_the_command_prints_the_trials_or_one_document(table, cli):
    words = ["pretrain", table, "--model", "small-cnn", "--epochs", "1000", "--dry-run"]
    assert "1 trial of 1,000 epochs" in cli(*words).stdout
    assert json.loads(cli(*words, "--json").stdout)["trials"][0]["rows"] == 204_000
