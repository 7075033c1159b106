import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import unskew
from tests.reports.reader import Page
from tests.scenes import QUICK, edited, scans
from unskew.runs.reading import open_run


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
    with pytest.raises(unskew.UnskewError, match="needs one of train, compare or audit"):
        unskew.discover(found)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Noisy images with scores. 60% of the sick have a white dot at the top right, which the scores follow."""
    folder, generator = tmp_path_factory.mktemp("marked"), np.random.default_rng(0)
    frame = pd.DataFrame({"path": [f"{row}.png" for row in range(300)], "label": ["healthy", "sick"] * 150})
    frame["dot"] = np.where((frame["label"] == "sick") & (generator.random(300) < 0.6), "yes", "no")
    frame["patient"] = frame.index // 4
    frame["score"] = 40 * (frame["dot"] == "yes") + generator.normal(30, 10, 300)
    for path, dot in zip(frame["path"], frame["dot"], strict=True):
        pixels = generator.integers(200, size=(16, 16), dtype=np.uint8)
        pixels[1, 14] = 255 if dot == "yes" else 0
        Image.fromarray(pixels).save(folder / path)
    frame.to_csv(folder / "scores.csv", index=False)
    return folder / "scores.csv"


def audited(table, out, **options):
    return unskew.audit(table, score="score", threshold=45, positive="sick", unit="patient", out=out, **options)


def page(run):
    return Page(Path(run, "report.html").read_text(encoding="utf-8"))


def rows_of(found, slice_id="slice-1"):
    rows = pd.read_csv(found.folder / "splits.csv")
    return rows[rows["slice"] == slice_id]


def test_an_audit_is_examined_and_a_region_defines_the_slice(marked, tmp_path, cli, monkeypatch):
    monkeypatch.chdir(marked.parent)
    audit = audited("scores.csv", tmp_path / "audit")
    monkeypatch.chdir(tmp_path)
    found = unskew.discover(audit, model="mlp", out="slices")
    first, table = found.slices[0], pd.read_csv(marked)
    assert first.confirmed and (found.searched, found.fitting_rows + found.confirming_rows) == ("audited", 300)
    assert found.errors == ((table["score"] >= 45) != (table["label"] == "sick")).sum()
    rule = first.rule
    assert (rule.measurement, rule.relation, rule.box) == ("brightest point", "below", (0.75, 0, 1, 0.25))
    assert rows_of(found)["path"].tolist() == table.query("label == 'sick' and dot == 'no'")["path"].tolist()
    assert [match.column for match in first.matches] == ["dot"]
    assert "brightest point of a region at the top right is below" in (found.folder / "report.html").read_text()

    shown = [example.path for example in open_run(found).record.pictures["slice-1"].typical]
    assert table.set_index("path").loc[shown, "patient"].nunique() == len(shown) == 8
    done = cli("discover", audit.folder, "--model", "mlp", "--no-images", "--out", "private")
    assert "top right" in done.stdout and not list(Path("private").rglob("*.jpg"))
    assert (len(page(found).images("image/jpeg")) >= 16, page("private").images("image/")) == (True, [])


@pytest.mark.parametrize("options", [QUICK, {"model": "mlp", "freeze": True}], ids=["network", "cross-validated"])
def test_a_trained_models_heatmap_points_to_the_region(marked, options, tmp_path):
    table = pd.read_csv(marked).assign(split=["train"] * 140 + ["validation"] * 150 + ["test"] * 10)
    table["label"] = np.where((table["dot"] == "yes") | (table.index % 10 == 0), "sick", "healthy")
    for path, dot in zip(table["path"], table["dot"], strict=True):
        pixels = np.array(Image.open(marked.parent / path)) // 8
        pixels[:4, 12:] = 255 * (dot == "yes")
        Image.fromarray(pixels).save(tmp_path / path)
    run = unskew.train(table, root=tmp_path, out=tmp_path / "erm", **options)
    assert open_run(run).record.cross_validated == ("freeze" in options)
    first = unskew.discover(run, out=tmp_path / "slices").slices[0]
    assert first.confirmed and first.rule.box == (0.75, 0, 1, 0.25)
    assert first.rule.heatmap_share > 3 / 16


def test_an_audit_of_a_runs_predictions_finds_the_runs_images(erm, found, tmp_path):
    audit = unskew.audit(erm.folder / "predictions.csv", out=tmp_path / "audit")
    again = unskew.discover(audit, model="mlp", no_images=True, out=tmp_path / "slices")
    assert again.errors == found.errors > 0 and again.slices[0].confirmed


def test_an_image_property_defines_a_slice(marked, tmp_path):
    table = pd.read_csv(marked).assign(path=[f"{row}.png" for row in range(300)])
    for path, dot in zip(table["path"], table["dot"], strict=True):
        Image.new("L", (8, 8) if dot == "yes" else (12, 12), 100).save(tmp_path / path)
    found = unskew.discover(audited(table, tmp_path / "audit", root=tmp_path), model="mlp", out=tmp_path / "slices")
    rule = found.slices[0].rule
    assert found.slices[0].confirmed and (rule.measurement, rule.relation, rule.value) == ("image.size", "above", 10)


def test_features_follow_the_rows_of_an_audits_table_before_its_filters(marked, tmp_path):
    table = pd.read_csv(marked).drop(columns="path").assign(site=["A", "B", "B"] * 100)
    features = np.c_[5 * (table["dot"] == "yes"), np.zeros(300)] + np.random.default_rng(0).normal(size=(300, 2)) / 5
    audit = audited(table, tmp_path / "audit", where="site=B")
    with pytest.raises(unskew.UnskewError, match=r"no column \"path\".*--features"):
        unskew.discover(audit)
    found = unskew.discover(audit, features=features, out=tmp_path / "slices")
    assert found.slices[0].confirmed and set(rows_of(found)["dot"]) == {"no"}
    assert found.fitting_rows + found.confirming_rows == 200
    with pytest.raises(unskew.UnskewError, match="--describe needs the images"):
        unskew.discover(audit, features=features, describe=True)


def test_an_audits_test_rows_are_searched_only_if_no_others_have_predictions(marked, tmp_path):
    table = pd.read_csv(marked).assign(split=["validation"] * 200 + ["test"] * 100)

    def examine(frame, name):
        audit = audited(frame, tmp_path / name, root=marked.parent)
        return unskew.discover(audit, model="mlp", no_images=True, out=tmp_path / f"{name}-slices")

    found = examine(table, "both")
    assert (found.fitting_rows + found.confirming_rows, found.warnings) == (200, [])
    assert examine(table.assign(score=table["score"].where(table.index < 200, 0)), "changed").slices == found.slices
    only_test = examine(table.assign(score=table["score"].where(table.index >= 200)), "test")
    assert only_test.fitting_rows + only_test.confirming_rows == 100 and "only for test rows" in only_test.warnings[0]


def test_mistakes_with_an_audit_are_explained(erm, marked, tmp_path):
    with pytest.raises(unskew.UnskewError, match=r"earlier version.*Run the audit again"):
        unskew.discover(Path(__file__).parents[1] / "runs/format-1/audit")
    with pytest.raises(unskew.UnskewError, match="was not saved"):
        unskew.discover(audited(marked, None))
    with pytest.raises(unskew.UnskewError, match="--model is for a run of audit"):
        unskew.discover(erm, model="mlp")


def test_with_folds_every_out_of_fold_prediction_is_searched(data, tmp_path):
    run = unskew.train(data, unit="patient", folds=3, out=tmp_path / "erm", **QUICK | {"epochs": 1})
    predictions = pd.read_csv(run.folder / "predictions.csv")
    out_of_fold = predictions["fold"].notna()
    # Errors that the saved model does not make: it has fitted these rows.
    failing = out_of_fold & (predictions["label"] == "sick") & (pd.read_csv(data)["hospital"] == "North")
    sick = np.where((predictions["label"] == "sick") & ~failing, 0.9, 0.1 + 0.3 * failing)
    predictions["prediction"] = np.where(sick > 0.5, "sick", "healthy")
    predictions.assign(**{"probability:sick": sick, "probability:healthy": 1 - sick}).to_csv(
        run.folder / "predictions.csv", index=False
    )
    found = unskew.discover(run, out=tmp_path / "slices")
    assert (found.searched, found.fitting_rows + found.confirming_rows, found.errors) == ("out-of-fold", 670, 65)
    assert found.slices[0].confirmed and set(rows_of(found)["hospital"]) == {"North"}
    assert "--folds 3" in page(found).text


def test_a_cross_validated_runs_held_out_predictions_are_searched_and_its_model_is_explained(data, tmp_path):
    run = unskew.train(data, unit="patient", model="mlp", freeze=True, weight_decay=3, out=tmp_path / "erm")
    rows = pd.read_csv(run.folder / "predictions.csv").query("split == 'validation'")
    found = unskew.discover(run, no_images=True, out=tmp_path / "slices")
    assert open_run(run).record.cross_validated
    assert (found.searched, found.fitting_rows + found.confirming_rows) == ("validation", 360)
    assert found.errors == (rows["label"] != rows["prediction"]).sum()
    assert found.slices[0].confirmed and found.slices[0].matches[0].column == "hospital"
    explanation = unskew.explain(run, limit=2, no_images=True, out=tmp_path / "heatmaps")
    assert (list(explanation.models), explanation.available) == (["erm"], 360)
