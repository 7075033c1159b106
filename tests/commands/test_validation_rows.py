"""Validation rows and attributes that are incomplete give a right result or a refusal."""

import pandas as pd
import pytest
import torch
from safetensors.torch import load_file

import unskew
from tests.scenes import QUICK, edited, scans


def without_validation_rows(table, label):
    return edited(table, f"no-{label}.csv", lambda f: f[(f["split"] != "validation") | (f["label"] != label)])


@pytest.mark.parametrize(
    "flags", [[], ["--sensitivity", 0.9], ["--validation", "train-like"], ["--select", "accuracy"], ["--dry-run"]]
)
def test_validation_with_one_class_is_refused_before_training(cli, table, tmp_path, flags):
    data = without_validation_rows(table, "sick")
    result = cli("train", data, "--attribute", "hospital", "--model", "mlp", "--out", tmp_path / "run", *flags)
    assert result.exit_code == 2 and 'no image of the class "sick"' in result.stderr
    assert not (tmp_path / "run").exists()


def test_only_plain_accuracy_can_select_without_one_of_three_classes(tmp_path):
    sizes = {"train": (8, 4), "validation": (2, 2), "test": (2, 2)}
    data = without_validation_rows(scans(tmp_path, sizes, labels=("healthy", "sick", "unclear")), "unclear")
    with pytest.raises(unskew.UnskewError, match='no image of the class "unclear"'):
        unskew.train(data, out=tmp_path / "run", **QUICK)
    assert unskew.train(data, select="accuracy", out=tmp_path / "run", **QUICK).validation.n == 8


def blanked(table, name, which):
    return edited(table, name, lambda frame: frame.assign(hospital=frame["hospital"].mask(which(frame), "")))


def test_train_like_ratios_come_from_annotated_rows(table):
    """A third of each training group stays annotated (30 and 4 rows), and 2 rows of each validation group are blank."""

    def which(frame):
        number = frame.groupby(["split", "label", "hospital"]).cumcount()
        return (frame["split"] == "train") & (number % 3 > 0) | (frame["split"] == "validation") & (number < 2)

    found = unskew.inspect(blanked(table, "partly.csv", which), attributes="hospital", validation="train-like")
    sizes = {(group.label, group.attributes["hospital"]): group.n for group in found.splits["validation"].groups}
    assert [sizes["healthy", name] for name in ("North", "South", "(missing)")] == [22, 3, 4]  # 22 × 4/30 = 2.9
    assert [sizes["sick", name] for name in ("North", "South", "(missing)")] == [3, 22, 4]


@pytest.mark.parametrize("rows", ["split == 'train'", "split == 'train' and label == 'sick'", "split == 'validation'"])
def test_train_like_validation_without_annotated_rows_is_refused(table, tmp_path, rows):
    data = blanked(table, "blank.csv", lambda frame: frame.eval(rows))
    with pytest.raises(unskew.UnskewError, match="train-like needs attributes"):
        unskew.train(data, attributes="hospital", validation="train-like", out=tmp_path / "run", **QUICK)


def test_margin_scaling_is_the_same_when_most_of_the_majority_is_blank(table, tmp_path):
    def which(frame):
        groups = frame.groupby(["split", "label", "hospital"])
        return (frame["split"] == "train") & (groups.cumcount() >= 20)  # 70 of each majority's 90; no minority row

    options = QUICK | {"attributes": "hospital", "method": "margin-scaling", "epochs": 1}
    full, partial = (
        load_file(unskew.train(data, out=tmp_path / data.stem, **options).folder / "model.safetensors")
        for data in (table, blanked(table, "mostly-blank.csv", which))
    )
    torch.testing.assert_close(partial, full)


def test_the_saved_dfr_head_reaches_the_sensitivity(tmp_path):
    data = scans(tmp_path, {"train": (20, 4), "validation": (60, 60), "test": (4, 4)}, noise=0.8)
    options = {"model": "small-cnn", "freeze": True, "validation": "as-given", "select": "worst-group"}
    options |= {"precision": "32", "seed": 1}
    run = unskew.train(data, attributes="hospital", method="dfr", sensitivity=0.95, out=tmp_path / "run", **options)
    saved = pd.read_csv(unskew.predict(run, data, out=tmp_path / "all.csv").file).merge(pd.read_csv(data))
    for rows in (saved, pd.read_csv(run.folder / "predictions.csv")):  # the second are held out
        assert (rows.query("split == 'validation' and label == 'sick'")["prediction"] == "sick").mean() >= 0.95
    assert run.validation_score == pytest.approx(run.validation.worst_group_accuracy)
