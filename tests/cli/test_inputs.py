"""Tables as users bring them, through the command."""

import json

import pytest

from tests.data.builders import INPUTS

CLEAN = [(20, 1.0), (20, 0.8), (10, 0.5), (10, 0.9)]
LIKE_CLEAN = {
    "clean.csv": "sick",
    "excel-utf8.csv": "sick",
    "semicolons.csv": "sick",
    "tabs.tsv": "sick",
    "spaces-and-blank-rows.csv": "sick",
    "title-row.csv": "sick",
    "float-predictions.csv": "1",
    "na-is-a-place.csv": "sick",
    "blank-attribute.csv": "sick",
    "markup.csv": "=1+1",
}
FIRST_HOSPITAL = {"na-is-a-place.csv": "NA", "blank-attribute.csv": "(missing)"}


def audit(cli, name, *words):
    return cli("audit", INPUTS / name, "--label", "label", "--attribute", "hospital", *words)


@pytest.mark.parametrize("name", LIKE_CLEAN)
@pytest.mark.parametrize("column", ["prediction", "score"])
def test_the_clean_figures(cli, name, column):
    words = [f"--{column}", column, *["--positive", LIKE_CLEAN[name]] * (column == "score"), "--json"]
    found = json.loads(audit(cli, name, *words).stdout)
    assert (found["accuracy"], found["group_mean_accuracy"]) == pytest.approx((50 / 60, 0.8))
    assert sorted((group["n"], group["accuracy"]) for group in found["groups"]) == sorted(CLEAN)
    assert found["worst_group"]["label"] == LIKE_CLEAN[name]
    if name != "markup.csv":
        assert [*found["worst_group"]["attributes"].values()] == [FIRST_HOSPITAL.get(name, "North")]


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("mixed-case.csv", ["Sick", "sick"]),
        ("windows-1252.csv", ["UTF-8"]),
        ("score-is-text.csv", ["line 18", "pending"]),
    ],
)
def test_a_message_that_names_the_cause(cli, name, said):
    done = audit(cli, name, "--score", "score", "--positive", "sick", "--json")
    assert (done.exit_code, done.stdout) == (2, "")
    assert all(text in done.stderr for text in said), done.stderr


def test_markup_is_shown_as_typed(cli):
    groups = json.loads(audit(cli, "markup.csv", "--json").stdout)["groups"]
    values = {text for group in groups for text in (group["label"], group["attributes"]["hospital"])}
    shown, typed = audit(cli, "markup.csv").stdout, (INPUTS / "markup.csv").read_text(encoding="utf-8")
    assert len(values) == 4 and all(value in shown and value in typed for value in values)


def test_a_patient_in_two_splits(cli, public_data):
    root = public_data("nih-cxr") / "nih-cxr"
    found = json.loads(
        cli("inspect", INPUTS / "shared-patient.csv", "--root", root, "--unit", "patient", "--json").stdout
    )
    assert [split["n"] for split in found["splits"].values()] == [12, 6, 7]
    assert any("5" in text and "in train and in test" in text for text in found["warnings"])
