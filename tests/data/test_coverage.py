import numpy as np
import pandas as pd
import pytest

import unskew

PATIENT = np.arange(400) // 4
FEATURES = np.random.default_rng(0).normal(size=(400, 3))
ONE_FIT = {"features": FEATURES, "unit": "patient", "epochs": 1, "learning_rate": 0.01, "weight_decay": 0.0}


def findings(**patients):
    rare = {name: np.isin(PATIENT, numbers).astype(int) for name, numbers in patients.items()}
    return pd.DataFrame({"patient": PATIENT, "edema": PATIENT % 2, **rare})


def test_rare_findings_that_share_patients_reach_every_fold(tmp_path):
    table = findings(hernia=range(5), mass=[0, 1, 5, 6, 7], nodule=[2, 3, 5, 8, 9])
    labels = ["edema", "hernia", "mass", "nodule"]
    run = unskew.train(table, label=labels, folds=5, out=tmp_path, **ONE_FIT)
    folds = pd.read_csv(run.folder / "splits.csv")["fold"]
    assert table.groupby(folds)[["hernia", "mass", "nodule"]].sum().to_numpy().tolist() == [[4, 4, 4]] * 5
    assert folds.groupby(PATIENT).nunique().max() == 1 and folds.value_counts().between(68, 92).all()


@pytest.mark.parametrize("seed", range(4))
def test_rare_findings_that_share_patients_reach_every_split(seed):
    table = findings(hernia=[0, 1, 2], mass=[0, 3, 4], nodule=[1, 3, 5])
    labels = ["edema", "hernia", "mass", "nodule"]
    inspection = unskew.inspect(table, label=labels, features=FEATURES, unit="patient", data_seed=seed)
    for split in inspection.splits.values():
        assert [group.n for group in split.groups if group.label in labels[1:]] == [4, 4, 4]


def test_findings_that_no_folds_can_all_reach_are_refused(tmp_path):
    table = findings(hernia=[0, 1], mass=[1, 2], nodule=[0, 2])  # two of the three patients must share a fold
    with pytest.raises(unskew.UnskewError, match=r'DataFrame, "\w+" has no positive row in fold \d\. Leave'):
        unskew.train(table, label=["hernia", "mass", "nodule"], folds=2, out=tmp_path, **ONE_FIT)
