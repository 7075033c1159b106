"""Feature vectors of unusual scale and shape, and several labels for each."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import unskew
from tests.scenes import vectors


@pytest.mark.parametrize("method", ["erm", "balanced-adjustment", "group-dro", "dfr", "afr"])
@pytest.mark.parametrize(("informative", "irrelevant"), [(1, 2.5e5), (1e-6, 1)])
def test_the_unit_of_a_feature_does_not_matter(method, informative, irrelevant):
    """The best accuracy is Φ(2) = 97.7%."""
    table, features = vectors(2500, agreement=0.5, signal=2, shortcut=0, seed=0)
    features[:, 0] *= informative
    features[:, -1] = (features[:, -1] + 2) * irrelevant
    model = unskew.RobustClassifier(method).fit(features[:500], table["label"][:500], attributes=table["site"][:500])
    assert model.score(features[500:], table["label"][500:]) > 0.96


def test_twenty_thousand_features_are_fitted_from_a_few_rows():
    """Their covariance matrix alone would take 3 GB. The class means are 8 standard deviations apart."""
    labels = np.arange(500) % 2
    features = np.random.default_rng(0).standard_normal((500, 20_000), dtype=np.float32)
    features[:, :400] += np.float32(0.4) * labels[:, None]
    model = unskew.RobustClassifier("erm").fit(features[:300], labels[:300])
    assert model.score(features[300:], labels[300:]) > 0.95


def findings(rows, agreement, seed):
    """Edema follows the site. A mass is rare, does not follow it, and moves the third feature."""
    table, features = vectors(rows, agreement=agreement, seed=seed)
    has_mass = np.random.default_rng([seed, 1]).random(rows) < 0.15
    features[:, 2] += 3 * has_mass
    return features, pd.DataFrame({"edema": table["label"] == "sick", "mass": has_mass}).astype(int), table["site"]


def test_each_column_of_a_label_matrix_gets_its_own_robust_head_and_risks():
    features, labels, sites = findings(900, 0.9, seed=0)
    labels["mass"] = labels["mass"].mask(labels.index % 3 == 0)
    model = unskew.RobustClassifier(["erm", "balanced-adjustment"]).fit(features, labels, attributes=sites)
    new_features, new_labels, new_sites = findings(6000, 0.5, seed=1)
    predicted, risks = model.predict(new_features), model.predict_proba(new_features)
    assert (model.classes_.tolist(), predicted.shape, risks.shape) == (["edema", "mass"], (6000, 2), (6000, 2))
    worst = [
        unskew.worst_group_accuracy(new_labels.iloc[:, at], predicted[:, at], attributes=new_sites) for at in (0, 1)
    ]
    assert worst[0] > 0.72 and worst[1] > 0.85  # at best Φ(1) and Φ(1.5)
    assert risks.mean(axis=0) == pytest.approx([0.5, 0.15], abs=0.05)
    result = model.results_.methods[model.results_.recommended]
    assert [result.validation.labels[name].n for name in ("edema", "mass")] == [900, 600]
    assert predicted[:, 1].tolist() == (risks[:, 1] > result.settings["mass"].threshold).tolist()


def test_a_label_matrix_may_be_sparse_and_tested_by_folds_but_holds_only_known_values():
    features, labels, _ = findings(300, 0.5, seed=0)
    model = unskew.RobustClassifier("erm", folds=2).fit(features, scipy.sparse.csr_array(labels.to_numpy()))
    assert model.classes_.tolist() == [0, 1] and model.results_.cross_validation.folds == 2
    assert ((model.out_of_fold_proba_ > 0.5) == labels).mean().min() > 0.78
    with pytest.raises(unskew.UnskewError, match="y must hold 1, 0, and NaN or -1"):
        model.fit(features, labels * 2)


def test_vectors_are_not_looked_for_as_files_and_nothing_is_cached(empty_cache):
    features = np.random.default_rng(0).normal(size=(60, 3))
    labels = 1 * (features[:, 0] > 0)
    classifier = unskew.RobustClassifier("erm").fit(features, labels)
    unskew.audit(unskew.Data(features, labels), model=classifier)
    unskew.discover(classifier, unskew.Data(features, labels))
    unskew.compare(unskew.Data(features, labels), methods="erm")
    assert not empty_cache.exists()
