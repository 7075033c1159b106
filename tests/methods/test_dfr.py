import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression

from unskew.methods import dfr
from unskew.metrics.groups import Groups
from unskew.selection.validation import ValidationSet


def test_refits_that_are_solved_as_one_give_the_fit_with_balancing_weights(monkeypatch):
    generator = np.random.default_rng(0)
    labels, site = np.repeat([0, 0, 1, 1], [90, 30, 30, 90]), np.repeat([0, 1, 0, 1], [90, 30, 30, 90])
    features = generator.normal(size=(240, 2)) + np.stack([labels, 2 * site], axis=1)
    groups = Groups.of(pd.Series(labels.astype(str)), pd.DataFrame({"site": site.astype(str)}), ["0", "1"])
    padded = torch.from_numpy(np.c_[features, np.ones(240)]).float()

    monkeypatch.setattr(dfr, "MAX_SEPARATE_WORK", 0)
    [head] = dfr._fit_heads(padded, ValidationSet(np.arange(240), groups, 5, np.arange(240)), None, 150, [1], seed=0)
    weights = np.where(labels == site, 1 / 3, 1)
    expected = LogisticRegression(C=1e6).fit(features, labels, sample_weight=weights)
    unweighted = LogisticRegression(C=1e6).fit(features, labels)
    np.testing.assert_allclose((head[1] - head[0])[:2], expected.coef_[0], atol=0.08)
    assert unweighted.coef_[0, 1] > expected.coef_[0, 1] + 0.3
