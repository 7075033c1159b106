from types import SimpleNamespace

import numpy as np
import pytest
import torch

import unskew
from tests.scenes import embeddings
from unskew.methods.lff import FailureWeighting
from unskew.methods.lisa import LISA
from unskew.metrics.groups import Groups


def test_lisa_mixes_rows_that_share_exactly_one_of_label_and_attribute_with_beta_weights():
    labels, attributes = np.arange(400) % 2, np.arange(400) // 2 % 2
    data = SimpleNamespace(train=Groups(["a", "b"], [{"site": "0"}, {"site": "1"}], labels, attributes))
    inputs = torch.tensor(np.c_[labels, attributes]).float()
    batch, generator = (
        unskew.Batch(torch.arange(400), inputs, torch.tensor(labels), None),
        torch.Generator().manual_seed(0),
    )
    mixed = [LISA().transform(batch, data, generator) for _ in range(100)]
    assert all(torch.allclose(one.targets[:, 1], one.inputs[:, 0]) for one in mixed)
    moved = torch.stack([(one.inputs - inputs).abs() for one in mixed])
    by_label, by_attribute = (moved.amax(dim=1) > 0).T
    assert (by_label != by_attribute).all() and 35 < by_label.sum() < 65
    assert (moved.sum(dim=2).mean(), moved.sum(dim=2).var()) == pytest.approx((0.5, 0.05), abs=0.005)


def test_lff_follows_its_formula_and_the_weights_carry_no_gradient():
    logits = torch.tensor([[[0.5, 0.5], [0.2, 0.8]], [[0.9, 0.1], [0.9, 0.1]]]).log().requires_grad_()
    loss = FailureWeighting()(logits, torch.tensor([0, 1]), None)
    main, right = -np.log([0.5, 0.8]), np.array([0.9, 0.1])
    weights = -np.log(right) / (main - np.log(right))
    assert loss.item() == pytest.approx(np.mean(weights * main + (1 - right**0.7) / 0.7))
    loss.sum().backward()
    assert [logits.grad[1, 0, 0], logits.grad[1, 1, 1]] == pytest.approx(-(right**0.7) * (1 - right) / 2, abs=1e-6)


def test_lisa_beats_erm_on_the_worst_group():
    (X, y, site), (new, truth, new_site) = embeddings(1000, 0.95, seed=0), embeddings(2000, 0.5, seed=1)
    fitted = (unskew.RobustClassifier(name, epochs=2).fit(X, y, attributes=site) for name in ("lisa", "erm"))
    lisa, erm = (unskew.worst_group_accuracy(truth, one.predict(new), attributes=new_site) for one in fitted)
    assert lisa > 0.7 > 0.5 > erm
