import json
import logging
import re

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from sklearn.datasets import load_digits

import unskew
from unskew.errors import UnskewError
from unskew.pretraining.task import ContrastiveTask
from unskew.runs import layout
from unskew.runs.reading import open_run

QUICK = {"model": "small-cnn", "epochs": 3, "device": "cpu", "precision": "32"}
PAPER = {
    "model": "resnet50",
    "projection_size": 512,
    "temperature": 0.5,
    "learning_rate": 0.5,
    "weight_decay": 1e-4,
    "steepness": 10,
    "smoothing": 0.1,
    "floor": 0,
    "draws": "independent",
    "measure": "exact",
}


def write_scans(folder, count=120, gray=False):
    """8×8 noise, two images a patient. Nine in ten of the sick, and one in ten of the rest, are from the north."""
    (folder / "images").mkdir(parents=True)
    rows = np.arange(count)
    sick = rows // 2 % 2 == 1
    north = sick != (rows // 4 % 10 == 0)
    paths = [f"images/{row:03}.png" for row in rows]
    noise = np.random.default_rng(0).integers(0, 256, (count, 8, 8, 3), dtype=np.uint8)
    for path, pixels in zip(paths, noise, strict=True):
        Image.fromarray(pixels[..., 0] if gray else pixels).save(folder / path)
    columns = {"label": np.where(sick, "sick", "healthy"), "hospital": np.where(north, "north", "south")}
    return save(pd.DataFrame({"path": paths, **columns, "patient": rows // 2}), folder / "scans.csv")


def save(frame, path):
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write_scans(tmp_path_factory.mktemp("scans"))


@pytest.fixture(scope="module")
def pretrain(tmp_path_factory):
    def run(data, **options):
        return unskew.pretrain(data, **{"out": tmp_path_factory.mktemp("run") / "run"} | QUICK | options)

    return run


@pytest.fixture(scope="module")
def run(scans, pretrain):
    return pretrain(scans, unit="patient", attributes=["hospital"])


@pytest.fixture(scope="module")
def folder_run(scans, pretrain):
    return pretrain(scans.parent / "images", epochs=1)


def same_weights(first, second):
    ours, theirs = (load_file(result.folder / layout.MODEL) for result in (first, second))
    return all(torch.equal(ours[name], theirs[name]) for name in ours)


def table(result, name):
    return pd.read_csv(result.folder / name)


def overlap_warnings(data, pretrained, out, **options):
    flags = {"attributes": ["hospital"], "unit": "patient", "methods": ["erm"], "epochs": 1} | options
    compared = unskew.compare(data, model=str(pretrained.folder), out=out, **flags)
    return [warning for warning in compared.warnings if "overlap" in warning]


@pytest.mark.parametrize("sampler", ["uniform", "learning-speed", "conditional"])
def test_every_objective_runs_with_every_sampler(scans, pretrain, sampler):
    plain, perturbed = (
        pretrain(scans, unit="patient", attributes=["hospital"], sampler=sampler, objective=objective, epochs=2)
        for objective in ("nt-xent", "ifm")
    )
    for result in (plain, perturbed):
        assert (result.epochs, result.support) == (2, 1)
        assert 0 < result.loss < 5
        assert sampler == "conditional" or (result.effective_size == 1) == (sampler == "uniform")
    assert not same_weights(plain, perturbed)


@pytest.mark.parametrize(
    "setting",
    [
        {"views": "cifar10", "quantile": 0.01, "update_every": 20},
        {"views": "celeba", "quantile": 0.1, "update_every": 2},
        {"views": "mimic-cxr", "quantile": 0.1, "update_every": 2},
    ],
    ids=lambda setting: setting["views"],
)
def test_a_resnet50_takes_steps_with_the_papers_settings(tmp_path, pretrain, setting):
    images = write_scans(tmp_path, count=16).parent / "images"
    result = pretrain(images, **PAPER, **setting, batch_size=8, epochs=2, warmup_epochs=1, learning_rate_warmup=1)
    history = table(result, layout.HISTORY)
    assert np.isfinite(history["loss"]).all()
    assert history["effective_size"][0] == 1 > history["effective_size"][1]
    weights = load_file(result.folder / layout.MODEL)
    assert weights["backbone.conv1.weight"].shape == (64, 3, 3, 3)
    assert weights["backbone.layer4.2.bn3.num_batches_tracked"] == 4


def test_permuting_the_labels_leaves_the_weights_unchanged(scans, pretrain):
    frame = pd.read_csv(scans).assign(split=["train"] * 80 + ["validation"] * 20 + ["test"] * 20)
    permuted = frame.assign(**frame[["label", "hospital"]].apply(np.random.default_rng(0).permutation))
    first, second = (
        pretrain(save(rows, scans.with_name(f"{name}.csv")), unit="patient", attributes=["hospital"])
        for name, rows in (("stated", frame), ("permuted", permuted))
    )
    unlabelled = pretrain(save(frame[["path", "split"]], scans.with_name("unlabelled.csv")))
    assert first.effective_size < 1
    assert same_weights(first, second) and same_weights(first, unlabelled)
    assert not same_weights(first, pretrain(scans.with_name("unlabelled.csv"), seed=1))


@pytest.mark.parametrize(
    "options",
    [
        {"warmup_epochs": 1, "update_every": 2, "floor": 0, "measure_every": 2},
        {"warmup_epochs": 2, "measure": "exact", "draws": "independent"},
        {"sampler": "uniform"},
        {"sampler": "conditional", "attributes": ["hospital"]},
    ],
    ids=["reuse", "exact", "uniform", "conditional"],
)
def test_two_and_two_resumed_epochs_equal_four(scans, pretrain, tmp_path, monkeypatch, options):
    options = options | {"unit": "patient", "epochs": 4}
    whole = pretrain(scans, **options)
    end_epoch, ended = ContrastiveTask.end_epoch, []

    def stop_once(task, loss):
        ended.append(task.epoch - 1)
        if ended == [0, 1, 2]:
            raise KeyboardInterrupt
        return end_epoch(task, loss)

    monkeypatch.setattr(ContrastiveTask, "end_epoch", stop_once)
    monkeypatch.setattr("unskew.engine.callbacks.TIME_SHARE", float("inf"))
    with pytest.raises(KeyboardInterrupt):
        pretrain(scans, out=tmp_path / "run", **options)
    resumed = pretrain(scans, out=tmp_path / "run", resume=True, **options)
    assert ended == [0, 1, 2, 2, 3]
    assert same_weights(whole, resumed)
    for name in (layout.HISTORY, layout.SPEEDS, layout.SPEEDS_BY_EPOCH):
        assert (resumed.folder / name).read_bytes() == (whole.folder / name).read_bytes()


def test_a_sound_run_warns_of_nothing(run):
    assert run.warnings == []


def test_a_tiny_support_is_warned_of(scans, pretrain):
    result = pretrain(scans, unit="patient", floor=0, quantile=0.01, steepness=1000)
    assert result.support < 0.1
    assert [warning for warning in result.warnings if "has collapsed" in warning and "Raise the floor" in warning]


def test_weights_that_are_all_zero_are_warned_of_and_the_draws_stay_uniform(scans, pretrain, monkeypatch):
    monkeypatch.setattr(ContrastiveTask, "_speeds", lambda task, embeddings: torch.full((embeddings.shape[1],), -0.2))
    result = pretrain(scans, unit="patient", similarity="cosine", floor=0)
    assert (result.support, result.effective_size) == (1, 1)
    assert len([warning for warning in result.warnings if "weight is zero" in warning]) == 1


def test_identical_features_are_warned_of(tmp_path, pretrain):
    for number in range(8):
        Image.new("RGB", (8, 8), (200, 30, 30)).save(tmp_path / f"{number}.png")
    warnings = pretrain(tmp_path, epochs=1, sampler="uniform").warnings
    assert [warning for warning in warnings if "encoder has collapsed" in warning and "--learning-rate" in warning]


def test_a_warm_up_that_fills_the_run_is_warned_of(scans, pretrain):
    result = pretrain(scans, unit="patient", epochs=2, warmup_epochs=2)
    assert result.effective_size == 1
    assert [warning for warning in result.warnings if "--warmup-epochs" in warning]


def test_speeds_are_written_for_the_training_images(run):
    speeds, splits = table(run, layout.SPEEDS), table(run, layout.SPLITS)
    assert list(speeds.columns) == ["path", "speed", "probability"]
    assert speeds["path"].tolist() == splits["path"][splits["split"] == "train"].tolist()
    assert speeds["speed"].between(np.exp(-2), np.exp(2)).all()
    assert speeds["probability"].sum() == pytest.approx(1)
    assert 1 / (speeds["probability"] ** 2).sum() / len(speeds) == pytest.approx(run.effective_size)
    assert speeds["speed"].corr(speeds["probability"]) < -0.3


def test_the_record_holds_what_the_report_plots(run):
    record, speeds = open_run(run.folder).record, table(run, layout.SPEEDS).merge(table(run, layout.SPLITS))
    conflicting = (speeds["label"] == "sick") != (speeds["hospital"] == "north")
    curves = {(curve.label, curve.aligned): curve for curve in record.curves}
    assert curves[None, False].n == conflicting.sum() == curves["sick", False].n + curves["healthy", False].n
    assert curves[None, True].speeds[-1] == pytest.approx(speeds["speed"][~conflicting].mean())
    assert {len(curve.speeds) for curve in record.curves} == {3}
    pairs = np.subtract.outer(*(speeds["speed"][rows].to_numpy() for rows in (conflicting, ~conflicting)))
    assert run.conflict_auroc == pytest.approx((pairs < 0).mean())
    assert record.slowest[0].path == speeds["path"][speeds["speed"].idxmin()]
    assert record.fastest[0].path == speeds["path"][speeds["speed"].idxmax()]


def test_load_gives_the_features_whose_spectrum_was_recorded(run, scans):
    pixels = np.stack([Image.open(scans.parent / path) for path in table(run, layout.SPEEDS)["path"]])
    with torch.no_grad():
        features = unskew.load(run.folder)(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    assert features.shape == (len(pixels), 128)
    values = torch.linalg.svdvals(features.double())
    assert open_run(run.folder).record.spectrum == pytest.approx((values / values[0]).tolist(), abs=1e-5)


def test_a_bare_folder_is_used_whole_and_a_later_run_warns_of_the_overlap(scans, folder_run, tmp_path):
    assert len(table(folder_run, layout.SPEEDS)) == 120
    assert folder_run.conflict_auroc is None
    (warning,) = overlap_warnings(scans, folder_run, tmp_path / "compared")
    assert re.match(r"(\d+) of the \1 test images", warning)


def test_a_table_keeps_its_test_images_unseen(scans, run, tmp_path):
    assert not overlap_warnings(scans, run, tmp_path / "compared")


@pytest.mark.parametrize("data_seed", range(3))
def test_test_images_stay_unseen_when_only_the_later_run_names_the_label(scans, pretrain, tmp_path, data_seed):
    renamed = save(pd.read_csv(scans).rename(columns={"label": "finding"}), scans.with_name("findings.csv"))
    result = pretrain(renamed, unit="patient", epochs=1, data_seed=data_seed)
    later = {"label": "finding", "attributes": [], "data_seed": data_seed}
    assert not overlap_warnings(renamed, result, tmp_path / "compared", **later)


def test_a_run_that_makes_its_own_splits_says_how_to_keep_them(scans, pretrain, caplog):
    with caplog.at_level(logging.INFO, "unskew"):
        pretrain(scans, unit="patient", epochs=1)
    assert "the same --unit" in caplog.text


def test_gray_images_get_the_x_ray_views_and_colour_the_face_views(tmp_path, pretrain, folder_run):
    gray = pretrain(write_scans(tmp_path, count=8, gray=True).parent / "images", epochs=1)
    settings = [json.loads((result.folder / layout.RECORD).read_text())["settings"] for result in (gray, folder_run)]
    assert [(chosen["views"], chosen["image_size"]) for chosen in settings] == [("mimic-cxr", 8), ("celeba", 8)]


def test_conditional_sampling_needs_an_attribute(scans, pretrain):
    with pytest.raises(UnskewError, match="Name one with --attribute"):
        pretrain(scans, sampler="conditional")


def test_one_image_is_refused(tmp_path, pretrain):
    with pytest.raises(UnskewError, match="one training image"):
        pretrain(write_scans(tmp_path, count=1).parent / "images")


def test_small_images_get_an_encoder_whose_head_is_corrected_without_attributes(tmp_path, onnxruntime):
    digits, random = load_digits(), np.random.default_rng(0)
    labels, split = digits.target >= 5, np.where(np.arange(len(digits.target)) < 1200, "train", "test")
    is_red = labels == (random.random(len(labels)) < np.where(split == "train", 0.97, 0.5))
    pixels = digits.images.repeat(3, axis=1).repeat(3, axis=2)[..., None] * np.eye(3)[1 * is_red, None, None] * 12
    images = (pixels + random.integers(60, size=pixels.shape)).astype(np.uint8)
    data = unskew.Data(images, labels, attributes=pd.DataFrame({"red": is_red}), split=split)
    encoder = unskew.pretrain(data, epochs=2, out=tmp_path / "encoder")
    settings = open_run(encoder).record.settings
    assert [settings[name] for name in ("model", "optimizer", "resolution")] == ["dct-cnn", "muon", "half"]
    run = unskew.compare(data, model=encoder, blind=True, precision="32", out=tmp_path / "run")
    assert run.recommended == "early+balanced-adjustment"
    erm, corrected = (run.methods[name].test.worst_group_accuracy for name in ("erm", run.recommended))
    assert corrected > erm + 0.3
    assert unskew.export(run, out=tmp_path / "model.onnx").largest_difference < 1e-3
