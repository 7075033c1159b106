"""The commands that a run suggests work as they are printed."""

import shlex

import numpy as np
import pandas as pd
import pytest

import unskew
from tests.reports.reader import Page
from unskew.reports.contents import answer
from unskew.runs.reading import open_run

ROW = np.arange(300)
IS_MISSED = ROW % 6 == 0
TABLE = pd.DataFrame({"label": np.where(ROW % 2, "nevus", "melanoma"), "score": 1.0 * ((ROW % 2 == 0) & ~IS_MISSED)})
FEATURES = np.c_[5 * IS_MISSED, ROW % 2] + np.random.default_rng(0).normal(size=(300, 2)) / 5
BRIEFLY = ("--method", "erm", "--epochs", 1)


def last_command(printed):
    return shlex.split("compare" + printed.rpartition("  unskew compare")[2].partition("\n")[0])


@pytest.mark.parametrize("splits", [["test"], ["validation", "test"]])
def test_after_an_audit_without_training_rows(cli, tmp_path, monkeypatch, splits):
    monkeypatch.chdir(tmp_path)
    table = TABLE.assign(split=np.repeat(splits, 300 // len(splits)))
    audit = unskew.audit(table, score="score", positive="melanoma", out="audit")
    unskew.discover(audit, features=FEATURES, out="slices")
    page = Page((tmp_path / "slices/report.html").read_text(encoding="utf-8"))
    words = shlex.split(page.sections["What to run next"].rpartition("unskew ")[2])
    assert words[0] == "compare"  # without images, there is nothing to annotate
    assert cli(*words, *BRIEFLY, "--out", "remedy").exit_code == 0
    assert open_run("remedy").record.settings["positive"] == "melanoma"


def test_after_an_audit_of_images_the_terminal_names_the_same_model(cli, table, tmp_path):
    rows = pd.read_csv(table).assign(split="test")
    rows["score"] = ((rows["hospital"] == "South") & (rows["label"] == "sick")) * 1.0
    audit = unskew.audit(rows, score="score", root=table.parent, out=tmp_path / "audit")
    words = last_command(cli("discover", audit.folder, "--model", "mlp", "--no-images", "--out", tmp_path / "a").stdout)
    assert words[-2:] == ["--model", "mlp"]
    assert cli(*words, *BRIEFLY, "--out", tmp_path / "remedy").exit_code == 0


def test_after_a_scan_of_an_array(cli, tmp_path):
    scan = unskew.scan(TABLE[["label"]], features=FEATURES, positive="nevus", out=tmp_path / "scan")
    flags = [*BRIEFLY, "--sensitivity", 0.9, "--out", tmp_path / "remedy"]
    assert cli(*shlex.split(scan.command)[1:], *flags).exit_code == 0


def test_the_advice_to_cross_validate_asks_for_no_more_folds_than_a_class_has_patients(cli, tmp_path):
    patient = np.where(ROW % 2, ROW // 10, 100 + ROW // 75)  # four of them have a melanoma
    TABLE.assign(patient=patient, site=ROW // 2 % 2).to_csv(tmp_path / "rows.csv", index=False)
    np.save(tmp_path / "x.npy", FEATURES)
    options = {"attributes": "site", "validation": "as-given", "out": tmp_path / "run"}
    run = unskew.train(tmp_path / "rows.csv", features=tmp_path / "x.npy", **options)
    assert cli(*shlex.split(answer(open_run(run).record).next_step[-1].text)[1:]).exit_code == 0

    run = unskew.train(tmp_path / "rows.csv", features=FEATURES, overwrite=True, **options)
    [step] = answer(open_run(run).record).next_step
    assert "Python call" in step.text
