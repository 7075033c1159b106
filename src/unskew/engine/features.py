"""A frozen encoder's features, computed once an image and cached.

They are stored by the digest of the image's pixels, in shards that are each written whole. So an interrupted pass
goes on where it stopped, and another selection of the same images costs nothing.
"""

from contextlib import suppress
from pathlib import Path
from typing import cast
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unskew.data.cache import Pixels
from unskew.engine.hardware import Hardware
from unskew.engine.images import float_images, place
from unskew.errors import UnskewError
from unskew.feedback import track
from unskew.files import atomic, cache_folder, digest, require_free_space
from unskew.models.encoder import Encoder

BATCHES_A_SHARD = 64


def cached_features(encoder: Encoder, pixels: Pixels, rows: NDArray[np.intp], hardware: Hardware) -> Tensor:
    """The float32 features of these rows, on the CPU."""
    folder = _folder(encoder, hardware)
    digests = pixels.digests[rows].view("S16")
    features = np.empty((len(rows), encoder.width), dtype=np.float32)
    # Machines may have caches of their own, and all must take part in computing what any of them lacks.
    lacking = torch.from_numpy(~_read_shards(folder, digests, features)).int()
    missing = np.flatnonzero(cast(Tensor, hardware.fabric.all_reduce(lacking, reduce_op="sum")).cpu().numpy())
    if not len(missing):
        return torch.from_numpy(features)

    require_free_space(folder, len(missing) * encoder.width * 4, "The features")
    place(encoder, hardware).eval()
    batch_size = hardware.evaluation_batch(pixels.size)
    shard_size = batch_size * BATCHES_A_SHARD * hardware.fabric.world_size
    with track(f"Encoding {len(missing):,} images", len(missing)) as advance:
        for start in range(0, len(missing), shard_size):
            places = missing[start : start + shard_size]
            features[places] = hardware.evaluate(
                lambda batch: encoder(float_images(pixels, batch, hardware)),
                torch.from_numpy(rows[places]),
                batch_size,
                advance,
            ).numpy()
            if not np.isfinite(features[places]).all():
                raise UnskewError(f"{encoder.architecture.name} gives features that are not finite. Check its weights.")
            if hardware.fabric.local_rank == 0:
                with atomic(folder / f"{digest(digests[places].tobytes())}.npz") as scratch:
                    np.savez(scratch, digests=digests[places], features=features[places])
    encoder.cpu()
    return torch.from_numpy(features)


def uncached_count(encoder: Encoder, pixels: Pixels, hardware: Hardware) -> int:
    """How many of the images have no features in the cache."""
    features = np.empty((len(pixels), encoder.width), dtype=np.float32)
    return int(np.sum(~_read_shards(_folder(encoder, hardware), pixels.digests, features)))


def _folder(encoder: Encoder, hardware: Hardware) -> Path:
    return cache_folder("features", digest(encoder.fingerprint(), hardware.precision, hardware.device.type))


def _read_shards(folder: Path, digests: NDArray[np.bytes_], features: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Fill in the features that the cache has, and say which those are."""
    distinct, place_of_row = np.unique(digests, return_inverse=True)
    found = np.zeros(len(distinct), dtype=bool)
    first_row = np.unique(place_of_row, return_index=True)[1]
    for path in sorted(folder.glob("[!.]*.npz")):
        # A truncated or deleted shard is ignored, so its features are computed again.
        with suppress(BadZipFile, EOFError, ValueError, OSError), path.open("rb") as file, np.load(file) as shard:
            stored = shard["digests"]
            places = np.searchsorted(distinct, stored).clip(max=len(distinct) - 1)
            wanted = distinct[places] == stored
            if wanted.any():
                features[first_row[places[wanted]]] = shard["features"][wanted]
                found[places[wanted]] = True
    twins = np.flatnonzero(first_row[place_of_row] != np.arange(len(digests)))
    features[twins] = features[first_row[place_of_row[twins]]]
    return found[place_of_row]
