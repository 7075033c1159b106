"""What `--effort fast` leaves out: resolution, and most rows of the largest training groups."""

from contextlib import suppress

import numpy as np

from unskew.errors import UnskewError
from unskew.metrics.groups import Groups, Indices
from unskew.models.encoder import Encoder

IMAGE_SIZE = 160  # rounded down to whole patches; on Waterbirds' validation rows, accuracy falls steeply below this
KEPT_ROWS, KEPT_SHARE = 400, 0.1  # a training group keeps whichever is more


def at_fast_size(encoder: Encoder) -> Encoder:
    """Return the encoder at a lower resolution, or unchanged if it is that small already or takes only one size."""
    patch = encoder.architecture.config.get("patch_size")
    size = IMAGE_SIZE // patch * patch if isinstance(patch, int) else IMAGE_SIZE
    if size < encoder.image_size and not encoder.feature_sets:
        with suppress(UnskewError):
            (smaller := encoder.at_size(size)).check_size()
            return smaller
    return encoder


def substitute_rows(groups: Groups) -> Indices:
    """Return, for each training row, the row whose features take its place. In a small group, that is the row itself.

    A large group keeps a random sample of its rows, and repeats them to its full size. Simply dropping the others would
    weaken the correlation in the training data, so that ERM would seem to rely on the shortcut less than it does.
    """
    rows, generator = np.arange(len(groups.ids)), np.random.default_rng(0)
    for group in np.flatnonzero(groups.sizes > KEPT_ROWS):
        members = generator.permutation(np.flatnonzero(groups.ids == group))
        kept = max(KEPT_ROWS, round(KEPT_SHARE * len(members)))
        rows[members] = np.resize(members[:kept], len(members))
    return rows
