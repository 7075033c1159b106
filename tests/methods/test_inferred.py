from types import SimpleNamespace

import numpy as np
import pytest
import torch

from unskew.methods.logit_adjustment import LogitAdjustmentMethod
from unskew.metrics.groups import Groups
from unskew.selection.data import InferredGroups
from unskew.selection.grids import Trial


def test_logit_adjustment_on_inferred_groups_is_that_on_the_attribute_behind_them():
    labels, values = (np.repeat(column, [90, 10, 5, 45]) for column in ([0, 0, 1, 1], [0, 1, 0, 1]))
    known = Groups(["a", "b"], [{"site": "x"}, {"site": "y"}], labels, values)
    inferred = InferredGroups(values, values).groups(known.by_class(), values)[0]
    logits = torch.randn(1, 150, 2, generator=torch.Generator().manual_seed(0))

    def objective(groups):
        data = SimpleNamespace(train=groups, group_sizes=torch.from_numpy(groups.sizes))
        return LogitAdjustmentMethod().objective(data, [Trial(values={"tau": 1})])

    first, second = (
        objective(groups)(logits, torch.from_numpy(labels), torch.from_numpy(groups.ids))
        for groups in (known, inferred)
    )
    assert float(second) == pytest.approx(float(first))
