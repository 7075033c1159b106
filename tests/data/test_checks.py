import pytest

from tests.data.builders import INPUTS, opened
from unskew.errors import UnskewError


def test_a_patient_in_two_splits_is_reported(said):
    dataset = opened(INPUTS / "shared-patient.csv", unit="patient")
    assert [len(dataset.where(split)) for split in ("train", "validation", "test")] == [12, 6, 7]
    assert said().startswith('Unit "5" is in train and in test')


def test_clean_splits_raise_no_warning(csv, said):
    opened(csv("path,label,split,patient", "a,x,train,1", "b,y,train,1", "c,x,val,2", "d,x,test,3"), unit="patient")
    assert said() == ""


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a,x,train", "b,x,val", "c,x,test"], 'one class, "x"'),
        (["a,x,val", "b,y,test"], "has no training rows"),
        (["a,x,", "b,y,"], "validation split .* is empty"),
        (
            ["a,cat,train", "b,dog,train", "c,cat,val", "d,dogs,test"],
            r'no training row has: "dogs".*Did you mean dog\?',
        ),
    ],
)
def test_splits_that_cannot_be_trained_on_are_refused(csv, lines, message):
    with pytest.raises(UnskewError, match=message):
        opened(csv("path,label,split", *lines))


def test_pretraining_needs_no_label(csv):
    assert len(opened(csv("path", *(f"{row}.png" for row in range(10))), labelled=False).where("train")) == 6
