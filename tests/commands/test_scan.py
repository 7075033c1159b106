"""`unskew scan`, its page, and the command that it ends with."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unskew
from tests import scenes
from tests.data.builders import dicom
from tests.reports.reader import Page
from unskew.errors import UnskewError

AWKWARD = "it's <b>$(a); site"
QUICK = ("--method", "erm", "--epochs", "1", "--pair", "0.05,0.001")


@pytest.fixture(scope="module")
def messy(table):
    """The usual table with more columns, and an enlarged copy of the first training image among the test rows."""
    Image.open(table.parent / "images/0.png").resize((64, 64)).save(table.parent / "scan-copy.jpg", quality=90)

    def change(frame):
        north, rows = frame["hospital"] == "North", frame.index
        frame.loc[rows[-1], "path"] = "scan-copy.jpg"
        frame[AWKWARD] = frame["hospital"].mask(rows % 9 == 0, "North").mask(rows % 9 == 1, "South")
        frame["dose"] = (north + rows % 97 / 100).round(2).astype(str).mask(rows % 50 == 7, "unknown")
        frame["ward"] = frame["hospital"] + (rows % 12).astype(str)
        frame["findings"] = frame["label"] + (rows % 3).astype(str)
        frame["notes"] = "seen again on day " + rows.astype(str)

    return scenes.edited(table, "scan-messy.csv", change)


@pytest.fixture(scope="module")
def scanned(messy, tmp_path_factory):
    return unskew.scan(messy, unit="patient", model="mlp", out=tmp_path_factory.mktemp("my runs") / "a scan")


def page_of(run):
    return Page((run.folder / "report.html").read_text(encoding="utf-8"))


def flagged(run):
    return [one.name for one in run.candidates if one.flagged]


def embedded(folder):
    features, labels, hospital = scenes.embeddings(400, 0.9, 0)
    np.save(folder / "my features.npy", features)
    return pd.DataFrame({"label": labels, AWKWARD: hospital, "id": range(400)}), folder / "my features.npy"


def test_the_tinting_hospital_is_flagged_and_what_cannot_be_scored_is_skipped(scanned):
    assert flagged(scanned)[0] == "hospital" and {"dose", "ward", "image.color"} < set(flagged(scanned))
    assert (scanned.n, scanned.units) == (300, 150)
    assert scanned.skipped["notes"] == "is free text" and scanned.skipped["patient"] == "names the unit"
    assert "findings" not in flagged(scanned) and 'follows from "findings"' in " ".join(scanned.warnings)
    [copy] = scanned.duplicates
    assert (copy.path, copy.other, copy.splits) == ("images/0.png", "scan-copy.jpg", ("train", "test"))


def test_the_page_shows_the_evidence_and_ends_with_a_command_that_runs(scanned, cli, tmp_path):
    page = page_of(scanned)
    assert len(page.plots()) == 1 and len(page.images("image/png")) == 3 * 12 + 2
    assert "North 150 76.0% 24.0%" in page.sections["Flagged: hospital"]  # 90 + 24 healthy, and 12 + 24 sick
    assert "notes It is free text." in page.sections["Skipped columns"]
    assert "<b>$(a)" not in page.html and AWKWARD in page.text
    assert scanned.command in page.sections["What to run next"]
    done = cli(*shlex.split(scanned.command)[1:], *QUICK, "--out", tmp_path, "--json")
    groups = json.loads(done.stdout)["methods"]["erm"]["test"]["groups"]
    assert [(group["attributes"], group["units"]) for group in groups[:1]] == [({"hospital": "North"}, 12)]


def test_every_candidate_works_as_an_attribute_by_its_name_and_by_its_flags(scanned, messy, cli):
    for one in scanned.candidates:
        assert [found.attribute for found in unskew.inspect(messy, attributes=one.name).attributes] == [one.name]
        done = cli("inspect", scanned.folder / "splits.csv", *one.flags, "--json")
        assert 2 <= len(json.loads(done.stdout)["splits"]["train"]["groups"]) / 2 <= (4 if one.name == "dose" else 24)


def test_test_rows_change_no_score(scanned, messy, tmp_path):
    def scramble(frame):
        test = frame.index[frame["split"] == "test"]
        frame.loc[test, ["dose", "ward", "findings", "hospital"]] = "other"
        frame.loc[test, "label"] = frame["label"][test].to_numpy()[::-1]

    again = unskew.scan(scenes.edited(messy, "scan-other.csv", scramble), unit="patient", model="mlp", out=tmp_path)
    assert again.candidates == scanned.candidates


def test_no_images_leaves_out_every_picture_and_path(scanned, messy, tmp_path):
    run = unskew.scan(messy, unit="patient", model="mlp", no_images=True, out=tmp_path / "run")
    later = unskew.report(scanned, no_images=True, out=tmp_path / "later.html").file
    assert not list(run.folder.rglob("*.png"))
    for page in (page_of(run), Page(later.read_text(encoding="utf-8"))):
        assert not page.images("image/png") and "scan-copy" not in page.html and "1 pair was found" in page.text


def test_features_need_no_images_and_the_printed_command_is_quoted(cli, tmp_path):
    frame, features = embedded(tmp_path)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    arguments = ("scan", tmp_path / "rows.csv", "--features", features, "--out", tmp_path / "a run", "--overwrite")
    printed = cli(*arguments).stdout
    assert "near-duplicates were not searched for" in printed and "columns that were skipped: “id”" in printed
    found = json.loads(cli(*arguments, "--json").stdout)
    assert [(one["name"], one["flagged"]) for one in found["candidates"]] == [(AWKWARD, True)]
    assert found["duplicates"] == [] and found["command"] == printed.splitlines()[-1].strip()
    assert cli(*shlex.split(found["command"])[1:], *QUICK, "--out", tmp_path / "next").exit_code == 0
    with pytest.raises(UnskewError, match="--model is for images"):
        unskew.scan(frame, features=features, model="mlp")


def test_a_table_with_nothing_to_score_says_so_and_reports_can_be_combined(scanned, tmp_path):
    frame, features = embedded(tmp_path)
    run = unskew.scan(frame[["label"]], features=np.load(features), out=tmp_path / "run")
    assert run.candidates == [] and "No column could be scored" in page_of(run).text
    both = unskew.report(run, scanned, out=tmp_path / "both.html").file.read_text(encoding="utf-8")
    assert "hospital" in Page(both).sections["All candidates"]


def test_a_large_table_is_sampled_without_losing_a_rare_class(tmp_path, monkeypatch):
    monkeypatch.setattr("unskew.diagnosis.scan.MAX_ROWS", 100)
    rare = np.arange(1000) % 25 == 0
    frame = pd.DataFrame({"label": rare, "image.format": rare})
    run = unskew.scan(frame, features=np.random.default_rng(0).normal(size=(1000, 2)), out=tmp_path)
    assert run.n == 100 and "True 32 0.0% 100.0%" in page_of(run).text


def test_a_folder_without_a_table_is_scanned_by_its_image_properties(table, tmp_path):
    for path, label in pd.read_csv(table)[["path", "label"]].to_numpy()[:204]:
        (tmp_path / "photos" / label).mkdir(parents=True, exist_ok=True)
        shutil.copy(table.parent / path, tmp_path / "photos" / label)
    run = unskew.scan(tmp_path / "photos", model="mlp", out=tmp_path / "run")
    assert run.compare_flags == ["--attribute", "image.color", "--model", "mlp"]


def test_acquisition_tags_are_candidates_and_no_identifying_tag_reaches_the_run(tmp_path):
    pytest.importorskip("pydicom")
    generator, secret = np.random.default_rng(0), {"PatientName": "Secret^Ann", "InstitutionName": "Secret Clinic"}
    for row in range(100):
        maker = row % 2 ^ (row % 10 < 2)
        pixels = generator.integers(100, size=(16, 16)) + 150 * (np.indices((16, 16))[maker] < 8)
        (folder := tmp_path / "films" / "ab"[row % 2]).mkdir(parents=True, exist_ok=True)
        dicom(folder / f"{row}.dcm", np.uint16(pixels), Manufacturer="AZ"[maker], PatientID=f"SECRET{row}", **secret)
    run = unskew.scan(tmp_path / "films", model="mlp", out=tmp_path / "run")
    assert flagged(run)[0] == "dicom.Manufacturer"
    assert not any(b"secret" in file.read_bytes().lower() for file in run.folder.rglob("*.*"))


def test_columns_that_say_the_same_are_one_candidate_under_the_most_readable_name(table, tmp_path):
    def change(frame):
        paper = frame["hospital"].map({"North": 1, "South": 3}) + frame.index % 2  # each hospital wrote two
        frame["doi"] = "10.1000/" + paper.astype(str)
        frame["url"] = "https://example.org/" + paper.astype(str)
        frame["location"] = frame.pop("hospital")
        frame["sex"] = np.where(frame.index % 3, "female", "male")

    sources = scenes.edited(table, "sources.csv", change)
    candidates = unskew.scan(sources, unit="patient", model="mlp", out=tmp_path / "all").candidates
    columns = {one.name: sorted(one.same_as) for one in candidates if not one.name.startswith("image.")}
    assert columns == {"location": ["doi", "url"], "sex": []}
    asked = unskew.scan(sources, unit="patient", attributes="doi", model="mlp", out=tmp_path / "asked").candidates
    assert "doi" in [one.name for one in asked]
