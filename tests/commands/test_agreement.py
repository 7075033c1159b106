"""A run's predictions.csv, `predict`, `load` and ONNX agree, and `audit` of that file gives the run's figures."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.scenes import scans

# How the model is trained. The data, the method and the seed are drawn at random for each.
MODES = [
    {"model": "small-cnn", "precision": "bf16", "pair": "0.05,0"},
    {"model": "mlp", "precision": "bf16", "freeze": True, "sensitivity": 0.9},
    {"model": "mlp", "precision": "bf16", "pair": "0.05,0", "sensitivity": 0.8},
]


@pytest.fixture(scope="module", params=range(len(MODES)))
def drawn(request, tmp_path_factory):
    """A random table, and a run on it."""
    generator, folder, mode = np.random.default_rng(request.param), tmp_path_factory.mktemp("drawn"), request.param
    labels = ("healthy", "sick") if "sensitivity" in MODES[mode] else ("healthy", "sick", "unclear")
    sizes = {split: generator.integers(5, 12, size=2) for split in ("train", "validation", "test")}
    table = scans(folder, sizes, labels, noise=generator.uniform(0.1, 0.5))
    options = {"method": str(generator.choice(["erm", "upsample", "group-dro"])), "seed": int(generator.integers(99))}
    options |= {"attributes": "hospital", "unit": "patient", "min_group": 5, "epochs": 2}
    return table, unskew.train(table, out=folder / "run", **options, **MODES[mode])


def recorded_with_images(table, run):
    """Return the test rows, because a cross-validated run predicts its validation rows with other heads."""
    recorded = pd.read_csv(run.folder / "predictions.csv", index_col="path").query("split == 'test'")
    pixels = np.stack([Image.open(table.parent / path) for path in recorded.index]).transpose(0, 3, 1, 2)
    return recorded, torch.from_numpy(pixels) / 255


def assert_same(probabilities, logits, recorded):
    expected = recorded.filter(like="probability:")
    assert expected.std().min() > 1e-3
    np.testing.assert_allclose(probabilities, expected, atol=2e-5, rtol=0)
    classes = expected.columns.str.removeprefix("probability:")
    assert classes[np.asarray(logits).argmax(axis=1)].tolist() == recorded["prediction"].tolist()


def test_predict_and_load_give_the_recorded_probabilities(drawn, tmp_path):
    table, run = drawn
    recorded, images = recorded_with_images(table, run)
    predicted = pd.read_csv(unskew.predict(run, table, out=tmp_path / "out.csv").file, index_col="path")
    columns = recorded.filter(regex="^prediction|^probability").columns
    pd.testing.assert_frame_equal(predicted.loc[recorded.index, columns], recorded[columns], atol=2e-5, rtol=0)
    model = unskew.load(run)
    logits = model(images).detach()
    assert_same(model.probabilities(logits), logits, recorded)


def test_onnx_gives_the_recorded_probabilities(onnxruntime, drawn, tmp_path):
    recorded, images = recorded_with_images(*drawn)
    exported = unskew.export(drawn[1], out=tmp_path / "model.onnx")
    logits, probabilities = onnxruntime.InferenceSession(exported.file).run(None, {"images": images.numpy()})
    assert_same(probabilities, logits, recorded)
    assert not exported.changed_predictions


def test_an_audit_of_the_predictions_gives_the_run_s_figures(drawn):
    run = drawn[1]
    audit = unskew.audit(run.folder / "predictions.csv", attributes="hospital", unit="unit", min_group=5)
    figures = {"n", "accuracy", "accuracy_interval", "worst_group_accuracy", "worst_group_interval", "groups"}
    assert audit.model_dump(include=figures) == run.test.model_dump(include=figures)
    assert [group.auroc for group in audit.subgroups] == pytest.approx([group.auroc for group in run.test.subgroups])


def test_export_counts_the_test_predictions_that_float32_changes(onnxruntime, cli, tmp_path):
    table = scans(tmp_path / "data", {"train": (10, 10), "validation": (5, 5), "test": (2, 2)}, noise=0.05)
    run = unskew.train(table, model="mlp", freeze=True, precision="bf16", epochs=1, out=tmp_path / "run")
    recorded = pd.read_csv(run.folder / "predictions.csv", index_col="path")
    # Rounding seldom changes a prediction, so record one validation row and three test rows as changed.
    predictions = np.append(
        np.zeros(20, dtype=int), unskew.load(run)(recorded_with_images(table, run)[1]).argmax(dim=1)
    )
    predictions[[19, 20, 23, 27]] ^= 1
    recorded.assign(prediction=np.array(["healthy", "sick"])[predictions]).to_csv(run.folder / "predictions.csv")
    assert "3 of 8 test predictions change" in cli("export", run.folder, "--out", tmp_path / "a.onnx").stdout

    shutil.rmtree(tmp_path / "data")
    exported = unskew.export(run, out=tmp_path / "b.onnx")
    assert exported.file.exists() and exported.changed_predictions is None and "not counted" in exported.warnings[0]
