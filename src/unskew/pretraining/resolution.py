"""Growing the resolution during pretraining, as FFCV-SSL does (Bordes et al. 2023). Small views cost much less."""

from unskew.errors import UnskewError
from unskew.models.encoder import Encoder

STEPS = ((0.35, 0.5), (0.7, 0.75))  # until this share of the epochs, views have this share of the full side
MIN_SIZE = 12


def growing_size(full_size: int, epoch: int, epochs: int) -> int:
    """Return the side of the views in an epoch, which counts from 0. The last epoch always has the full size."""
    share = next((share for until, share in STEPS if epoch + 1 <= round(until * epochs) < epochs), 1)
    return min(full_size, max(MIN_SIZE, round(share * full_size)))


def can_grow(encoder: Encoder) -> bool:
    """Return whether the encoder takes the smaller views, and gives as many features for them."""
    sizes = {max(MIN_SIZE, round(share * encoder.image_size)) for _, share in STEPS}
    try:
        return all(encoder.at_size(size).width == encoder.width for size in sizes if size < encoder.image_size)
    except UnskewError:
        return False
