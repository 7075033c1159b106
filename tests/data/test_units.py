import pytest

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


def test_a_column_that_looks_like_a_unit_is_named_until_it_is_given(tmp_path, said):
    table = scans(tmp_path, **{"Patient ID": [row // 2 for row in range(100)], "site_id": [1, 2, 3, 4] * 25})
    unsplit(table, unit="patient id")
    assert said() == ""
    unsplit(table)
    assert said().startswith("Patient ID may name a patient")
    assert said().endswith("Try --unit 'Patient ID'.")


def test_a_patient_inside_the_paths_is_named(nested, said):
    unsplit(nested)
    assert r"Try --unit 'path:patient\d+'" in said()
