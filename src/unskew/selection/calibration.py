"""Turning a model's logits into risks, by a scale and an offset for each class that held-out rows determine."""

from functools import partial

import numpy as np
from scipy.special import log_softmax

from unskew.metrics.groups import Indices
from unskew.metrics.intervals import Floats

MIN_SPREAD = 0.05  # of the calibrated logits, so that even a model at chance keeps its ranking of the rows
MAX_STEPS, TOLERANCE = 100, 1e-10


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
    fit = partial(_fit, centred / spread, targets, weights)
    (scaled_loss, scaled), (shifted_loss, shifted) = fit(shifts=False), fit(shifts=True)
    best = shifted if rows * (scaled_loss - shifted_loss) > (classes - 1) / 2 * np.log(rows) else scaled
    return float(best[0] / spread), best[1:]


def _fit(logits: Floats, targets: Floats, weights: Floats, *, shifts: bool) -> tuple[float, Floats]:
    """Return the least cross-entropy of classes × rows logits, and the scale and offsets that give it.

    This is Newton's method. Importing SciPy's optimisers would take longer than a small run's training.
    """

    def evaluate(parameters: Floats) -> tuple[float, Floats]:
        log_probabilities = log_softmax(parameters[0] * logits + parameters[1:, None], axis=0)
        return -(targets * log_probabilities).sum(axis=0) @ weights, np.exp(log_probabilities)

    parameters = np.append(MIN_SPREAD, np.zeros(len(logits)))
    loss, probabilities = evaluate(parameters)
    for _ in range(MAX_STEPS):
        errors, mass = (probabilities - targets) * weights, probabilities * weights
        gradient = np.append((errors * logits).sum(), errors.sum(axis=1))
        deviations = logits - (probabilities * logits).sum(axis=0)
        mixed = (mass * deviations).sum(axis=1, keepdims=True)
        of_offsets = np.diag(mass.sum(axis=1)) - mass @ probabilities.T
        hessian = np.block([[(mass * deviations**2).sum(), mixed.T], [mixed, of_offsets]])
        is_free = np.append(parameters[0] > MIN_SPREAD or gradient[0] < 0, np.full(len(logits), shifts))
        step = np.linalg.lstsq(hessian * np.outer(is_free, is_free), -gradient * is_free, rcond=1e-10)[0]
        while -gradient @ step > TOLERANCE:
            moved = np.append(max(parameters[0] + step[0], MIN_SPREAD), parameters[1:] + step[1:])
            moved_loss, moved_probabilities = evaluate(moved)
            if moved_loss < loss:
                break
            step /= 2
        else:
            break
        parameters, loss, probabilities = moved, moved_loss, moved_probabilities
    return loss, parameters
