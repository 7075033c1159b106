"""Ten corruptions of CIFAR-10-C at its strongest level (Hendrycks and Dietterich 2019).

Each takes a batch N×H×W×3 in [0, 1], corrupts every image independently, and leaves clipping to `corrupt`.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy  # it imports ndimage on first use
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image

Images = NDArray[np.floating]
Corruption = Callable[[Images, Generator], Images]


def corruptions(photographs: Sequence[Images]) -> dict[str, Corruption]:
    """Return the ten corruptions by name. Frost takes its crops from `photographs`."""
    return {
        "brightness": brightness,
        "contrast": contrast,
        "gaussian noise": gaussian_noise,
        "frost": partial(frost, photographs=photographs),
        "elastic": elastic,
        "gaussian blur": gaussian_blur,
        "defocus": defocus,
        "impulse": impulse,
        "saturate": saturate,
        "pixelate": pixelate,
    }


def corrupt(pixels: NDArray[np.uint8], corruption: Corruption, generator: Generator) -> NDArray[np.uint8]:
    """Apply a corruption to 8-bit images."""
    return _to_bytes(corruption(pixels.astype(np.float32) / 255, generator))


def brightness(images: Images, generator: Generator) -> Images:
    """Add 0.3 to the HSV value."""
    hue, saturation, value = _split_hsv(images)
    return _join_hsv(hue, saturation, np.minimum(value + 0.3, 1))


def contrast(images: Images, generator: Generator) -> Images:
    """Multiply the distance from each channel's mean by 0.15."""
    means = images.mean(axis=(1, 2), keepdims=True)
    return means + 0.15 * (images - means)


def gaussian_noise(images: Images, generator: Generator) -> Images:
    """Add Gaussian noise with σ = 0.1."""
    return images + 0.1 * generator.standard_normal(images.shape, dtype=np.float32)


def frost(images: Images, generator: Generator, photographs: Sequence[Images]) -> Images:
    """Return 0.75·image + 0.45·(a random crop of a random photograph)."""
    chosen = generator.integers(len(photographs), size=len(images))
    crops = np.empty_like(images)
    for index, photograph in enumerate(photographs):
        windows = np.lib.stride_tricks.sliding_window_view(photograph, images.shape[1:])  # top×left×1×H×W×3
        rows = np.flatnonzero(chosen == index)
        top, left = generator.integers(windows.shape[:2], size=(len(rows), 2)).T
        crops[rows] = windows[top, left, 0]
    return 0.75 * images + 0.45 * crops


def elastic(images: Images, generator: Generator) -> Images:
    """Apply an affine map that moves three points by up to 0.96 px, then a smooth random field of displacements."""
    count, size = images.shape[:2]
    grid = np.moveaxis(np.indices((size, size)), 0, -1)  # H×W×2
    anchors = size // 2 + size // 3 * np.array([[1, 1], [-1, 1], [-1, -1]])
    moved = anchors + generator.uniform(-0.96, 0.96, (count, 3, 2))
    inverse = np.linalg.solve(_homogeneous(moved), anchors)  # N×3×2: maps output to input coordinates
    warped = _sample(images, _homogeneous(grid) @ inverse[:, None], "mirror")
    noise = generator.uniform(-1, 1, (count, size, size, 2))
    field = 3.2 * scipy.ndimage.gaussian_filter(noise, 0.96, mode="reflect", truncate=3, axes=(1, 2))
    return _sample(warped, grid + field, "reflect")


def gaussian_blur(images: Images, generator: Generator) -> Images:
    """Blur with a Gaussian of σ = 1."""
    return scipy.ndimage.gaussian_filter(images, 1, mode="nearest", axes=(1, 2))


def defocus(images: Images, generator: Generator) -> Images:
    """Average over a disc of radius 1.5, which covers 3×3 pixels."""
    return scipy.ndimage.uniform_filter(images, 3, mode="mirror", axes=(1, 2))


def impulse(images: Images, generator: Generator) -> Images:
    """Set 7% of the values to 0 or 1, independently in each channel."""
    draws = generator.random(images.shape, dtype=np.float32)
    return np.where(draws < 0.07, draws < 0.035, images)


def saturate(images: Images, generator: Generator) -> Images:
    """Multiply the HSV saturation by 2.5 and add 0.2."""
    hue, saturation, value = _split_hsv(images)
    return _join_hsv(hue, np.minimum(2.5 * saturation + 0.2, 1), value)


def pixelate(images: Images, generator: Generator) -> Images:
    """Box-resize to 65% and back: 32 → 20 → 32."""
    size = images.shape[1]
    small = int(0.65 * size)
    weights = _box_weights(small, size) @ _box_weights(size, small)
    return np.moveaxis(weights @ np.moveaxis(images, -1, 1) @ weights.T, 1, -1)


def _to_bytes(images: Images) -> NDArray[np.uint8]:
    return np.rint(255 * images.clip(0, 1)).astype(np.uint8)


def _split_hsv(images: Images) -> tuple[Images, Images, Images]:
    """Return hue, saturation and value. The hue is a fully saturated RGB colour, and is red for gray pixels."""
    value, low = images.max(axis=-1, keepdims=True), images.min(axis=-1, keepdims=True)
    spread = value - low
    hue = np.where(spread > 0, (images - low) / np.maximum(spread, 1e-12), np.array([1, 0, 0], images.dtype))
    return hue, spread / np.maximum(value, 1e-12), value


def _join_hsv(hue: Images, saturation: Images, value: Images) -> Images:
    return value * (1 - saturation * (1 - hue))


def _homogeneous(points: NDArray[np.number]) -> Images:
    return np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)


def _sample(images: Images, points: Images, border: str) -> Images:
    """Sample each image bilinearly at its own H×W×2 points."""
    where = [np.indices(points.shape[:3])[0], points[..., 0], points[..., 1]]
    planes = [scipy.ndimage.map_coordinates(plane, where, order=1, mode=border) for plane in np.moveaxis(images, -1, 0)]
    return np.stack(planes, axis=-1)


def _box_weights(before: int, after: int) -> Images:
    """Return Pillow's box filter along one axis, as an after×before matrix."""
    identity = Image.fromarray(np.eye(before, dtype=np.float32))
    return np.asarray(identity.resize((before, after), Image.Resampling.BOX))
