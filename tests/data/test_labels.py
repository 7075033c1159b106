import re
import shlex

import pytest

from tests.data.builders import INPUTS, judged, unsplit
from unskew.data.labels import default_positive
from unskew.errors import UnskewError


@pytest.fixture
def labelled(csv):
    return lambda *labels: csv("path,label", *(f"{row}.png,{label}" for row, label in enumerate(labels)))


@pytest.mark.parametrize(
    ("positive", "negative"),
    [("1", "0"), ("1", "-1"), ("True", "False"), ("Mass", "not Mass"), ("Finding", "No Finding"), ("cancer", "normal")],
)
def test_the_default_positive_class_is_the_one_a_reader_would_take(positive, negative):
    assert default_positive([positive, negative]) == default_positive([negative, positive]) == positive


def test_positive_names_one_of_two_classes_and_renames_neither(labelled):
    dataset = unsplit(labelled("cat", "dog"), positive="CAT")
    assert (dataset.positive, dataset.rows["label"].tolist()) == ("cat", ["cat", "dog"])


def test_positive_sets_one_class_against_the_rest_and_names_the_rest(labelled, said):
    assert unsplit(labelled("a", "b", "c"), positive="b").rows["label"].tolist() == ["not b", "b", "not b"]
    assert '"b" against the rest: "a", "c".' in said()


def test_positive_looks_inside_lists_for_whole_findings(labelled):
    table = labelled("Edema|Effusion", "Effusion | Mass", "Pericardial Effusion", "Mass")
    assert unsplit(table, positive="Effusion").rows["label"].tolist() == ["Effusion"] * 2 + ["not Effusion"] * 2


def test_lists_without_positive_are_warned_of(labelled, said):
    unsplit(labelled("Edema|Effusion", "Mass"))
    assert "each list counts as a class of its own" in said()


def test_an_unknown_positive_class_offers_the_nearest(labelled):
    with pytest.raises(UnskewError, match=r'The labels are: "Edema", "Effusion"\. Did you mean Effusion\?'):
        unsplit(labelled("Edema|Effusion", "Edema"), positive="Efusion")


def test_two_spellings_of_a_label_are_refused_with_a_flag_that_mends_them():
    with pytest.raises(UnskewError, match=r'"Sick" beside "sick".*--map label:Healthy=healthy,Sick=sick'):
        judged(INPUTS / "mixed-case.csv")
    assert set(judged(INPUTS / "mixed-case.csv", map=["label:Healthy=healthy,Sick=sick"]).labels) == {"healthy", "sick"}


@pytest.mark.parametrize("marker", ["NA", "nan", "#N/A", "#DIV/0!", "NULL"])
def test_a_label_that_may_stand_for_a_missing_one_is_warned_of(labelled, said, marker):
    unsplit(labelled("0", "1", marker), positive="1")
    assert f'line 4: the label "{marker}" counts as a class' in said()


@pytest.mark.parametrize(
    "cell",
    ["COVID-19, ARDS", "ARDS;COVID-19", "Viral/COVID-19", "ARDS + covid-19", "ARDS COVID-19"],
)
def test_a_list_that_hides_the_positive_class_is_warned_of_with_a_map_that_works(labelled, said, cell):
    table = labelled("COVID-19", f'"{cell}"', f'"{cell}"', "ARDS", "non-COVID-19", "no COVID-19")
    unsplit(table, positive="COVID-19")
    assert f'2 rows list "COVID-19" with other text, and count as negative: "{cell}" (2).' in said()
    recoding = shlex.split(re.search(r"add --map (.*)\.", said())[1])
    labels = unsplit(table, positive="COVID-19", map=recoding).rows["label"]
    assert labels.tolist() == ["COVID-19"] * 3 + ["not COVID-19"] * 3


def test_audit_counts_the_rows_that_hide_the_positive_class(csv, said):
    judged(csv("label,score", "A,1", '"A, B",1', '"A, B",0', "C,0"), positive="A", score="score")
    assert '2 rows list "A"' in said()
