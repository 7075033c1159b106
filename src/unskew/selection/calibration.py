"""Turning a model's logits into risks, by a scale and an offset for each class that held-out rows determine."""

import numpy as np
from scipy import optimize, special

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats

MIN_SPREAD = 0.05  # of the calibrated logits, so that even a model at chance keeps its ranking of the rows


def calibrate(logits: Floats, labels: Indices, prevalence: Floats) -> tuple[float, Floats]:
    """Return the scale and the offsets under which rows × classes logits are risks at this prevalence of the classes.

    This is Platt's method, with his softened labels, for any number of classes. The offsets stay at zero unless they
    are worth their parameters by the Bayesian information criterion, so that an ordinary model goes on predicting its
    most probable class.
    """
    rows, classes = logits.shape
    counts = np.bincount(labels, minlength=classes)[labels]
    weights = prevalence[labels] / counts / (prevalence[labels] / counts).sum()
    doubt = 1 / (counts + 2)
    targets = np.where(labels == np.arange(classes)[:, None], 1 - doubt, doubt / (classes - 1))
    centred = (logits - logits.mean(axis=1, keepdims=True)).T.copy()
    spread = max(centred.std(), 1e-12)

    def loss(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = special.log_softmax(parameters[0] / spread * centred + parameters[1:, None], axis=0)
        errors = (np.exp(log_probabilities) - targets) * weights
        gradient = np.append((errors * centred).sum() / spread, errors.sum(axis=1))
        return -(targets * log_probabilities).sum(axis=0) @ weights, gradient

    def fit(offset_bounds: tuple[float | None, float | None]) -> optimize.OptimizeResult:
        bounds = [(MIN_SPREAD, None), *[offset_bounds] * classes]
        return optimize.minimize(loss, np.append(1, np.zeros(classes)), jac=True, bounds=bounds, tol=1e-7)

    scaled, shifted = fit((0, 0)), fit((None, None))
    best = shifted if rows * (scaled.fun - shifted.fun) > (classes - 1) / 2 * np.log(rows) else scaled
    return float(best.x[0] / spread), best.x[1:]
