"""Turning the inputs that a Python user has (arrays, paths, a `Dataset`) into a `Source`."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Number
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from unskew.engine.sources import CachedImages, Source
from unskew.errors import UnskewError, quoted
from unskew.images.cache import decode, typical_size, with_range
from unskew.images.levels import ValueRange, display_range, to_8_bits
from unskew.images.sources import ImageFiles
from unskew.models.encoder import resize

InputKind = Literal["vectors", "paths", "items"]  # items are images, or whatever else the user's module takes
_INPUT_KEYS = ("pixel_values", "image", "img", "x", "input", "inputs", "features", "embedding", "data")
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")


def input_kind(inputs: Any) -> InputKind:
    """Tell feature vectors, image paths and other inputs apart. What is none of them counts as malformed vectors."""
    shape = getattr(inputs, "shape", None)
    if isinstance(inputs, str | os.PathLike | Image.Image):
        raise UnskewError("X is one image or path, and must hold one input per row. Put it in a list: [image].")
    if (shape is None and isinstance(inputs, Mapping)) or hasattr(inputs, "column_names"):
        raise UnskewError('X must hold one input per row. From a Hugging Face data set, pass a column: data["image"].')
    has_no_length = isinstance(inputs, torch.utils.data.Dataset) and not hasattr(inputs, "__len__")
    if has_no_length or isinstance(inputs, torch.utils.data.IterableDataset | torch.utils.data.DataLoader | Iterator):
        raise UnskewError("X must support len() and indexing. Pass a map-style Dataset, not a loader or an iterable.")
    if (shape is not None and len(shape) in (0, 2)) or not hasattr(inputs, "__getitem__") or not len(inputs):
        return "vectors"
    first = _item(inputs, 0)
    if isinstance(first, str | os.PathLike):
        return "paths"
    return "items" if len(_shape(first)) > 1 else "vectors"


def input_shape(inputs: Any) -> tuple[int, ...]:
    """Return the shape of the first of some paths or items, as the user gave it. A file counts as an RGB image."""
    return (0, 0, 3) if input_kind(inputs) == "paths" else _shape(_item(inputs, 0))


def refuse_single_image(inputs: Any, fitted_shape: tuple[int, ...]) -> None:
    """Raise an error for one image with channels, whose rows would otherwise be taken for gray images."""
    if len(shape := tuple(getattr(inputs, "shape", ()))) != 3:
        return
    channels_last = shape[-1] in (1, 3, 4)
    if len(fitted_shape) == 2:
        is_single = channels_last and shape[-1] != fitted_shape[-1]
    else:
        is_single = channels_last or shape[0] in (1, 3)
    if is_single:
        raise UnskewError(
            f"X has the shape {shape}, which looks like one image. Put it in a list: [image]. "
            "If it holds several gray images, pass list(X)."
        )


def as_rows(inputs: Any) -> Any:
    """Return vectors in a form that scikit-learn can validate, collecting them if a data set yields them."""
    if isinstance(inputs, Tensor):
        return inputs.detach().cpu().float().numpy()
    if hasattr(inputs, "__array__") or hasattr(inputs, "shape") or not hasattr(inputs, "__getitem__"):
        return inputs
    items = (_item(inputs, row) for row in range(len(inputs)))
    return [as_rows(item) if isinstance(item, Tensor) else np.asarray(item) for item in items]


def image_files(paths: Any) -> ImageFiles:
    return ImageFiles(np.array([os.path.abspath(_item(paths, row)) for row in range(len(paths))], dtype=object))  # noqa: PTH100


def own_size(inputs: Any) -> int:
    """Return the typical shorter side of the images."""
    if input_kind(inputs) == "paths":
        return typical_size(image_files(inputs))
    return min(_convert_item(_item(inputs, 0)).shape[-2:])


def image_source(inputs: Any, size: int | None, *, rgb: bool, value_range: ValueRange | None = None) -> Source:
    """Return a source for paths or items. With `rgb`, each is an RGB image in [0, 1], as named models take them."""
    if input_kind(inputs) == "paths":
        assert size is not None
        return CachedImages(decode(with_range(image_files(inputs), value_range), size))
    source = ItemSource(inputs, size, rgb)
    # An array is checked completely. A data set may be slow to read, so only some of its items are.
    step = 1 if hasattr(inputs, "shape") else max(1, len(source) // 16)
    with torch.random.fork_rng(devices=[]):
        for rows in torch.arange(0, len(source), step).split(64):
            ItemSource(inputs, None if step == 1 else size, rgb)[rows]
    return source


@dataclass(frozen=True)
class ItemSource:
    """Stacks the items of an array, a list or a map-style data set into batches, resized if `size` is given."""

    items: Any
    size: int | None
    rgb: bool

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Tensor) -> Tensor:
        tensors = [self._convert(row) for row in rows.tolist()]
        if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
            raise UnskewError(
                f"The inputs have different shapes, such as {min(shapes)} and {max(shapes)}. Set image_size."
            )
        return torch.stack(tensors)

    def _convert(self, row: int) -> Tensor:
        item = _item(self.items, row)
        try:
            tensor = _convert_item(item)
        except (TypeError, ValueError) as error:
            raise UnskewError(f"Row {row} of X is a {type(item).__name__}, and not an array of numbers.") from error
        if not tensor.isfinite().all():
            raise UnskewError(f"Row {row} of X contains NaN or infinity. Remove or replace those values.")
        if self.rgb:
            if tensor.ndim != 3 or len(tensor) not in (1, 3):
                raise UnskewError(
                    f"Row {row} of X has shape {tuple(tensor.shape)}. Images must be H×W×C uint8 or C×H×W float, "
                    "with 1 or 3 channels."
                )
            if tensor.min() < -0.05 or tensor.max() > 1.05 or not tensor.is_floating_point():
                raise UnskewError(
                    f"Row {row} of X has values from {tensor.min():g} to {tensor.max():g}. Give uint8 images, or "
                    "floats in [0, 1]: the model applies its own normalisation."
                )
            tensor = tensor.expand(3, -1, -1)
        return resize(tensor[None], self.size)[0] if self.size else tensor


def _item(items: Any, row: int) -> Any:
    """Return one row's input."""
    return _input_of(items.iloc[row] if isinstance(items, pd.Series) else items[row])


def _input_of(item: Any) -> Any:
    """Return the input from a data set's item, which may be a dict, a tuple or a list that also holds a label."""
    if isinstance(item, Mapping):
        return _input_of(item[_input_key(item)])
    if not isinstance(item, tuple | list) or all(isinstance(part, Number) for part in item):
        return item
    if isinstance(item[0], Mapping):
        return _input_of(item[0])
    shapes = [_shape(part) for part in item]
    if isinstance(item, list) and shapes[0] and len(set(shapes)) == 1:  # an array, written as nested lists
        return item
    if not shapes[0] and (images := [part for part, shape in zip(item, shapes, strict=True) if len(shape) > 1]):
        return images[0]  # an index or a name comes first
    if isinstance(item[0], str | os.PathLike):
        return item[0]
    return next((part for part, shape in zip(item, shapes, strict=True) if shape), item)


def _input_key(item: Mapping[Any, Any]) -> Any:
    """Return the key of a dict's only array, or else the key that is named like an input."""
    keys = {str(key).lower(): key for key in item if str(key).lower() not in _LABEL_KEYS}
    arrays = [key for key in keys.values() if _shape(item[key])]
    named = [keys[name] for name in _INPUT_KEYS if name in keys]
    candidates = [key for key in named if key in arrays][:1] or arrays or named
    if len(candidates) != 1:
        raise UnskewError(
            f"The items of X are dicts with the keys {quoted(map(str, item))}, and the model takes one array per row. "
            'Call that one "image" or "input", or yield a tuple that starts with it.'
        )
    return candidates[0]


def _shape(value: Any) -> tuple[int, ...]:
    """Return the shape of an image, an array or nested lists, and () for anything else."""
    if isinstance(value, Image.Image):
        return (value.height, value.width, len(value.getbands()))
    if isinstance(value, tuple | list):
        return (len(value), *(_shape(value[0]) if value else ()))
    return tuple(getattr(value, "shape", ()))


def _convert_item(item: Any) -> Tensor:
    """Convert one input. A uint8 image becomes C×H×W floats in [0, 1], and other shapes are kept."""
    if isinstance(item, Image.Image):
        deep = item.mode.startswith(("I", "F"))
        item = np.array(item if deep or item.mode in ("L", "RGB") else item.convert("RGBA"))
        item = to_8_bits(item, *display_range(item)) if deep else item
    tensor = item.detach().cpu() if isinstance(item, Tensor) else torch.from_numpy(np.array(item))
    if tensor.dtype != torch.uint8:
        return tensor.float() if tensor.is_floating_point() else tensor
    if tensor.ndim == 2:
        tensor = tensor[None]
    elif tensor.ndim == 3 and tensor.shape[-1] in (1, 3, 4) and not (tensor.shape[-1] == 4 and len(tensor) in (1, 3)):
        tensor = tensor.permute(2, 0, 1)
        if len(tensor) == 4:  # transparent pixels are white, as they are in image files
            return torch.lerp(torch.ones(()), tensor[:3] / 255, tensor[3] / 255)
    return tensor / 255
