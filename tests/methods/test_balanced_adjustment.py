"""The safe method keeps its correction when a pretrained network is fine-tuned."""

from pathlib import Path

import torch

import unskew

ENCODER = str(Path(__file__).parents[1] / "runs/format-1/pretrain")
OPTIONS = {"attributes": "hospital", "precision": "32", "no_images": True}


def test_fine_tuning_that_only_harms_a_remedy_leaves_the_probe_and_says_so(table, tmp_path):
    """The weight decay erases the network within one epoch."""
    options = {"model": ENCODER, "fine_tune": True, "epochs": 1, "batch_size": 8, "pairs": "0.1,5"}
    run = unskew.compare(table, methods=["erm", "balanced-adjustment"], out=tmp_path, **options, **OPTIONS)
    assert run.recommended == "balanced-adjustment" and "No epoch of fine-tuning improved" in " ".join(run.warnings)
    torch.testing.assert_close(unskew.load(run).encoder.state_dict(), unskew.load(ENCODER).state_dict())
    assert run.methods["erm"].settings.epoch == 1
