import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import unskew


@pytest.mark.parametrize("seed", range(8))
def test_the_figures_are_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    rows = generator.integers(100, 600)
    sick = generator.random(rows) < generator.uniform(0.2, 0.8)
    score = (0.2 * sick + 0.8 * generator.random(rows)).round(1)  # with ties
    frame = pd.DataFrame(
        {"label": np.where(sick, "sick", "well"), "score": score, "site": generator.choice([*"abc"], rows)}
    )
    found = unskew.audit(frame, score="score", positive="sick", threshold=0.45, attributes=["site"])
    called = score >= 0.45
    assert found.accuracy == pytest.approx(metrics.accuracy_score(sick, called))
    recalls = []
    for subgroup in found.subgroups:
        own = frame["site"] == subgroup.attributes["site"]
        assert (subgroup.n, subgroup.prevalence) == (own.sum(), pytest.approx(sick[own].mean()))
        assert subgroup.auroc == pytest.approx(metrics.roc_auc_score(sick[own], score[own]))
        assert subgroup.precision == pytest.approx(metrics.precision_score(sick[own], called[own]))
        assert subgroup.recall == pytest.approx(metrics.recall_score(sick[own], called[own]))
        recalls += [*metrics.recall_score(sick[own], called[own], average=None)]
    assert len(recalls) == 6
    assert (found.worst_group_accuracy, found.group_mean_accuracy) == pytest.approx((min(recalls), np.mean(recalls)))


def test_an_audit_with_out_is_a_run_with_a_page_and_no_model(tmp_path):
    unskew.audit(pd.DataFrame({"label": [*"aabb"], "prediction": [*"abbb"]}), out=tmp_path)
    assert "75.0%" in unskew.report(tmp_path).file.read_text(encoding="utf-8")
    with pytest.raises(unskew.UnskewError, match="no model"):
        unskew.load(tmp_path)
