import numpy as np
import pandas as pd
import pytest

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
        (["label"], "is the label"),
    ],
)
def test_an_attribute_that_cannot_be_used_says_why(aged, attributes, message):
    with pytest.raises(UnskewError, match=message):
        unsplit(aged(30, 50), attributes=attributes)


def test_several_attributes_each_get_a_column_in_which_na_is_a_place_and_a_blank_is_missing(csv, said):
    dataset = unsplit(csv("path,label,region,age", "a,x,NA,30", "b,y,,70"), attributes=["region", "age:50"])
    assert dataset.attributes.to_dict("list") == {"region": ["NA", "(missing)"], "age": ["<50", "50+"]}
    assert "line 3: region is blank" in said()


def test_two_spellings_of_a_value_are_warned_of(csv, said):
    unsplit(csv("path,label,site", "a,x,Ulm", "b,x,Ulm", "c,x,ULM"), attributes=["site"])
    assert "--map site:ULM=Ulm" in said()


def test_an_attribute_that_differs_in_nearly_every_row_is_refused_with_unit_as_a_hint(tmp_path):
    with pytest.raises(UnskewError, match=r"100 different values in 100 rows.*--unit patient"):
        opened(scans(tmp_path, patient=range(100)), attributes=["patient"])


def test_more_groups_than_the_limit_are_refused():
    rows = np.arange(1000)
    labels = pd.Series(rows % 200, dtype="str")
    check_groups(labels, pd.DataFrame({"site": rows % 100}, dtype="str"))
    with pytest.raises(UnskewError, match="20,200 groups, and the limit is 20,000"):
        check_groups(labels, pd.DataFrame({"site": rows % 101}, dtype="str"))
