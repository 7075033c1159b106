"""Probabilities are risks at the data's prevalence, and decisions come from a threshold on them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import unskew
from tests.scenes import vectors

RARE = {"width": 32, "agreement": 0.5, "signal": 0.9, "prevalence": 0.1}
TABLE, FEATURES = vectors(1500, seed=1, **RARE)
NEW, NEW_FEATURES = vectors(10_000, seed=99, **RARE)
TRUE_RISK = expit(2 * 0.9 * NEW_FEATURES[:, 0] + logit(0.1))  # by Bayes' rule


@pytest.fixture(scope="module")
def fitted():
    return unskew.RobustClassifier().fit(FEATURES, TABLE["label"], attributes=TABLE["site"])


def test_the_risks_of_a_rare_class_are_close_to_the_true_ones(fitted):
    risks, is_sick = fitted.predict_proba(NEW_FEATURES)[:, 1], NEW["label"] == "sick"
    assert np.mean((risks - is_sick) ** 2) < np.mean((TRUE_RISK - is_sick) ** 2) + 0.005 < 0.07
    assert risks.mean() == pytest.approx(0.1, abs=0.015)


def test_the_rare_class_is_predicted_from_the_saved_threshold_and_not_from_a_half(fitted):
    threshold = fitted.results_.methods[fitted.results_.recommended].settings.threshold
    is_flagged = fitted.predict(NEW_FEATURES) == "sick"
    assert threshold == pytest.approx(0.1, abs=0.03)  # equal weights on the classes put it at the prevalence
    assert is_flagged.tolist() == (fitted.predict_proba(NEW_FEATURES)[:, 1] > threshold).tolist()
    assert is_flagged[NEW["label"] == "sick"].mean() > 0.72


@pytest.mark.parametrize(
    "options", [{"method": "erm"}, {"method": "erm+threshold"}, {"sensitivity": 0.9, "positive": "healthy"}], ids=str
)
def test_the_threshold_reproduces_the_decisions_of_other_models(options):
    model = unskew.RobustClassifier(**{"method": "upsample"} | options).fit(
        FEATURES, TABLE["label"], attributes=TABLE["site"]
    )
    [result], positive = model.results_.methods.values(), options.get("positive", "sick")
    risks = model.predict_proba(NEW_FEATURES)[:, model.classes_.tolist().index(positive)]
    assert (model.predict(NEW_FEATURES) == positive).tolist() == (risks > (result.settings.threshold or 0.5)).tolist()


def test_the_run_the_predict_command_onnx_and_the_estimator_agree(tmp_path, onnxruntime):
    table = TABLE.assign(split=np.repeat(["train", "validation", "test"], [1000, 200, 300]))
    options = {"method": "balanced-adjustment", "validation": "as-given"}
    run = unskew.train(table, features=FEATURES, attributes="site", out=tmp_path / "run", **options)
    recorded = pd.read_csv(run.folder / "predictions.csv").query("split == 'test'")
    predicted = pd.read_csv(unskew.predict(run, features=FEATURES[1200:], out=tmp_path / "new.csv").file)
    session = onnxruntime.InferenceSession(unskew.export(run, out=tmp_path / "model.onnx").file)
    logits, probabilities = session.run(["logits", "probabilities"], {"features": FEATURES[1200:]})
    train, validation = (
        (FEATURES[rows], TABLE["label"][rows], TABLE["site"][rows]) for rows in np.s_[:1000, 1000:1200]
    )
    model = unskew.RobustClassifier(**options).fit(*train[:2], attributes=train[2], validation=validation)
    for risks, decisions in [
        (predicted["probability:sick"], predicted["prediction"]),
        (probabilities[:, 1], model.classes_[logits.argmax(axis=1)]),
        (model.predict_proba(FEATURES[1200:])[:, 1], model.predict(FEATURES[1200:])),
    ]:
        np.testing.assert_allclose(risks, recorded["probability:sick"], atol=1e-4)
        assert decisions.tolist() == recorded["prediction"].tolist()
    assert (recorded["prediction"] == "sick").equals(recorded["probability:sick"] > run.settings.threshold)
