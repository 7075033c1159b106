"""Auditing a table that has a row per annotation, and so several rows per image."""

import numpy as np
import pandas as pd
import pytest

import unskew

FINDINGS = (["mass"], ["edema"], ["edema", "mass", "mass"])
ROWS = pd.DataFrame(
    [
        (f"{image}.png", name, float("mass" in FINDINGS[image % 3]), float("edema" in FINDINGS[image % 3]))
        for image in range(60)
        for name in FINDINGS[image % 3]
    ],
    columns=["path", "label", "p_mass", "p_edema"],
)


@pytest.mark.parametrize("column", ["path", "image_id"])
def test_an_image_counts_once_and_has_every_finding_of_its_rows(column):
    table = ROWS.rename(columns={"path": column})
    audits = unskew.audit(table, multi_label=True, score=["p_mass", "p_edema"]).labels
    for audit in (audits["mass"], audits["edema"], unskew.audit(table, score="p_mass")):
        assert (audit.n, audit.accuracy, audit.prevalence) == (60, 1, pytest.approx(2 / 3))


def test_an_uncertain_annotation_masks_its_finding_for_the_image():
    table = pd.concat([ROWS, ROWS[ROWS["path"] == "1.png"].assign(label="mass?")])
    audits = unskew.audit(table, multi_label=True, score=["p_mass", "p_edema"]).labels
    assert (audits["mass"].n, audits["edema"].n) == (59, 60)


def test_rows_that_cannot_be_merged_are_refused():
    with pytest.raises(unskew.UnskewError, match="several rows with different predictions"):
        unskew.audit(ROWS.assign(p_mass=np.linspace(0, 1, 100)), multi_label=True, score=["p_mass", "p_edema"])
    with pytest.raises(unskew.UnskewError, match='has several rows, with "edema", "mass" as its label'):
        unskew.audit(ROWS.assign(prediction="mass"))


def test_discover_searches_the_merged_rows(tmp_path):
    audit = unskew.audit(ROWS, score="p_mass", out=tmp_path / "audit")
    features = np.random.default_rng(0).normal(size=(100, 2))
    discovery = unskew.discover(audit, features=features, out=tmp_path / "slices")
    labels = pd.read_csv(discovery.folder / "splits.csv")["label"]
    assert labels.tolist() == ["mass", "edema", "mass"] * 20 and discovery.errors == 0
