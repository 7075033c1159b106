"""Computing a frozen encoder's features, and caching those of decoded images.

Cached features are stored by the digest of each image's pixels, in shards that are written atomically. An interrupted
pass therefore continues where it stopped, and another selection of the same images costs nothing.
"""

import copy
from contextlib import suppress
from pathlib import Path
from typing import cast
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from unskew.engine.devices import has_vector_bf16
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, Source, evaluate, load_inputs, to_device
from unskew.errors import UnskewError
from unskew.feedback import Advance, track
from unskew.files import atomic, cache_folder, digest, require_free_space
from unskew.images.cache import Pixels, StreamedPixels, decode
from unskew.models import bf16, dinov2, int8
from unskew.models.deferred import remembered
from unskew.models.early_layers import DEPTHS, WithEarlyLayers
from unskew.models.encoder import Encoder

BATCHES_PER_SHARD = 64


def extract_features(
    encoder: Encoder, source: Source, hardware: Hardware, rows: Tensor | None = None, *, early: bool = False
) -> Tensor:
    """Return the float32 features of these rows, or of all rows, on the CPU.

    With `early`, the statistics of the encoder's early layers follow them in further columns.
    """
    rows = torch.arange(len(source)) if rows is None else rows
    is_stored = isinstance(source, CachedImages) and not isinstance(source.pixels, StreamedPixels)
    # The weights of a user's module do not identify it, since its code may change.
    if isinstance(source, CachedImages) and is_stored and encoder.architecture.kind != "module":
        if source.pixels.size == encoder.image_size:
            return _cached_features(encoder, source.pixels, rows.numpy(), hardware, early)
        resized = decode(source.pixels.images.take(rows.numpy()), encoder.image_size)
        return _cached_features(encoder, resized, np.arange(len(rows)), hardware, early)
    with track(f"Encoding {len(rows):,} rows", len(rows)) as advance:
        return _encode(encoder, source, rows, hardware, advance, early)


def for_encoding(encoder: Encoder, hardware: Hardware) -> nn.Module:
    """Return the encoder on the device. In bf16 or int8, that is a copy of a DINOv2 with its weights converted.

    Under autocast alone, the residual stream stays in float32, and is converted before every matrix product.
    """
    if hardware.int8 and dinov2.is_supported(encoder.architecture):
        encoder = copy.deepcopy(encoder)
        dinov2.replace_linear_layers(encoder.get_submodule("backbone.network"), int8.Int8Linear)
    if _has_bf16_weights(encoder, hardware):
        encoder = copy.deepcopy(encoder)
        encoder.backbone.to(torch.bfloat16)
        if has_vector_bf16(hardware.device):
            for part in encoder.architecture.parts or [""]:
                bf16.speed_up(encoder.backbone.get_submodule(part).network)
    return to_device(encoder, hardware)


def _has_bf16_weights(encoder: Encoder, hardware: Hardware) -> bool:
    architecture = encoder.architecture
    return hardware.bf16 and all(map(dinov2.is_supported, list(architecture.parts.values()) or [architecture]))


def _encode(
    encoder: Encoder, source: Source, rows: Tensor, hardware: Hardware, advance: Advance, early: bool
) -> Tensor:
    network = for_encoding(encoder, hardware)
    if early:
        with hardware.inference():
            network = WithEarlyLayers(network, load_inputs(source, rows[:1], hardware))
    features = evaluate(network, source, rows, hardware, advance)
    encoder.cpu()
    if not features.isfinite().all():
        raise UnskewError(f"{encoder.architecture.name} gives features that are not finite. Check its weights.")
    return features


def _cached_features(
    encoder: Encoder, pixels: Pixels, rows: NDArray[np.intp], hardware: Hardware, early: bool
) -> Tensor:
    """The cache always holds the early layers too, so that a later run without attributes encodes nothing again."""
    folder = _folder(encoder, hardware)
    digests = pixels.digests[rows].view("S16")
    width = remembered(lambda: cached_width(encoder), "cached width", folder.name) if early else encoder.width
    features = np.empty((len(rows), width), dtype=np.float32)
    # Machines may have caches of their own, and all must take part in computing what any of them lacks.
    lacking = torch.from_numpy(~_read_shards(folder, digests, features)).int()
    if hardware.fabric:
        lacking = cast(Tensor, hardware.fabric.all_reduce(lacking, reduce_op="sum")).cpu()
    missing = np.flatnonzero(lacking.numpy())
    if not len(missing):
        return torch.from_numpy(features)

    require_free_space(folder, len(missing) * cached_width(encoder) * 4, "The features")
    shard_size = hardware.evaluation_batch(pixels.size) * BATCHES_PER_SHARD * hardware.world_size
    with track(f"Encoding {len(missing):,} images", len(missing)) as advance:
        for start in range(0, len(missing), shard_size):
            indices = missing[start : start + shard_size]
            shard = _encode(encoder, CachedImages(pixels), torch.from_numpy(rows[indices]), hardware, advance, True)
            features[indices] = shard[:, : features.shape[1]].numpy()
            if not hardware.fabric or hardware.fabric.local_rank == 0:
                with atomic(folder / f"{digest(digests[indices].tobytes())}.npz") as scratch:
                    np.savez(scratch, digests=digests[indices], features=shard.numpy())
    return torch.from_numpy(features)


def cached_width(encoder: Encoder) -> int:
    """Return how many numbers the cache holds for an image: the features, and the early layers' statistics."""
    return WithEarlyLayers(encoder, torch.zeros(1, *encoder.architecture.input_shape)).width


def uncached_count(encoder: Encoder, pixels: Pixels, rows: NDArray[np.intp], hardware: Hardware) -> int:
    """Return how many of these images have no features in the cache."""
    features = np.empty((len(rows), 0), dtype=np.float32)
    return int(np.sum(~_read_shards(_folder(encoder, hardware), pixels.digests[rows], features)))


def _folder(encoder: Encoder, hardware: Hardware) -> Path:
    precision = "bf16 weights" if _has_bf16_weights(encoder, hardware) else hardware.precision
    return cache_folder("features", digest(encoder.fingerprint(), precision, hardware.device.type, DEPTHS))


def _read_shards(folder: Path, digests: NDArray[np.bytes_], features: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Fill in the features that the cache has, and return a mask of those rows."""
    distinct, first_row, inverse = np.unique(digests, return_index=True, return_inverse=True)
    found = np.zeros(len(distinct), dtype=bool)
    for path in sorted(folder.glob("[!.]*.npz")):
        # A truncated or deleted shard is ignored, so its features are computed again.
        with suppress(BadZipFile, EOFError, ValueError, OSError), path.open("rb") as file, np.load(file) as shard:
            stored = shard["digests"]
            indices = np.searchsorted(distinct, stored).clip(max=len(distinct) - 1)
            wanted = distinct[indices] == stored
            if wanted.any():
                features[first_row[indices[wanted]]] = shard["features"][wanted, : features.shape[1]]
                found[indices[wanted]] = True
    duplicates = np.flatnonzero(first_row[inverse] != np.arange(len(digests)))
    features[duplicates] = features[first_row[inverse[duplicates]]]
    return found[inverse]
