import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import unskew
from tests.scenes import QUICK, edited, embeddings

X, Y, HOSPITAL = embeddings(360, correlation=0.85, seed=0)
X = np.c_[X, np.random.default_rng(1).normal(size=(360, 6))]
FRAME = pd.DataFrame({"label": Y, "hospital": HOSPITAL, "patient": np.arange(360) // 3})
OPTIONS = {"features": X, "attributes": "hospital", "unit": "patient", "folds": 3, "weight_decay": [0.003, 1]}
METHODS = ["erm", "erm+threshold", "group-dro", "dfr", "jtt", "afr", "xrm+downsample"]


def predictions(run):
    return pd.read_csv(run.folder / "predictions.csv")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return unskew.compare(FRAME, methods=METHODS, out=tmp_path_factory.mktemp("folds"), **OPTIONS)


def test_every_row_is_tested_once_with_its_unit_whole_and_audit_gives_the_recommendations_figures(run):
    rows, pooled = predictions(run), run.cross_validation.recommended
    assert rows["path"].tolist() == list(range(360)) and set(rows["split"]) == {"test"}
    assert rows.groupby("unit")["fold"].nunique().max() == 1 and sorted(set(rows["fold"])) == [1, 2, 3]
    assert {method.test.n for method in run.methods.values()} == {360} and list(run.methods) == METHODS
    audit = unskew.audit(run.folder / "predictions.csv", attributes="hospital")
    assert [group.accuracy for group in audit.groups] == [group.accuracy for group in pooled.groups]
    assert min(method.test.accuracy for method in run.methods.values()) > 0.7
    assert run.methods["dfr"].test.worst_group_accuracy > run.methods["erm"].test.worst_group_accuracy + 0.1


def test_the_report_shows_the_pooled_recommendation_and_says_so(run):
    page, pooled = (run.folder / "report.html").read_text(encoding="utf-8"), run.cross_validation.recommended
    assert "3-fold nested cross-validation on 360 rows" in page and "Train-like</" not in page
    assert f"those models have a worst-group accuracy of {pooled.worst_group_accuracy:.1%}" in page


def test_changing_a_folds_labels_changes_none_of_its_predictions(run, tmp_path):
    before = predictions(run)
    own = before["fold"] == 2
    flipped = FRAME.assign(fold=before["fold"], label=np.where(own, 1 - Y, Y))
    after = predictions(unskew.compare(flipped, methods=METHODS, out=tmp_path, **OPTIONS))
    assert after["probability:1"][own].tolist() == before["probability:1"][own].tolist()
    assert (after["probability:1"] != before["probability:1"])[~own].all()


def test_out_of_fold_probabilities_and_the_saved_model_match_a_scikit_learn_nested_loop():
    decays = [0.01, 1]
    ours = unskew.RobustClassifier("erm", folds=4, weight_decay=decays, min_group=1)
    folds = ours.fit(X, Y, attributes=HOSPITAL, units=FRAME["patient"]).folds_

    def model(decay, rows):  # two rows of weights ±w/2 have half the squared norm of w
        return make_pipeline(StandardScaler(), LogisticRegression(C=2 / (rows * decay), tol=1e-8))

    def selected(rows):
        def score(decay):
            inner = model(decay, rows.sum() * (1 - 1 / len(set(folds[rows]))))
            predicted = cross_val_predict(inner, X[rows], Y[rows], groups=folds[rows], cv=LeaveOneGroupOut())
            return unskew.worst_group_accuracy(Y[rows], predicted, attributes=HOSPITAL[rows])

        return model(max(decays, key=score), rows.sum()).fit(X[rows], Y[rows])

    theirs = np.zeros(360)
    for fold in range(4):
        theirs[folds == fold] = selected(folds != fold).predict_proba(X[folds == fold])[:, 1]
    np.testing.assert_allclose(ours.out_of_fold_proba_[:, 1], theirs, atol=0.03)  # ours is fitted by SGD
    assert ours.results_.methods["erm"].test.accuracy == pytest.approx(np.mean((theirs > 0.5) == Y), abs=0.003)
    np.testing.assert_allclose(ours.predict_proba(X), selected(folds >= 0).predict_proba(X), atol=0.02)


def test_a_tables_own_test_split_stays_the_test_and_the_saved_model_predicts_it(tmp_path):
    frame = FRAME.assign(split=np.repeat(["train", "validation", "test"], 120))
    run = unskew.train(frame, method="upsample", sensitivity=0.9, out=tmp_path, **OPTIONS | {"folds": 2})
    rows = predictions(run)
    assert (run.validation.n, run.test.n) == (240, 120) and run.validation.subgroups[1].recall > 0.8
    assert rows["split"].tolist() == ["validation"] * 240 + ["test"] * 120 and rows["fold"][240:].isna().all()
    model = unskew.load(run)
    saved = model.probabilities(model(torch.from_numpy(X[240:]).float()))[:, 1].tolist()
    assert saved == pytest.approx(rows["probability:1"][240:].tolist(), abs=1e-4)


def test_networks_use_one_inner_split_and_resume_after_the_last_finished_fold(table, tmp_path, monkeypatch):
    data = edited(table, "no-splits.csv", lambda frame: frame.drop(columns="split"))
    options = QUICK | {
        "attributes": "hospital",
        "unit": "patient",
        "folds": 2,
        "methods": ["erm", "upsample"],
        "epochs": 1,
    }
    whole = unskew.compare(data, out=tmp_path / "whole", **options)
    assert whole.methods["erm"].test.n == 396 and whole.methods["erm"].validation.n in range(70, 90)

    def interrupt(text):
        if text == "Fold 2 of 2":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("unskew.comparison.selecting.note", interrupt)
        unskew.compare(data, out=tmp_path / "run", **options)
    assert [path.name for path in (tmp_path / "run").rglob("*.pt")] == ["1.pt"]
    assert unskew.compare(data, out=tmp_path / "run", resume=True, **options).methods == whole.methods


def test_a_group_that_is_too_small_in_any_one_fold_still_counts_in_selection():
    rare = np.flatnonzero((Y == 1) & (HOSPITAL == 0))
    rows = np.setdiff1d(np.arange(360), rare[12:])
    model = unskew.RobustClassifier("erm", folds=3, select="worst-group", epochs=2)
    erm = model.fit(X[rows], Y[rows], attributes=HOSPITAL[rows]).results_.methods["erm"]
    assert erm.validation.worst_group.n == 12 and erm.validation_score == pytest.approx(
        erm.validation.worst_group_accuracy
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"patient": np.arange(360) % 2}, {}, r"too few units for 3 folds: .* has 2, .* Give --folds 2"),
        ({"label": np.where(np.arange(360) < 3, "rare", Y)}, {}, 'the class "rare" has 1'),
        (
            {"fold": np.where(Y == 1, 1, np.arange(360) % 3 + 1), "patient": np.arange(360)},
            {},
            'Fold 2 of DataFrame has no row of the class "1"',
        ),
        ({"fold": np.arange(360) % 3}, {}, "The column fold of DataFrame puts 120 of its units in several folds"),
        ({"split": "test"}, {}, "only test rows"),
        ({}, {"validation": "train-like"}, "leave --validation train-like out"),
        ({}, {"folds": 1}, "--folds cannot be 1"),
    ],
)
def test_folds_that_cannot_work_are_refused_before_training(change, options, message, tmp_path, monkeypatch):
    monkeypatch.delattr("unskew.engine.trainer.train")
    with pytest.raises(unskew.UnskewError, match=message):
        unskew.compare(FRAME.assign(**change), out=tmp_path, **OPTIONS | options)
