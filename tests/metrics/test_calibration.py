import numpy as np
import pytest
from scipy import optimize, special

from unskew.selection.calibration import MIN_SPREAD, _fit


@pytest.mark.parametrize("shifts", [False, True])
def test_the_fit_is_as_good_as_scipys(shifts):
    for seed in range(30):
        random = np.random.default_rng(seed)
        classes = random.choice([2, 3, 30])
        labels = random.choice(classes, 60, p=random.dirichlet(np.full(classes, 0.3)))
        targets = 0.98 * np.eye(classes)[labels].T + 0.02 / classes
        logits = random.normal(size=targets.shape) + random.choice([-1, 0, 2, 20]) * targets
        weights = random.dirichlet(np.ones(len(labels)))

        def loss(parameters, logits=logits, targets=targets, weights=weights):
            calibrated = special.log_softmax(parameters[0] * logits + parameters[1:, None], axis=0)
            return -(targets * calibrated).sum(axis=0) @ weights

        bounds = [(MIN_SPREAD, None), *[(None, None) if shifts else (0, 0)] * classes]
        expected = optimize.minimize(loss, np.append(1, np.zeros(classes)), bounds=bounds)
        found, parameters = _fit(logits, targets, weights, shifts=shifts)
        assert found == pytest.approx(loss(parameters)) and found <= expected.fun + 1e-7
        assert parameters[0] >= MIN_SPREAD and (shifts or not parameters[1:].any())
