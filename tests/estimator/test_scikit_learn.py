import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.scenes import embeddings
from unskew import RobustClassifier, worst_group_accuracy

X, Y, HOSPITAL = embeddings(1500, correlation=0.92, seed=0)
AS_GIVEN = {"validation": "as-given"}
BALANCED = embeddings(2000, correlation=0.5, seed=1)


@parametrize_with_checks([RobustClassifier(["erm", "upsample"], epochs=1)])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def worst_group(model):
    features, labels, hospital = BALANCED
    return worst_group_accuracy(labels, model.predict(features), attributes=hospital)


def test_the_recommended_method_comes_near_the_best_that_ignores_the_hospital():
    """The first feature alone gives 84% in every group, and with the hospital the best average gives under 45%."""
    classifier = RobustClassifier().fit(X, Y, attributes=HOSPITAL, validation=embeddings(1000, 0.5, seed=2))
    results = classifier.results_
    assert {"erm", "group-dro", "balanced-adjustment"} <= set(results.methods)
    assert results.methods["erm"].validation.worst_group_accuracy < 0.7 and worst_group(classifier) > 0.78
    assert results.recommended != "erm" and "erm" not in results.tied


def test_attributes_and_units_are_routed_through_a_pipeline_a_search_and_cross_validation():
    units = np.arange(len(Y)) // 3
    pipeline = make_pipeline(StandardScaler(), RobustClassifier("group-dro", epochs=2))
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(worst_group_accuracy).set_score_request(attributes=True)
        grid = {"robustclassifier__method": ["group-dro", "upsample"]}
        search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), scoring=scorer, error_score="raise")
        search.fit(X, Y, attributes=HOSPITAL, units=units, groups=units)
        scores = cross_validate(pipeline, X, Y, cv=2, scoring=scorer, params={"attributes": HOSPITAL})
    assert min(search.best_score_, scores["test_score"].mean()) > 0.6
    [method] = search.best_estimator_[-1].results_.methods.values()
    assert len(method.validation.groups) == 4 and method.validation.units == method.validation.n // 3


def test_a_clone_and_a_pickle_give_the_same_probabilities():
    frame = pd.DataFrame(X, columns=["signal", "shortcut"])
    fitted = RobustClassifier("upsample", epochs=2).fit(frame, Y, attributes=pd.Series(HOSPITAL, name="site"))
    assert fitted.results_.methods["upsample"].validation.groups[0].attributes == {"site": "0"}
    for other in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(frame, Y, attributes=HOSPITAL)):
        np.testing.assert_array_equal(other.predict_proba(frame), fitted.predict_proba(frame))


def test_twelve_numbered_classes_keep_their_numeric_order():
    labels = np.arange(240) % 12
    classifier = RobustClassifier("erm", epochs=2).fit(np.eye(12)[labels], labels)
    assert classifier.predict(np.eye(12)).tolist() == classifier.classes_.tolist() == list(range(12))
    assert classifier.module_.classes == [str(number) for number in range(12)]


def test_the_sensitivity_is_reached_for_the_second_class():
    features, labels, _ = BALANCED
    classifier = RobustClassifier("erm", sensitivity=0.97, **AS_GIVEN).fit(X, Y, validation=(features, labels))
    assert classifier.predict(features)[labels == 1].mean() == pytest.approx(0.97, abs=0.002)


def with_nan(values):
    return np.where(np.arange(len(values))[:, None] == 7, np.nan, values)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, {"X": with_nan(X)}, "X contains NaN"),
        ({}, {"X": X[:, 0]}, "Expected 2D array"),
        ({}, {"y": Y[1:]}, "X has 1,500 rows and y has 1,499"),
        ({}, {"attributes": HOSPITAL[:9]}, "attributes has 9"),
        ({}, {"units": [1, 2]}, "units has 2"),
        ({}, {"attributes": [f"p{row}" for row in range(len(X))]}, "different values in 1,500 rows"),
        ({}, {"validation": (X[:, :1], Y)}, "X has 1 features"),
        ({}, {"validation": (X, Y + 1)}, "validation has labels that y lacks: .?2"),
        (AS_GIVEN, {"validation": (X[Y == 0] + 1, Y[Y == 0])}, 'validation rows of X have no .* class "1"'),
        ({"method": "group-dro"}, {}, "group-dro cannot run: .* no attributes"),
        ({"method": "groupdro"}, {}, "Did you mean group-dro"),
        ({"epochs": 0}, {}, "^epochs cannot be 0"),
        ({"model": "small-cnn"}, {}, "X holds feature vectors"),
    ],
)
def test_a_mistake_gets_one_clear_error_before_training(parameters, arguments, message, monkeypatch):
    monkeypatch.delattr("unskew.engine.trainer.train")
    with pytest.raises(ValueError, match=message) as caught:
        RobustClassifier(**parameters).fit(**{"X": X, "y": Y} | arguments)
    assert type(caught.value).__name__ == "UnskewError" and "--" not in str(caught.value)
