import numpy as np
import pandas as pd
import pytest

import unskew
from tests.data.builders import opened
from unskew.data.settings import DataSettings
from unskew.datasets.opening import open_data
from unskew.errors import UnskewError

ROW = np.arange(120)
FEATURES = np.random.default_rng(0).normal(size=(120, 4))
ONE_FIT = {"features": FEATURES, "weight_decay": 1}


def patients(shared):
    """60 training rows and 30 each of validation and test, two per patient. `shared` gives rows another patient."""
    splits = np.repeat(["train", "validation", "test"], [60, 30, 30])
    return pd.DataFrame({"label": ROW % 2, "split": splits, "patient": [shared.get(row, row // 2) for row in ROW]})


def test_the_later_rows_of_a_patient_in_two_splits_are_left_out_and_counted(tmp_path):
    table = patients({60: 0, 61: 0, 90: 1, 91: 2, 92: 40})
    run = unskew.train(table, out=tmp_path / "run", **ONE_FIT)
    saved = pd.read_csv(run.folder / "splits.csv")
    assert run.test.n == 27 and sorted(set(ROW) - set(saved["path"])) == [60, 61, 90, 91, 92]
    inspection = unskew.inspect(table, features=FEATURES)
    assert [split.n for split in inspection.splits.values()] == [60, 30, 30]
    for text in (" ".join(run.warnings), " ".join(inspection.warnings)):
        assert 'Unit "0" is in train and in validation, so 2 of the 30 validation rows are left out' in text
        assert 'Units "1", "2" are in train and in test, so 2 of the 30 test rows' in text
        assert 'Unit "40" is in validation and in test, so 1 of the 30 test rows' in text
        assert "--unit none" in text and "look better" not in text
    assert unskew.train(table, unit="none", out=tmp_path / "declined", **ONE_FIT).test.n == 30


def test_with_folds_a_patient_in_train_and_validation_loses_no_row():
    settings = DataSettings(data=patients({60: 0, 61: 0, 90: 1}), features=FEATURES)
    assert open_data(settings, folds=2).rows["split"].value_counts().to_dict() == {"train": 90, "test": 29}


def test_a_test_split_with_no_patient_of_its_own_is_refused(tmp_path):
    with pytest.raises(UnskewError, match=r"Every test row of DataFrame shares its unit.*--unit none"):
        unskew.train(patients({row: row - 90 for row in range(90, 120)}), out=tmp_path, **ONE_FIT)


def test_the_estimator_validates_on_no_patient_that_it_trains_on():
    validation = (FEATURES[80:], ROW[80:] % 2, None, ROW[70:110] // 2)
    model = unskew.RobustClassifier("erm", weight_decay=1)
    results = model.fit(FEATURES[:80], ROW[:80] % 2, units=ROW[:80] // 2, validation=validation).results_
    assert results.methods["erm"].validation.n == 80 + 30  # training and validation rows take turns
    assert "10 of the 40 validation rows are left out" in results.warnings[0] and "units=None" in results.warnings[0]


def test_clean_splits_raise_no_warning(said):
    assert len(open_data(DataSettings(data=patients({}), features=FEATURES, unit="patient"))) == 120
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
