"""`explain` on images whose class is a dim patch at the bottom left, with a mark at the top right of most sick ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import unskew
from tests import scenes
from tests.models.folders import timm_folder, transformers_folder
from tests.reports.reader import Page
from unskew.metrics.maps import WINDOW_AREA, share_around
from unskew.models.encoder import Classifier, Encoder
from unskew.models.storage import save_model

MARKUP = "<i>sick"
STORED = Path(__file__).parents[1] / "runs/format-1"
TRAINING = {"learning_rate": 0.05, "weight_decay": 0.001, "precision": "32"}


def on_mark(mean):
    return 12 / 16 <= mean.peak[0] <= 15 / 16 and 1 / 16 <= mean.peak[1] <= 4 / 16


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    folder, random, rows = tmp_path_factory.mktemp("marked"), np.random.default_rng(0), []
    for split, counts in {"train": (100, 8), "validation": (16, 16), "test": (3, 3)}.items():
        for sick in (False, True):
            for mark in [sick] * counts[0] + [not sick] * counts[1]:
                pixels = random.normal(0.3, 0.1, (16, 16))
                pixels[11:14, 2:5] += 0.15 * sick
                pixels[1:4, 12:15] += 0.7 * mark
                Image.fromarray(np.uint8(255 * pixels.clip(0, 1))).save(folder / (path := f"secret-{len(rows)}.png"))
                rows.append((path, MARKUP if sick else "well", "yes" if mark else "no", split))
    pd.DataFrame(rows, columns=["path", "label", "mark", "split"]).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


@pytest.fixture(scope="module")
def run(marked):
    options = {"model": "mlp", "epochs": 6, "methods": ["erm", "logit-adjustment"], **TRAINING}
    return unskew.compare(marked, attributes="mark", out=marked.parent / "run", **options).folder


@pytest.fixture(scope="module")
def explained(run):
    return unskew.explain(run, limit=24, out=run.parent / "heatmaps")


@pytest.fixture(autouse=True)
def _one_tiling(monkeypatch):
    monkeypatch.setattr("unskew.diagnosis.explain.TILE", 1)


def page_of(result):
    return Page((result.folder / "report.html").read_text(encoding="utf-8"))


def test_erm_peaks_on_the_mark_and_the_recommended_model_looks_more_at_the_patch(explained):
    erm, recommended = (model.classes[MARKUP] for model in explained.models.values())
    assert list(explained.models) == ["erm", "logit-adjustment"]
    assert on_mark(erm) and erm.verdict == "focused"
    patch = (3.5 / 16, 12.5 / 16)
    assert share_around(recommended.signed, patch) > 2 * max(share_around(erm.signed, patch), WINDOW_AREA)


def test_the_mark_speaks_against_the_other_class_and_every_group_is_sampled_equally(explained):
    groups = {(one.label, one.attributes["mark"]): one for one in explained.models["erm"].groups}
    assert [one.n for one in groups.values()] == [6] * 4 and (explained.n, explained.available) == (24, 64)
    assert groups["well", "yes"].against_peak == pytest.approx((13.5 / 16, 2.5 / 16), abs=0.1)
    assert on_mark(groups[MARKUP, "yes"]) and not on_mark(groups[MARKUP, "no"])


def test_a_class_map_weights_its_groups_as_in_training(explained):
    erm = explained.models["erm"]
    without, with_mark = (one.signed for one in erm.groups if one.label == MARKUP)
    np.testing.assert_allclose(erm.classes[MARKUP].signed, (9 * without + 101 * with_mark) / 110, atol=1e-5)


def test_only_validation_images_are_explained(explained, marked):
    with np.load(explained.folder / "heatmaps.npz") as stored:
        assert stored["maps"].shape == (2, 24, 16, 16)
        assert set(pd.read_csv(marked, index_col="path").loc[stored["path"], "split"]) == {"validation"}


def test_the_page_says_where_the_peak_is_and_keeps_labels_as_text(explained):
    page = page_of(explained)
    assert (
        f"For the class “{MARKUP}”, the ordinarily trained model finds" in page.text and "at the top right" in page.text
    )
    assert len(page.images("image/jpeg")) == 2 * (2 + 4 + 12) and "i" not in {tag for tag, _ in page.elements}


def test_random_weights_destroy_the_map(run, explained, tmp_path):
    copy, trained = shutil.copytree(run, tmp_path / "run"), unskew.load(run)
    torch.manual_seed(0)
    save_model(Classifier(Encoder(trained.encoder.architecture), trained.classes), copy / "model.safetensors")
    after = unskew.explain(copy, limit=24, out=tmp_path / "out").models["logit-adjustment"].classes[MARKUP]
    before = explained.models["logit-adjustment"].classes[MARKUP]
    assert abs(np.corrcoef(before.signed.ravel(), after.signed.ravel())[0, 1]) < 0.3


def test_no_images_leaves_no_pixels_and_no_names(run, marked, explained, cli, tmp_path):
    done = cli("explain", run, marked.with_name("secret-0.png"), "--no-images", "--out", tmp_path / "out", "--json")
    [mean] = json.loads(done.stdout)["models"]["erm"]["classes"].values()
    assert np.shape(mean["mean_map"]) == (16, 16) and mean["verdict"] == "too-few-images"
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert {path.name for path in files} == {"run.json", "report.html"}
    files.append(unskew.report(explained, no_images=True, out=tmp_path / "shared.html").file)
    for text in (path.read_text(encoding="utf-8") for path in files):
        assert "secret" not in text and "image/jpeg;" not in text and "image/png;" not in text
    assert len(Page(text).plots()) == 2 * (2 + 4)


def test_given_images_take_labels_and_groups_from_their_table(run, marked, tmp_path):
    frame = pd.read_csv(marked).query("split == 'test'")
    found = unskew.explain(run, frame, root=marked.parent, limit=4, out=tmp_path / "a")
    assert found.explains == "label" and [one.n for one in found.models["erm"].groups] == [1] * 4
    found = unskew.explain(run, frame[["path"]], root=marked.parent, limit=3, out=tmp_path / "b")
    assert found.explains == "prediction" and "No labels were used" in page_of(found).text
    found = unskew.explain(run, frame.replace("well", "Well."), root=marked.parent, limit=1, out=tmp_path / "c")
    assert found.explains == "prediction" and found.warnings[0].startswith("6 of 12 images have a label other than")


def test_a_folder_per_class_gives_labels_and_an_unreadable_image_is_named_or_skipped(run, marked, cli, tmp_path):
    (tmp_path / "new/well").mkdir(parents=True)
    shutil.copy(marked.with_name("secret-0.png"), tmp_path / "new/well")
    (tmp_path / "new/well/cut.png").write_bytes(b"\x89PNG")
    words = ["explain", run, tmp_path / "new", "--out", tmp_path / "out"]
    assert (done := cli(*words)).exit_code == 2 and "cut.png" in done.stderr and not (tmp_path / "out").exists()
    done = cli(*words, "--skip-unreadable")
    assert "Skipped 1 of 2 images" in done.stderr and "Too few images to tell" in done.stdout and "well" in done.stdout


@pytest.mark.parametrize(
    ("folder", "fine_tune"), [(transformers_folder, False), (transformers_folder, True), (timm_folder, False)]
)
def test_transformers_and_cnns_are_explained_frozen_or_not(marked, folder, fine_tune, tmp_path):
    options = {"model": folder(tmp_path / "model"), "image_size": 16, "fine_tune": fine_tune, "epochs": 1, "limit": 60}
    trained = unskew.train(marked, out=tmp_path / "run", **TRAINING, **options)
    found = unskew.explain(trained, limit=2, out=tmp_path / "out")
    assert found.recommended is None and all(one.signed.std() > 0 for one in found.models["erm"].classes.values())


def test_a_run_with_folds_is_explained_on_the_rows_of_its_folds(marked, tmp_path):
    trained = unskew.train(marked, attributes="mark", model="mlp", epochs=1, folds=2, out=tmp_path / "run", **TRAINING)
    found = unskew.explain(trained, limit=4, out=tmp_path / "out")
    assert (found.rows, found.available) == ("folds", 216 + 64) and "trained on these images" in page_of(found).text


def test_a_run_of_the_first_release_is_explained_without_its_baseline(tmp_path):
    scenes.scans(tmp_path, {"train": (40, 6), "validation": (20, 20), "test": (4, 4)})
    found = unskew.explain(STORED / "compare", root=tmp_path, limit=2, out=tmp_path / "out")
    assert list(found.models) == [found.recommended] != ["erm"] and "Run compare again" in found.warnings[0]


def test_what_cannot_be_explained_is_refused(run, cli, tmp_path):
    features, labels, _ = scenes.embeddings(100, 0.5, 0)
    vectors = unskew.train(pd.DataFrame({"label": labels}), features=features, epochs=1, out=tmp_path / "vectors")
    for words, said in (
        ([vectors.folder], "without --features"),
        ([STORED / "pretrain"], "Give a run of train or compare"),
        ([run, "--out", run, "--overwrite"], "whose model would be lost"),
        ([run, tmp_path / "absent"], "There is no file or folder"),
        ([run, "--limit", "0"], "--limit"),
    ):
        done = cli("explain", *words)
        assert done.exit_code == 2 and said in " ".join(done.stderr.split())
