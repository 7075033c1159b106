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


OTHERS = ("COVID-19", "ARDS", "non-COVID-19", "no COVID-19", "No", '"ARDS, no COVID-19"', "COVID-19+")


@pytest.mark.parametrize(
    "cell",
    ["COVID-19, Sepsis", "Sepsis;COVID-19", "ARDS/COVID-19", "ARDS + covid-19", "ARDS COVID-19", "A|COVID-19, B"],
)
def test_a_cell_that_lists_the_positive_class_is_positive_and_one_that_negates_it_is_not(labelled, said, cell):
    labels = unsplit(labelled(f'"{cell}"', f'"{cell}"', *OTHERS), positive="COVID-19").rows["label"]
    assert labels.tolist() == ["COVID-19"] * 3 + ["not COVID-19"] * 6
    assert f'2 rows list "COVID-19" in label, and count as positive: "{cell}" (2).' in said()


@pytest.mark.parametrize(
    "cell",
    [
        *("Flu/COVID-19", "COVID-19, ruled out", "COVID-19 (mild)", "ARDS or COVID-19"),
        *("COVID-19?", "?covid-19", "ARDS|COVID-19 ?", "ARDS, COVID-19?", "possible COVID-19"),
    ],
)
def test_a_cell_with_two_readings_is_refused_with_a_map_for_each(labelled, cell):
    table = labelled(f'"{cell}"', *OTHERS)
    with pytest.raises(UnskewError, match="may or may not mean") as error:
        unsplit(table, positive="COVID-19")
    flags = re.findall(r"add --map (.*?)\.(?: |$)", str(error.value))
    readings = [unsplit(table, positive="COVID-19", map=shlex.split(flag)).rows.iloc[0] for flag in flags]
    assert [(row["path"], row["label"]) for row in readings] == [
        ("0.png", "COVID-19"),
        ("0.png", "not COVID-19"),
        ("1.png", "COVID-19"),
    ]


def test_audit_does_not_count_an_uncertain_label_as_negative(csv):
    table = csv("label,p_mass", "mass,1", "mass?,1", "edema?,0", "mass|edema?,1")
    with pytest.raises(UnskewError, match=r'may or may not mean "mass": "mass\?" \(1\)\.'):
        judged(table, score="p_mass")
    assert judged(table, score="p_mass", map=["label:mass?=drop"]).labels.tolist() == ["mass", "not mass", "mass"]


def test_a_class_whose_name_has_a_comma_or_a_slash_stays_whole(labelled):
    table = labelled("Nodule/Mass", '"Fracture, old"', "Mass", "Nodule")
    assert unsplit(table, positive="Nodule/Mass").rows["label"].eq("Nodule/Mass").tolist() == [1, 0, 0, 0]
    assert unsplit(table, positive="Fracture, old").rows["label"].eq("Fracture, old").tolist() == [0, 1, 0, 0]


def test_audit_finds_the_positive_class_in_lists_of_labels_and_of_predictions(csv):
    table = csv("label,prediction,p_flu", 'flu,"flu, ARDS",1', '"flu, ARDS",flu,1', '"flu, ARDS",cold,0', "cold,cold,0")
    for rows in (judged(table, positive="flu"), judged(table, score="p_flu")):
        assert rows.labels.tolist() == ["flu", "flu", "flu", "not flu"]
        assert rows.predictions.tolist() == ["flu", "flu", "not flu", "not flu"]
