"""`format-1/` holds runs as that format's release wrote them, without their pages. They are never made again.

Their `image_root` was set to ".", and some `run.json` files lost their indentation. Their images are those of `scans`
with `SIZES`. `features.npy` is the input of `features`. The `predictions.csv` of `folds` is out of fold, so
`folds-predicted.csv` holds what the release's `predict` gave for that run.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests.scenes import scans

STORED = Path(__file__).with_name("format-1")
SIZES = {"train": (40, 6), "validation": (20, 20), "test": (4, 4)}
FEATURES = STORED / "features.npy"
ON_IMAGES = ["folds", "effort-best", "glance", "sensitivity"]  # with one label
CLASSIFIERS = ["compare", *ON_IMAGES, "multi-label", "features"]
IMAGE_SIZES = {"effort-best": 24, "glance": 128}  # the others take 8 px
PAGES = {  # the command that made each run, and a text on its page
    "audit": ("audit", "Diagnostic accuracy"),
    "compare": ("compare", "Diagnostic accuracy"),
    "discover": ("discover", "slice"),
    "effort-best": ("compare", "foreground"),
    "explain": ("explain", "data:image/png"),
    "features": ("compare", "upsample"),
    "folds": ("compare", "cross-validation"),
    "glance": ("compare", "glance+group-dro"),
    "multi-label": ("compare", "Edema"),
    "multi-label-audit": ("audit", "Edema"),
    "pretrain": ("pretrain", "speed"),
    "scan": ("scan", "images/copy.png"),
    "sensitivity": ("train", "threshold"),
}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The folder with the stored runs' images and `scans.csv`."""
    return scans(tmp_path_factory.mktemp("stored"), SIZES).parent


def stored_metrics(name):
    """Return the test metrics of the rows in the run's `predictions.csv`."""
    results = json.loads((STORED / name / "run.json").read_bytes())["results"]
    if name == "folds":
        return results["cross_validation"]["recommended"]
    return results["test"] if name == "sensitivity" else results["methods"][results["recommended"]]["test"]


def stored_predictions(name):
    file = STORED / "folds-predicted.csv" if name == "folds" else STORED / name / "predictions.csv"
    return pd.read_csv(file, index_col="path")


def model_inputs(name, paths, root):
    """Return these rows as the docs tell users to prepare them for an exported model."""
    if name == "features":
        return np.load(FEATURES)[paths]
    size = IMAGE_SIZES.get(name, 8)
    images = [Image.open(root / path).resize((size, size), Image.Resampling.BILINEAR) for path in paths]
    return np.stack(images).transpose(0, 3, 1, 2).astype(np.float32) / 255


@pytest.mark.parametrize("name", PAGES)
def test_a_stored_run_gives_its_page(name, tmp_path):
    command, text = PAGES[name]
    page = unskew.report(STORED / name, out=tmp_path / "page.html").file.read_text(encoding="utf-8")
    assert f"unskew {command}" in page and text in page
    if name in CLASSIFIERS:
        assert f"{stored_metrics(name)['worst_group_accuracy']:.1%}" in page


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_stored_classifier_gives_its_stored_predictions(name, root, tmp_path, no_network):
    inputs = {"features": FEATURES} if name == "features" else {"images": root / "scans.csv"}
    unskew.predict(STORED / name, out=tmp_path / "now.csv", **inputs)
    then = stored_predictions(name).filter(regex="^prediction$|^probability:")
    now = pd.read_csv(tmp_path / "now.csv", index_col="path")
    pd.testing.assert_frame_equal(now.loc[then.index, then.columns], then, atol=1e-4, rtol=0)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_stored_classifier_loads_and_gives_its_stored_probabilities(name, root, no_network):
    then, model = stored_predictions(name).filter(like="probability:"), unskew.load(STORED / name)
    logits = model(torch.from_numpy(model_inputs(name, then.index, root))).detach()
    assert [f"probability:{label}" for label in model.classes] == list(then)
    np.testing.assert_allclose(logits.sigmoid() if name == "multi-label" else logits.softmax(dim=1), then, atol=1e-4)


@pytest.mark.parametrize("name", ["effort-best", "multi-label", "features"])
def test_a_stored_classifier_exports_with_its_stored_probabilities(name, root, tmp_path, onnxruntime):
    then = stored_predictions(name).filter(like="probability:")
    session = onnxruntime.InferenceSession(unskew.export(STORED / name, out=tmp_path / "model.onnx").file)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert [f"probability:{label}" for label in classes] == list(then)
    inputs = {"features" if name == "features" else "images": model_inputs(name, then.index, root)}
    logits, probabilities = session.run(["logits", "probabilities"], inputs)
    logits = torch.from_numpy(logits)
    np.testing.assert_allclose(logits.sigmoid() if name == "multi-label" else logits.softmax(dim=1), then, atol=1e-4)
    np.testing.assert_allclose(probabilities, then, atol=1e-4)


@pytest.mark.parametrize("name", [*ON_IMAGES, "features"])
def test_an_audit_of_stored_predictions_gives_the_stored_metrics(name):
    then = stored_metrics(name)
    now = unskew.audit(STORED / name / "predictions.csv", attributes="hospital")
    assert (now.n, now.accuracy, now.auroc) == pytest.approx((then["n"], then["accuracy"], then["auroc"]))


def test_an_audit_of_stored_findings_gives_the_stored_metrics():
    then = stored_metrics("multi-label")["labels"]
    now = unskew.audit(STORED / "multi-label/predictions.csv", attributes="view").labels
    for finding in ("Edema", "mass"):
        assert (now[finding].n, now[finding].auroc) == pytest.approx((then[finding]["n"], then[finding]["auroc"]))


@pytest.mark.parametrize("name", [*ON_IMAGES, "features"])
def test_discover_searches_a_stored_runs_predictions(name, root, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: True)  # the runs were made in float32
    inputs = {"features": FEATURES} if name == "features" else {"root": root}
    discovery = unskew.discover(STORED / name, out=tmp_path, **inputs)
    rows = pd.read_csv(STORED / name / "predictions.csv")
    searched = rows if name == "folds" else rows.query("split == 'validation'")
    assert discovery.searched == ("out-of-fold" if name == "folds" else "validation")
    assert discovery.fitting_rows + discovery.confirming_rows == len(searched)
    assert discovery.errors == (searched["label"] != searched["prediction"]).sum()


@pytest.mark.parametrize(
    ("name", "models"),
    [
        ("folds", ["erm", "upsample"]),
        ("effort-best", ["erm", "upsample"]),
        ("glance", ["erm", "glance+group-dro"]),
        ("sensitivity", ["erm"]),
    ],
)
def test_explain_shows_a_stored_runs_baseline_and_recommended_model(name, models, root, tmp_path):
    explanation = unskew.explain(STORED / name, root=root, limit=2, no_images=True, out=tmp_path)
    assert list(explanation.models) == models and explanation.available == (188 if name == "folds" else 80)


@pytest.mark.parametrize(("name", "options"), [("scan", {}), ("folds", {"folds": 3})])
def test_a_stored_runs_splits_are_valid_data(name, options, root, tmp_path):
    then = pd.read_csv(STORED / name / "splits.csv", index_col="path").drop("images/copy.png", errors="ignore")
    then.to_csv(tmp_path / "splits.csv")  # without the copy, which only the scan had
    quick = {"model": STORED / "folds", "epochs": 1, "weight_decay": 1, "attributes": "hospital"}
    run = unskew.train(tmp_path / "splits.csv", root=root, out=tmp_path / "run", **quick, **options)
    now = pd.read_csv(run.folder / "splits.csv", index_col="path")
    column = "fold" if name == "folds" else "split"
    assert now[column].to_dict() == then[column].to_dict()


def test_stored_runs_serve_later_commands(root, tmp_path):
    table, run = root / "scans.csv", shutil.copytree(STORED / "compare", tmp_path / "compare")
    assert unskew.discover(run, root=root, out=tmp_path / "slices").confirming_rows == 40
    probe = unskew.train(table, model=STORED / "pretrain", epochs=1, weight_decay=1, out=tmp_path / "probe")
    images = torch.rand(2, 3, 8, 8)
    assert torch.equal(unskew.load(probe).encoder(images), unskew.load(STORED / "pretrain")(images))
