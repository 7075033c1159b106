"""DataFrames and Series whose columns or rows come in another order."""

import numpy as np
import pandas as pd
import pytest

import unskew
from unskew import RobustClassifier, UnskewError

RANDOM = np.random.default_rng(0)
INDEX = pd.Index(RANDOM.permutation(200))  # as a shuffled frame has it
TABLE = pd.DataFrame({"label": np.arange(200) % 2, "site": RANDOM.choice(["A", "B"], 200)}, index=INDEX)
FEATURES = pd.DataFrame({"area": 4 * TABLE["label"] + RANDOM.random(200), "roundness": RANDOM.normal(size=200)})
SWAPPED = ["roundness", "area"]


def shuffled(values):
    return values.sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return unskew.train(TABLE, features=shuffled(FEATURES), epochs=2, out=tmp_path_factory.mktemp("run"))


def test_train_and_predict_match_rows_by_index_and_columns_by_name(run, tmp_path):
    assert run.test.accuracy == 1
    named = TABLE.assign(path=[f"{row}.png" for row in INDEX])
    for table, features in [
        (None, FEATURES[SWAPPED].assign(unused=1)),
        (None, FEATURES.set_axis([0, 1], axis=1)),
        (TABLE, shuffled(FEATURES)[SWAPPED]),
        (named.reset_index(drop=True), shuffled(FEATURES.set_axis(named["path"].tolist()))),
        (TABLE.reset_index(names="id"), FEATURES.sort_index().rename_axis("id")),
        (TABLE.set_axis(INDEX * 2), FEATURES.reset_index(drop=True)),
    ]:
        result = unskew.predict(run, table, features=features, out=tmp_path / "out.csv", overwrite=True)
        assert pd.read_csv(result.file)["prediction"].tolist() == TABLE["label"].tolist()


def test_discover_finds_the_runs_own_features_in_a_reordered_frame(run, tmp_path):
    result = unskew.discover(run, features=FEATURES[SWAPPED], out=tmp_path / "slices")
    assert not any("changed" in warning for warning in result.warnings)
    with pytest.raises(UnskewError, match="another order"):
        unskew.discover(run, features=FEATURES.sort_index(), out=tmp_path / "again")


@pytest.mark.parametrize(
    ("table", "features", "message"),
    [
        (None, FEATURES.rename(columns={"area": "size"}), 'lack the columns "area"'),
        (TABLE.reset_index(drop=True), FEATURES, "another order"),
        (TABLE, FEATURES.sort_index(), "another order"),
        (TABLE.assign(id=INDEX + 1), FEATURES.rename_axis("id"), '"200" in id is not in the index'),
    ],
)
def test_an_order_that_cannot_be_told_is_refused(run, tmp_path, table, features, message):
    with pytest.raises(UnskewError, match=message):
        unskew.predict(run, table, features=features, out=tmp_path / "out.csv")


def test_the_estimator_matches_series_to_the_index_of_x():
    X, y, site = FEATURES.set_axis([0, 1], axis=1), TABLE["label"], TABLE["site"]
    units = pd.Series(np.arange(200) // 4, index=INDEX)
    plain = RobustClassifier("group-dro", epochs=2).fit(X, y, attributes={"site": site}, units=units)
    fitted = RobustClassifier("group-dro", epochs=2)
    fitted.fit(X, shuffled(y), attributes={"site": site[::-1]}, units=shuffled(units))
    np.testing.assert_array_equal(fitted.predict_proba(X[[1, 0]]), plain.predict_proba(X.to_dict("list")))
    assert fitted.results_ == plain.results_
    assert fitted.score(X, shuffled(y)) == unskew.worst_group_accuracy(y, shuffled(y)) == 1
    with pytest.raises(UnskewError, match="index of y is in another order than that of X"):
        fitted.fit(X.reset_index(drop=True), y)
    with pytest.raises(UnskewError, match="index of attributes is in another order than that of y"):
        fitted.fit(X.to_numpy(), y, attributes=shuffled(site))
    with pytest.raises(UnskewError, match="same order"):
        fitted.fit(FEATURES, y, attributes=site).predict(FEATURES[SWAPPED])
