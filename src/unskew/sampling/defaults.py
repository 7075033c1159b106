"""Defaults of the learning-speed sampler. This module imports no torch, so that `--help` can show them."""

from typing import Literal

Draws = Literal["systematic", "independent"]

QUANTILE = 0.05
STEEPNESS = 20.0
SMOOTHING = 0.1
FLOOR = 0.5
DRAWS: Draws = "systematic"
COLLAPSED_SHARE = 0.1  # an effective sample size below this fraction gives a warning

# The schedule, as fractions of the number of epochs.
WARMUP_SHARE = 1 / 3
UPDATE_SHARE = 1 / 15

USUAL_EPOCHS = 30  # the number of epochs assumed when a sampler is given no schedule


def warmup_epochs(epochs: int) -> int:
    """Return the number of initial epochs with uniform sampling, for a run of `epochs` epochs."""
    return max(1, round(WARMUP_SHARE * epochs))


def update_every(epochs: int) -> int:
    """Return the number of epochs between updates of the probabilities, for a run of `epochs` epochs."""
    return max(1, round(UPDATE_SHARE * epochs))


WARMUP_EPOCHS = warmup_epochs(USUAL_EPOCHS)
UPDATE_EVERY = update_every(USUAL_EPOCHS)
