import numpy as np
import pandas as pd
import pytest

import unskew

RANDOM = np.random.default_rng(0)


def shortcuts(rows, correlation):
    labels = (RANDOM.random(rows) < 0.3).astype(int)
    site, scanner = (np.where(RANDOM.random(rows) < correlation, labels, 1 - labels) for _ in range(2))
    signal = np.c_[2 * labels, 4 * site, 4 * scanner, np.zeros((rows, 5))] + RANDOM.normal(size=(rows, 8)) * 0.6
    return signal @ MIXING, labels, pd.DataFrame({"site": site, "scanner": scanner})


MIXING = RANDOM.normal(size=(8, 8))
TRAIN, VALIDATION, TEST = shortcuts(1500, 0.9), shortcuts(300, 0.5), shortcuts(2000, 0.5)


def fitted(method):
    classifier = unskew.RobustClassifier(method, weight_decay=0.003, validation="as-given")
    return classifier.fit(*TRAIN[:2], attributes=TRAIN[2], validation=VALIDATION)


def test_scores_have_no_covariance_with_either_attribute_within_a_class_and_keep_the_label():
    erased, erm = fitted("erase"), fitted("erm")
    inputs, labels, attributes = TRAIN
    residuals = attributes - attributes.groupby(labels).transform("mean")
    assert residuals.corrwith(pd.Series(np.diff(np.log(erased.predict_proba(inputs)))[:, 0])).abs().max() < 1e-3
    assert residuals.corrwith(pd.Series(np.diff(np.log(erm.predict_proba(inputs)))[:, 0])).min() > 0.1
    # The label's own feature separates the classes by 3.3 deviations, which allows 95% in every group.
    after, before = (
        unskew.worst_group_accuracy(TEST[1], one.predict(TEST[0]), attributes=TEST[2]) for one in (erased, erm)
    )
    assert after > 0.88 and before < 0.75


def test_it_needs_a_frozen_encoder(table, tmp_path):
    with pytest.raises(unskew.UnskewError, match="erase cannot run: it needs a frozen encoder"):
        unskew.train(table, method="erase", attributes="hospital", model="mlp", out=tmp_path)
