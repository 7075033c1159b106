"""The safe method keeps its correction when a pretrained network is fine-tuned."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests.models.folders import transformers_network

ENCODER = str(Path(__file__).parents[1] / "runs/format-1/pretrain")
OPTIONS = {"attributes": "hospital", "precision": "32", "no_images": True}


def test_fine_tuning_that_only_harms_a_remedy_leaves_the_probe_and_says_so(table, tmp_path):
    """The weight decay erases the network within one epoch."""
    options = {"model": ENCODER, "fine_tune": True, "epochs": 1, "batch_size": 8, "pairs": "0.1,5"}
    run = unskew.compare(table, methods=["erm", "balanced-adjustment"], out=tmp_path, **options, **OPTIONS)
    assert run.recommended == "balanced-adjustment" and "No epoch of fine-tuning clearly improved" in " ".join(
        run.warnings
    )
    torch.testing.assert_close(unskew.load(run).encoder.state_dict(), unskew.load(ENCODER).state_dict())
    assert run.methods["erm"].settings.epoch == 1


@pytest.mark.parametrize("given", [{}, {"folds": 2}, {"blind": True}, {"validation": "as-given"}], ids=str)
def test_fine_tuning_that_gains_nothing_saves_what_a_frozen_run_would(table, tmp_path, given):
    options = {"model": ENCODER, **OPTIONS, **given}
    unskew.train(table, out=tmp_path / "frozen", **options, method="balanced-adjustment")
    tuning = {"fine_tune": True, "epochs": 1, "pairs": "1e-9,0", "freeze_batch_norm": True}
    unskew.train(table, out=tmp_path / "tuned", **options, **tuning, method="balanced-adjustment")
    frozen, tuned = (unskew.load(tmp_path / name) for name in ("frozen", "tuned"))
    torch.testing.assert_close(tuned.state_dict(), frozen.state_dict())
    frozen, tuned = (pd.read_csv(tmp_path / name / "predictions.csv") for name in ("frozen", "tuned"))
    is_test = frozen["split"] == "test"
    assert is_test.any() and tuned["prediction"][is_test].tolist() == frozen["prediction"][is_test].tolist()


def test_fine_tuning_that_learns_what_the_features_lack_is_kept(tmp_path):
    """With its layer scales at zero, the frozen encoder gives every image the same features."""
    network = transformers_network().dinov2
    for name, weight in network.named_parameters():
        weight.data *= "layer_scale" not in name
    network.save_pretrained(tmp_path / "encoder")
    random = np.random.default_rng(0)
    labels, sites = random.integers(2, size=(2, 400))
    images = (random.integers(120, size=(400, 16, 16, 3)) + 100 * labels[:, None, None, None]).astype(np.uint8)
    data = unskew.Data(images, labels, attributes={"site": sites})
    tuning = {"fine_tune": True, "optimizer": "adamw", "pairs": "0.01,0", "epochs": 3, "precision": "32"}
    run = unskew.train(data, model=str(tmp_path / "encoder"), method="balanced-adjustment", **tuning)
    assert run.settings.epoch and run.test.group_mean_accuracy > 0.9


@pytest.mark.parametrize(("given", "is_kept"), [({}, True), ({"initial_head": "zero"}, False)])
def test_fine_tuning_keeps_the_batch_statistics_that_its_probe_was_fitted_to(table, tmp_path, given, is_kept):
    run = unskew.train(table, model=ENCODER, method="erm", fine_tune=True, epochs=1, out=tmp_path, **given, **OPTIONS)
    before, after = unskew.load(ENCODER).state_dict(), unskew.load(run).encoder.state_dict()
    changed = [name for name in before if not before[name].equal(after[name])]
    assert changed and any("running" in name for name in changed) != is_kept
