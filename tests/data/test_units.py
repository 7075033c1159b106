import numpy as np
import pandas as pd
import pytest

import unskew
from tests.data.builders import scans, unsplit
from unskew.data.settings import DataSettings
from unskew.datasets.opening import open_data
from unskew.errors import UnskewError


@pytest.fixture
def nested(csv):
    return csv("path,label", r"t\patient01\a.jpg,x", "t/patient01/b.jpg,y", "t/patient02/a.jpg,x")


def units(table, spec):
    return unsplit(table, unit=spec).rows["unit"].tolist()


def test_007_and_7_are_two_patients(csv):
    assert units(csv("path,label,patient", "a,x,007", "b,x,7", "c,x,7.0"), "patient") == ["007", "7", "7"]


def test_a_pattern_takes_the_unit_from_a_path_with_either_slash(nested):
    assert units(nested, r"path:patient\d+") == ["patient01", "patient01", "patient02"]
    assert units(nested, r"path:/patient(\d+)/") == ["01", "01", "02"]


def test_a_pattern_sees_the_paths_that_a_template_built(csv):
    dataset = unsplit(csv("id,label", "p1_a,x", "p1_b,y"), image="{id}.png", unit=r"path:p\d")
    assert dataset.rows["unit"].tolist() == ["p1", "p1"]


def test_rows_without_a_unit_are_not_lumped_together(csv, said):
    assert len(set(units(csv("path,label,patient", "a,x,", "b,x,", "c,x,7"), "patient"))) == 3
    assert "line 2 (and 1 more)" in said()


@pytest.mark.parametrize(("spec", "message"), [("path:patientd+", "single quotes"), ("path:(", "not a regular exp")])
def test_a_pattern_that_finds_nothing_is_refused(nested, spec, message):
    with pytest.raises(UnskewError, match=message):
        units(nested, spec)


ROW = np.arange(240)
ROWS = pd.DataFrame({"label": ROW // 4 % 2, "prediction": ROW % 2})


def test_a_patient_column_is_used_with_a_note_until_it_is_declined(tmp_path, said):
    table = scans(tmp_path, **{"Patient ID": [row // 2 for row in range(100)], "site_id": [1, 2, 3, 4] * 25})
    assert set(units(table, "none")) == {""} and said() == ""
    assert units(table, None) == [str(row // 2) for row in range(100)]
    assert "Taking the column Patient ID as the unit" in said() and "--unit none" in said()


def test_a_patient_inside_the_paths_is_used(nested):
    assert units(nested, None) == ["patient01", "patient01", "patient02"]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"PatientID": ROW // 4}, 60),
        ({"mrn": ROW // 4}, 60),
        ({"subject": ROW // 40}, 6),
        ({"slide_id": ROW // 60}, 4),
        ({"StudyInstanceUID": ROW // 2}, 120),
        ({"study_id": ROW // 2, "patient_id": ROW // 4}, 60),
        ({"case_id": ROW // 40, "patient_id": ROW // 4}, 60),
        ({"lesion_id": ROW // 2, "slide_id": ROW // 8}, 30),
        ({"patient_id": ROW, "lesion_id": ROW // 2}, 120),
        ({"study_id": ROW // 2, "path": [f"train/patient{row // 4}/{row}.png" for row in ROW]}, 60),
        ({"filename": [f"sub-{row // 4}_slice{row}.png" for row in ROW]}, 60),
        ({"path": [f"staircase{row // 4}/{row}.png" for row in ROW]}, None),
        ({"image_id": ROW, "site_id": ROW % 30, "class_id": ROW // 4 % 2}, None),
        ({"study_id": ROW % 3, "visit_number": ROW % 5, "patient_age": ROW % 50}, None),
        ({"lesion": np.take(["mass", "cyst", "scar"], ROW % 3), "patient": np.take(["yes", "no"], ROW % 2)}, None),
        ({"person_id": ROW % 30, "label": ROW % 30}, None),
    ],
)
def test_the_unit_is_the_person_or_else_the_coarsest_source_and_never_a_category(columns, expected):
    assert unskew.audit(ROWS.assign(**columns)).units == expected
    assert unskew.audit(ROWS.assign(**columns), unit="none").units is None


def test_audit_makes_no_splits_and_leaves_an_identifier_of_unknown_meaning_to_the_user():
    audit = unskew.audit(ROWS.assign(owner_id=ROW // 4))
    assert audit.units is None and "--unit owner_id" in audit.warnings[0]


def split_rows(unit=None, folds=None, **columns):
    """The rows that unskew would train on, beside the table's own columns."""
    table = pd.DataFrame({"label": ROW % 2, **columns})
    features = np.random.default_rng(0).normal(size=(240, 2))
    dataset = open_data(DataSettings(data=table, features=features, unit=unit), folds=folds)
    return pd.concat([dataset.rows, dataset.others], axis=1)


@pytest.mark.parametrize("name", ["owner_id", "photographerId", "ID"])
def test_the_splits_and_folds_that_unskew_makes_keep_any_repeated_identifier_whole(name, said):
    owners = {name: ROW // 8}
    assert split_rows(**owners).groupby(name)["split"].nunique().max() == 1
    assert split_rows(folds=3, **owners).groupby(name)["fold"].nunique().max() == 1
    assert f"Taking the column {name} as the unit: 240 rows come from 30 units" in said()
    assert split_rows(unit="none", **owners).groupby(name)["split"].nunique().max() == 3


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"hospital_id": ROW // 8}, 0),
        ({"fineClassID": ROW % 30}, 0),
        ({"class_id": ROW % 30}, 0),
        ({"owner_id": ROW // 60}, 0),  # four values are a category
        ({"image_id": ROW}, 0),
        ({"owner_id": ROW // 8, "album_id": ROW // 4}, 30),
        ({"owner_id": ROW // 8, "video_id": ROW // 4}, 30),
        ({"reader_id": ROW % 15, "video_id": ROW // 4}, 60),  # a reader's rows would divide the videos
        ({"doctor_id": ROW // 8, "patient_id": ROW // 4}, 60),
    ],
)
def test_an_identifier_is_the_unit_only_if_it_is_no_category_and_divides_no_known_source(columns, expected):
    assert len(set(split_rows(**columns)["unit"]) - {""}) == expected


@pytest.mark.parametrize(
    "columns", [{"owner_id": ROW // 8, "label": ROW < 16}, {"owner_id": np.where(ROW < 160, 0, ROW // 4)}]
)
def test_an_identifier_that_would_leave_no_usable_splits_is_only_warned_of(columns, said):
    rows = split_rows(**columns)
    assert set(rows["unit"]) == {""} and rows.groupby("split")["label"].nunique().tolist() == [2, 2, 2]
    assert "add --unit owner_id" in said()


def test_an_identifier_that_the_tables_own_splits_divide_costs_no_test_row_and_stays_out_of_validation(said):
    rows = split_rows(owner_id=ROW // 8, split=np.where(ROW % 8 < 6, "train", "test"))
    assert (rows["split"] == "test").sum() == 60 and "add --unit owner_id" in said()
    assert rows[rows["split"] != "test"].groupby("owner_id")["split"].nunique().max() == 1


SEEN = pd.DataFrame(
    {
        "split": ["train"] * 4 + ["validation"] * 4 + ["test"] * 6,
        "patient_id": [1, 1, 2, 2, 2, 3, 3, 4, 1, 3, 5, 5, 6, 6],
        "label": [0, 1] * 7,
        "score": [0, 1] * 5 + [0, 0, 1, 1],
    }
)


def test_audit_leaves_out_the_rows_of_patients_from_an_earlier_split():
    audit = unskew.audit(SEEN, score="score")
    assert (audit.n, audit.accuracy, audit.validation.n) == (4, 0.5, 3)
    assert 'Unit "1" is in train and in test, so 1 of the 6 test rows are left out' in " ".join(audit.warnings)
    assert unskew.audit(SEEN, score="score", unit="none").n == 6
    with pytest.raises(UnskewError, match=r"Every test row .* shares its unit .* --unit none"):
        unskew.audit(SEEN.head(10), score="score")


def test_audit_leaves_out_a_test_image_that_was_trained_on_unless_each_split_numbers_its_own():
    table = ROWS.assign(split=np.where(ROW < 160, "train", "test"), path=[f"{row}.png" for row in ROW])
    audit = unskew.audit(pd.concat([table, table.head(10).assign(split="test")]))
    assert audit.n == 80 and "10 of the 90 test rows are copies of rows in train" in " ".join(audit.warnings)
    renumbered = table.assign(path=[f"{number}.png" for number in np.where(ROW < 160, ROW, 240 - ROW - 1)])
    assert unskew.audit(renumbered).n == 80


def test_a_training_row_that_is_masked_for_a_finding_still_counts_as_seen():
    table = SEEN.assign(mass=[None, None, *[0, 1] * 6], p_mass=SEEN["score"], p_label=SEEN["score"])
    audits = unskew.audit(table, label=["label", "mass"], score=["p_label", "p_mass"]).labels
    assert (audits["label"].n, audits["mass"].n) == (4, 4)


@pytest.mark.parametrize(("unit", "is_kept_whole"), [(None, True), ("none", False)])
def test_training_keeps_patients_whole_and_a_run_remembers_that_they_were_declined(tmp_path, unit, is_kept_whole):
    features = np.random.default_rng(0).normal(size=(240, 2))
    table = ROWS.assign(patient_id=ROW // 4)
    run = unskew.train(table, features=features, unit=unit, epochs=1, validation="as-given", out=tmp_path)
    splits = pd.read_csv(run.folder / "splits.csv")
    assert (splits.groupby("patient_id")["split"].nunique().max() == 1) == is_kept_whole
    assert (unskew.audit(run.folder / "splits.csv").units is not None) == is_kept_whole


def test_discover_searches_only_the_rows_that_the_audit_evaluated(tmp_path):
    table = ROWS.assign(patient_id=np.where(ROW < 230, ROW // 4, 0), split=np.where(ROW < 40, "train", "test"))
    audit = unskew.audit(table, out=tmp_path / "audit")
    features = np.random.default_rng(0).normal(size=(240, 2))
    discovery = unskew.discover(audit, features=features, out=tmp_path / "slices")
    assert audit.n == discovery.fitting_rows + discovery.confirming_rows == 190
