"""The inputs that a Python user holds: an array, a list, or a map-style data set whose items may include a label."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from unskew.errors import UnskewError, quoted
from unskew.images.decoding import resize
from unskew.images.levels import ValueRange, needed_range, range_within, to_8_bits

InputKind = Literal["vectors", "paths", "items"]  # items are images, or whatever else the user's module takes
RANGE_ROWS = 64  # the items from which black and white are found
OVERSHOOT = 0.05  # by which resizing may leave [0, 1]
_INPUT_KEYS = ("pixel_values", "image", "img", "x", "input", "inputs", "features", "embedding", "data")
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")


@dataclass(frozen=True, eq=False)
class Items:
    """Some rows of the user's inputs. A model gets `array`, and `read` gives a picture with the normalisation undone.

    `black` and `white` hold the values that stand for them in each of the three channels.
    """

    inputs: Any
    rows: NDArray[np.intp]
    black: NDArray[np.float32]
    white: NDArray[np.float32]
    are_restored: bool = False  # whether a model gets the pictures too
    value_range: ValueRange | None = None  # for PIL images of over 8 bits. None guesses it for each

    @classmethod
    def of(cls, inputs: Any) -> Self:
        items = cls(inputs, np.arange(len(inputs)), np.zeros(3, np.float32), np.ones(3, np.float32))
        pixels = np.concatenate([_with_three_channels(items.array(row)).reshape(-1, 3) for row in items._sample()])
        low, high = pixels.min(axis=0), pixels.max(axis=0)
        if low.min() >= -OVERSHOOT and high.max() <= 1 + OVERSHOOT:
            return items
        return replace(items, black=low, white=np.where(high > low, high, low + 1))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, rows=self.rows[rows])

    def fingerprint(self) -> str:
        raise TypeError("Images that the user holds in memory are never cached on disk.")

    @property
    def are_images(self) -> bool:
        """Whether the items are gray or colour images, and not sequences or volumes, say."""
        shape = self.array(0).shape
        return len(shape) == 3 and shape[0] in (1, 3)

    def array(self, row: int) -> NDArray[Any]:
        """Return a row's input. A uint8 image becomes C×H×W floats in [0, 1], and other shapes are kept."""
        position, item = int(self.rows[row]), self._item(row)
        try:
            array = _as_array(item, self.value_range)
            is_finite = np.isfinite(array).all()
        except (TypeError, ValueError) as error:
            kind = type(item).__name__
            raise UnskewError(f"Row {position} of X is a {kind}, and not an array of numbers.") from error
        if not is_finite:
            raise UnskewError(f"Row {position} of X contains NaN or infinity. Remove or replace those values.")
        return array

    def shape(self, row: int) -> tuple[int, int]:
        height, width = np.atleast_2d(self.array(row)).shape[-2:]
        return height, width

    def read(self, row: int, size: int) -> NDArray[np.uint8]:
        levels = (_with_three_channels(self.array(row)) - self.black) / (self.white - self.black)
        return resize(np.round(255 * levels.clip(0, 1)).astype(np.uint8), size)

    def needed_ranges(self) -> NDArray[np.float64]:
        """Return the N×2 black and white that PIL images of over 8 bits need, with NaN for every other row."""
        ranges = np.full((len(self), 2), np.nan)
        if isinstance(self._item(0), Image.Image) and any(_is_deep(self._item(row)) for row in self._sample()):
            for row, item in enumerate(map(self._item, range(len(self)))):
                if _is_deep(item):
                    ranges[row] = needed_range(np.array(item)) or np.nan
        return ranges

    def _item(self, row: int) -> Any:
        return input_at(self.inputs, int(self.rows[row]))

    def _sample(self) -> list[int]:
        return np.unique(np.linspace(0, len(self) - 1, RANGE_ROWS).astype(np.intp)).tolist()


@dataclass(frozen=True)
class Chain:
    """The rows of two sets of inputs, one after the other, without a copy."""

    first: Any
    second: Any

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, row: int) -> Any:
        return input_at(self.first, row) if row < len(self.first) else input_at(self.second, row - len(self.first))


def input_kind(inputs: Any) -> InputKind:
    """Tell feature vectors, image paths and other inputs apart. What is none of them counts as malformed vectors."""
    shape, types = getattr(inputs, "shape", None), {kind.__name__ for kind in type(inputs).__mro__}
    if isinstance(inputs, str | os.PathLike | Image.Image):
        raise UnskewError("X is one image or path, and must hold one input per row. Put it in a list: [image].")
    if (shape is None and isinstance(inputs, Mapping)) or hasattr(inputs, "column_names"):
        raise UnskewError('X must hold one input per row. From a Hugging Face data set, pass a column: data["image"].')
    has_no_length = "Dataset" in types and not hasattr(inputs, "__len__")
    if has_no_length or types & {"IterableDataset", "DataLoader"} or isinstance(inputs, Iterator):
        raise UnskewError("X must support len() and indexing. Pass a map-style Dataset, not a loader or an iterable.")
    if (shape is not None and len(shape) in (0, 2)) or not hasattr(inputs, "__getitem__") or not len(inputs):
        return "vectors"
    first = input_at(inputs, 0)
    if isinstance(first, str | os.PathLike):
        return "paths"
    return "items" if len(_shape(first)) > 1 else "vectors"


def input_shape(inputs: Any) -> tuple[int, ...]:
    """Return the shape of the first of some paths or items, as the user gave it. A file counts as an RGB image."""
    return (0, 0, 3) if input_kind(inputs) == "paths" else _shape(input_at(inputs, 0))


def refuse_single_image(inputs: Any, fitted_shape: Sequence[int]) -> None:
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


def as_rows(vectors: Any) -> Any:
    """Return vectors as an array, a DataFrame or a list, collecting them if a data set yields them."""
    if hasattr(vectors, "detach"):
        return as_numpy(vectors)
    if hasattr(vectors, "__array__") or hasattr(vectors, "shape") or not hasattr(vectors, "__getitem__"):
        return vectors
    return [as_numpy(input_at(vectors, row)) for row in range(len(vectors))]


def input_at(inputs: Any, row: int) -> Any:
    """Return one row's input, as the user holds it."""
    return _input_of(inputs.iloc[row] if isinstance(inputs, pd.Series) else inputs[row])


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


def as_numpy(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):  # a torch tensor; NumPy has no bfloat16
        values = values.detach().cpu().to_dense()
        return (values.float() if values.is_floating_point() else values).numpy()
    return np.asarray(values)


def _is_deep(item: Any) -> bool:
    return isinstance(item, Image.Image) and item.mode.startswith(("I", "F"))


def _as_array(item: Any, value_range: ValueRange | None) -> NDArray[Any]:
    if _is_deep(item):
        values = np.array(item)
        item = to_8_bits(values, *range_within(value_range, values))
    elif isinstance(item, Image.Image):
        item = np.array(item if item.mode in ("L", "RGB") else item.convert("RGBA"))
    array = as_numpy(item)
    if array.dtype != np.uint8:
        return array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
    array = array / np.float32(255)
    if array.ndim == 2:
        return array[None]
    if array.ndim == 3 and array.shape[-1] in (1, 3, 4) and not (array.shape[-1] == 4 and len(array) in (1, 3)):
        array = array.transpose(2, 0, 1)
        if len(array) == 4:  # transparent pixels are white, as they are in image files
            return 1 + (array[:3] - 1) * array[3]
    return array


def _with_three_channels(array: NDArray[Any]) -> NDArray[np.float32]:
    """Return H×W×3 values. Anything but a colour image is averaged over all but its last two dimensions."""
    planes = array.reshape(-1, *np.atleast_2d(array).shape[-2:]).astype(np.float32, copy=False)
    if len(planes) != 3:
        planes = planes.mean(axis=0, keepdims=True).repeat(3, axis=0)
    return planes.transpose(1, 2, 0)
