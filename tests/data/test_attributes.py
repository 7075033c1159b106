import numpy as np
import pandas as pd
import pytest

import unskew
from tests.data.builders import opened, scans, unsplit
from unskew.data.attributes import check_groups
from unskew.errors import UnskewError


@pytest.fixture
def aged(csv):
    return lambda *ages: csv("path;label;Age", *(f"{row}.png;x;{age}" for row, age in enumerate(ages)))


def test_an_edge_belongs_to_the_band_above_it_and_a_blank_to_none(aged):
    bands = unsplit(aged(0, "39,9", 40, "64.5", 65, ""), attributes=["age:40,65"]).attributes["age"]
    assert bands.tolist() == ["<40", "<40", "40 to <65", "40 to <65", "65+", "(missing)"]


def test_text_among_the_numbers_is_refused_with_a_flag_that_mends_it(aged):
    with pytest.raises(UnskewError, match=r"line 3: \"unknown\" in Age is not a number.*--map 'Age:unknown=blank'"):
        unsplit(aged(30, "unknown"), attributes=["age:40"])
    mended = unsplit(aged(30, "unknown"), attributes=["age:40"], map=["Age:unknown=blank"])
    assert mended.attributes["age"].tolist() == ["<40", "(missing)"]


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        (["age:65,40"], "rising numbers"),
        (["age:young"], "rising numbers"),
        (["age", "AGE:40"], "names Age twice"),
        (["label"], "is a label"),
    ],
)
def test_an_attribute_that_cannot_be_used_says_why(aged, attributes, message):
    with pytest.raises(UnskewError, match=message):
        unsplit(aged(30, 50), attributes=attributes)


def test_several_attributes_each_get_a_column_in_which_na_is_a_place_and_a_blank_is_missing(csv, said):
    dataset = unsplit(csv("path,label,region,age", "a,x,NA,30", "b,y,,70"), attributes=["region", "age:50"])
    assert dataset.attributes.to_dict("list") == {"region": ["NA", "(missing)"], "age": ["<50", "50+"]}
    assert "line 3: region is blank" in said()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["NORTH", "North", "North", "South"], ["North", "North", "North", "South"]),
        (["St  Anne", "st anne", "st anne"], ["st anne"] * 3),
        (["m", "M", "M", "F"], ["M", "M", "M", "F"]),
        (["ulm", "Ulm", "Bonn"], ["Ulm", "Ulm", "Bonn"]),
        (["Ulm", "ulm", "Bonn"], ["Ulm", "Ulm", "Bonn"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
    ],
)
def test_spellings_of_a_value_are_one_group_unless_only_case_tells_codes_apart(csv, said, cells, expected):
    table = csv("path,label,site", *(f"{row}.png,x,{cell}" for row, cell in enumerate(cells)))
    assert unsplit(table, attributes=["site"]).attributes["site"].tolist() == expected
    assert ("--attribute site:.+ keeps them apart" in said()) == (cells != expected)
    assert unsplit(table, attributes=["site:.+"]).attributes["site:.+"].tolist() == cells


def test_audit_and_the_estimator_merge_spellings_too():
    sites, labels = ["North", "North", "NORTH", "South", "South"] * 20, np.arange(100) % 2
    audit = unskew.audit({"label": labels, "prediction": labels, "site": sites}, attributes="site")
    assert [(group.attributes["site"], group.n) for group in audit.groups] == [("North", 30), ("South", 20)] * 2
    features = np.random.default_rng(0).normal(size=(100, 2))
    model = unskew.RobustClassifier("erm", weight_decay=1).fit(features, labels, attributes={"site": sites})
    groups = model.results_.methods["erm"].validation.groups
    assert [group.attributes["site"] for group in groups] == ["North", "South"] * 2


def test_an_attribute_that_differs_in_nearly_every_row_is_refused_with_unit_as_a_hint(tmp_path):
    with pytest.raises(UnskewError, match=r"100 different values in 100 rows.*--unit patient"):
        opened(scans(tmp_path, patient=range(100)), attributes=["patient"])


def test_more_groups_than_the_limit_are_refused():
    rows = np.arange(1000)
    labels = pd.Series(rows % 200, dtype="str")
    check_groups(labels, pd.DataFrame({"site": rows % 100}, dtype="str"))
    with pytest.raises(UnskewError, match="20,200 groups, and the limit is 20,000"):
        check_groups(labels, pd.DataFrame({"site": rows % 101}, dtype="str"))
