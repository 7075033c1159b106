"""`predict`, `load` and `export` give what the run recorded."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.data.builders import dicom, picture
from tests.models.folders import timm_folder, transformers_folder
from tests.scenes import QUICK, scans

PROBABILITIES = ["probability:healthy", "probability:sick"]


@pytest.mark.parametrize(
    ("make_model", "options", "tolerance"),
    [
        (lambda folder: "small-cnn", {"precision": "32", "epochs": 2, "sensitivity": 0.9, "pair": "0.05,0"}, 0.001),
        (timm_folder, {"precision": "32"}, 0.001),
        (transformers_folder, {"precision": "bf16"}, 0.03),
    ],
)
def test_a_moved_run_reproduces_its_predictions_offline(
    onnxruntime, tmp_path, empty_cache, no_network, make_model, options, tolerance
):
    table = scans(tmp_path / "data", {"train": (30, 6), "validation": (12, 12), "test": (12, 12)}, size=16)
    unskew.train(table, model=str(make_model(tmp_path / "model")), image_size=16, out=tmp_path / "run", **options)
    run = shutil.move(tmp_path / "run", tmp_path / "moved")
    for folder in (empty_cache, tmp_path / "model"):
        shutil.rmtree(folder, ignore_errors=True)
    recorded = pd.read_csv(tmp_path / "moved/predictions.csv", index_col="path").query("split == 'test'")
    recorded = recorded[PROBABILITIES]
    assert recorded.std().min() > 0.001

    unskew.predict(run, table, out=tmp_path / "predicted.csv")
    pixels = np.stack([Image.open(table.parent / path) for path in recorded.index]).transpose(0, 3, 1, 2)
    images, model = torch.from_numpy(pixels) / 255, unskew.load(run)
    session = onnxruntime.InferenceSession(unskew.export(run, out=tmp_path / "model.onnx").file)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == ["healthy", "sick"]
    for probabilities in (
        pd.read_csv(tmp_path / "predicted.csv", index_col="path").loc[recorded.index, PROBABILITIES],
        model.probabilities(model(images)).detach(),
        session.run(["probabilities"], {"images": images.numpy()})[0],
    ):
        np.testing.assert_allclose(probabilities, recorded, atol=tolerance, rtol=0)


def test_the_same_x_rays_in_three_formats_get_the_same_predictions(public_data, comparison, tmp_path):
    pytest.importorskip("pydicom")
    for number, path in enumerate(sorted((public_data("nih-cxr") / "nih-cxr").rglob("*.png"))[:20]):
        gray = np.asarray(Image.open(path).convert("L"))
        picture(tmp_path / f"8-bit/{number:02}.png", gray)
        picture(tmp_path / f"16-bit/{number:02}.png", gray.astype(np.uint16) * 257)
        dicom(
            tmp_path / f"dicom/{number:02}.dcm", 4095 - np.uint16(np.round(gray / 255 * 4095)), "MONOCHROME1", bits=12
        )
    first, *others = (
        pd.read_csv(unskew.predict(comparison, tmp_path / kind, out=tmp_path / f"{kind}.csv").file).drop(columns="path")
        for kind in ("8-bit", "16-bit", "dicom")
    )
    assert first["probability:sick"].nunique() == 20
    assert all(first.equals(other) for other in others)


def test_a_loaded_model_squeezes_any_size_as_predict_does(comparison, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (21, 30, 3), dtype=np.uint8)
    predicted = unskew.predict(comparison, picture(tmp_path / "wide.png", pixels), out=tmp_path / "out.csv")
    logits = unskew.load(comparison)(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    assert unskew.load(comparison).probabilities(logits)[0].tolist() == pytest.approx(
        pd.read_csv(predicted.file).loc[0, PROBABILITIES].tolist(), abs=0.001
    )


def test_a_bad_image_leaves_no_half_table_and_nothing_is_replaced_unasked(comparison, table, tmp_path):
    folder = shutil.copytree(table.parent / "images", tmp_path / "images")
    (folder / "99.png").write_bytes(b"not an image")
    with pytest.raises(unskew.UnskewError, match=r"99\.png"):
        unskew.predict(comparison, folder, out=tmp_path / "out.csv", batch_size=8)
    assert [path.name for path in tmp_path.iterdir()] == ["images"]
    with pytest.raises(unskew.UnskewError, match="the table of images itself"):
        unskew.predict(comparison, table, out=table, overwrite=True)


def test_an_export_that_fails_its_check_is_not_written(onnxruntime, table, tmp_path, monkeypatch):
    run = unskew.train(table, out=tmp_path / "run", **QUICK)
    monkeypatch.setattr("unskew.models.onnx._difference", lambda *_, **__: 0.5)
    with pytest.raises(unskew.UnskewError, match="not written"):
        unskew.export(run, out=tmp_path / "model.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
