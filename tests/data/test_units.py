import numpy as np
import pandas as pd
import pytest

import unskew
from tests.data.builders import scans, unsplit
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


def test_an_identifier_of_unknown_meaning_is_left_to_the_user():
    audit = unskew.audit(ROWS.assign(owner_id=ROW // 4))
    assert audit.units is None and "--unit owner_id" in audit.warnings[0]


@pytest.mark.parametrize(("unit", "is_kept_whole"), [(None, True), ("none", False)])
def test_training_keeps_patients_whole_and_a_run_remembers_that_they_were_declined(tmp_path, unit, is_kept_whole):
    features = np.random.default_rng(0).normal(size=(240, 2))
    table = ROWS.assign(patient_id=ROW // 4)
    run = unskew.train(table, features=features, unit=unit, epochs=1, validation="as-given", out=tmp_path)
    splits = pd.read_csv(run.folder / "splits.csv")
    assert (splits.groupby("patient_id")["split"].nunique().max() == 1) == is_kept_whole
    assert (unskew.audit(run.folder / "splits.csv").units is not None) == is_kept_whole
