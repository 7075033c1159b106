import json

import pandas as pd
import pytest

import unskew
from tests.scenes import QUICK, edited, scans


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return scans(tmp_path_factory.mktemp("scans"), sizes={"train": (150, 5), "validation": (120, 60), "test": (10, 10)})


@pytest.fixture(scope="module")
def erm(data):
    return unskew.train(data, unit="patient", out=data.parent / "erm", **QUICK)


@pytest.fixture(scope="module")
def found(erm):
    return unskew.discover(erm, out=erm.folder.parent / "slices")


def test_the_hospital_that_nobody_named_is_found_and_matched(found):
    first = found.slices[0]
    assert first.confirmed and first.accuracy < first.class_accuracy
    assert (first.matches[0].column, first.matches[0].value) == (
        "hospital",
        {"sick": "North", "healthy": "South"}[first.label],
    )
    assert "Typical of the slice" in (found.folder / "report.html").read_text()


def test_every_row_is_assigned_and_the_slices_serve_as_an_attribute(data, found, tmp_path):
    slices = pd.read_csv(found.folder / "slices.csv")
    assert slices["path"].tolist() == pd.read_csv(data)["path"].tolist()
    assert set(slices["slice"]) == {"none", *(one.id for one in found.slices)}
    result = unskew.train(found.folder / "splits.csv", attributes="slice", method="upsample", out=tmp_path, **QUICK)
    assert {"slice": "slice-1"} in [group.attributes for group in result.test.groups]


def test_the_test_rows_stay_sealed(data, found, tmp_path):
    def swap(frame):
        frame.loc[frame["split"] == "test", "label"] = frame["label"].map({"sick": "healthy", "healthy": "sick"})

    other = unskew.train(edited(data, "swapped.csv", swap), unit="patient", out=tmp_path / "erm", **QUICK)
    assert unskew.discover(other, out=tmp_path / "slices").slices == found.slices


def test_nothing_found_is_an_answer(cli, tmp_path):
    run = unskew.train(scans(tmp_path, noise=0.01), out=tmp_path / "erm", **QUICK | {"epochs": 12})
    assert "Nothing" in cli("discover", run.folder, "--out", tmp_path / "a").stdout
    assert json.loads(cli("discover", run.folder, "--out", tmp_path / "b", "--json").stdout)["slices"] == []


def test_it_never_replaces_the_run_that_it_examines_and_needs_a_classifier(erm, found):
    with pytest.raises(unskew.UnskewError, match="model would be lost"):
        unskew.discover(erm, out=erm.folder, overwrite=True)
    with pytest.raises(unskew.UnskewError, match="needs one of train or compare"):
        unskew.discover(found)
