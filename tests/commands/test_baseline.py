"""A comparison stores its baseline beside the recommended model."""

import numpy as np
import pandas as pd
import pytest
import torch

import unskew
from tests import scenes
from unskew.runs import layout
from unskew.runs.models import load_baseline
from unskew.runs.reading import open_run


def test_a_baseline_with_a_frozen_encoder_is_stored_as_a_head_that_gives_its_reported_accuracy(tmp_path):
    parts = [scenes.embeddings(600, 0.95, 0), scenes.embeddings(400, 0.5, 1)]
    features, labels, hospital = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    splits = ["train"] * 600 + ["validation", "test"] * 200
    frame = pd.DataFrame({"label": labels, "hospital": hospital, "split": splits})
    options = {"attributes": "hospital", "methods": ["erm", "upsample"], "epochs": 5, "out": tmp_path / "run"}
    result = unskew.compare(frame, features=features, **options)
    run, recommended = open_run(result), unskew.load(result)
    assert (result.recommended, run.record.baseline.method, run.record.baseline.model) == ("upsample", "erm", None)

    baseline, test = load_baseline(run, run.record.baseline, recommended), frame["split"] == "test"
    assert baseline.encoder is recommended.encoder
    for name, model in (("erm", baseline), ("upsample", recommended)):
        predictions = model(torch.from_numpy(features[test]).float()).argmax(dim=1).numpy()
        assert np.mean(predictions == labels[test]) == pytest.approx(result.methods[name].test.accuracy)

    (run.folder / layout.BASELINE).write_bytes(b"cut short")
    with pytest.raises(unskew.UnskewError, match=r"baseline\.safetensors is damaged"):
        load_baseline(run, run.record.baseline, recommended)

    again = unskew.compare(frame, features=features, **options | {"methods": "erm"}, overwrite=True)
    assert open_run(again).record.baseline is None and not (run.folder / layout.BASELINE).exists()
