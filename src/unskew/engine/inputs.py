"""Giving a model the inputs of a `Data` in the form that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from unskew.data.dataset import Data
from unskew.engine.sources import CachedImages, Source, as_tensor
from unskew.errors import UnskewError
from unskew.images.cache import Pixels, StreamedPixels, decode, typical_size
from unskew.images.items import OVERSHOOT, Items
from unskew.images.sources import ImageSource
from unskew.models.architecture import USUAL_SIZE, Architecture
from unskew.models.encoder import resize
from unskew.models.user_module import SAMPLE_ROWS

ReadImages = Callable[[ImageSource, int], Pixels]  # decodes images at a size: here, in a Slurm job, or only a sample
CHECKED_ITEMS = 16  # of a data set, which may be slow to read. An array is checked completely


@dataclass(frozen=True)
class ItemSource:
    """Stacks the user's items into batches, resized if `size` is given. With `rgb`, each is an RGB image in [0, 1]."""

    items: Items
    size: int
    rgb: bool

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, rows: Tensor) -> Tensor:
        tensors = [self._tensor(row) for row in rows.tolist()]
        if len(shapes := {tuple(tensor.shape) for tensor in tensors}) > 1:
            raise UnskewError(
                f"The inputs have different shapes, such as {min(shapes)} and {max(shapes)}. Set image_size."
            )
        return torch.stack(tensors)

    def checked(self) -> "ItemSource":
        """Return the source, after reading enough of it to report a mistake before any long work."""
        is_array = hasattr(self.items.inputs, "shape")
        source = ItemSource(self.items, 0, self.rgb) if is_array else self
        with torch.random.fork_rng(devices=[]):  # a data set may augment its items
            for rows in torch.arange(0, len(self), 1 if is_array else max(1, len(self) // CHECKED_ITEMS)).split(64):
                source[rows]
        return self

    def _tensor(self, row: int) -> Tensor:
        tensor, position = torch.from_numpy(np.array(self.items.array(row))), self.items.rows[row]
        if self.rgb:
            if tensor.ndim != 3 or len(tensor) not in (1, 3):
                raise UnskewError(
                    f"Row {position} of X has shape {tuple(tensor.shape)}. Images must be H×W×C uint8 or C×H×W float, "
                    "with 1 or 3 channels."
                )
            if tensor.min() < -OVERSHOOT or tensor.max() > 1 + OVERSHOOT or not tensor.is_floating_point():
                raise UnskewError(
                    f"Row {position} of X has values from {tensor.min():g} to {tensor.max():g}. Give uint8 images, or "
                    "floats in [0, 1]: the model applies its own normalisation."
                )
            tensor = tensor.expand(3, -1, -1)
        return resize(tensor[None], self.size)[0] if self.size else tensor


def source_of(data: Data, architecture: Architecture, read_images: ReadImages = decode) -> Source:
    """Return every row's input to a model of this architecture. The user's own module gets their items unchanged."""
    is_module = architecture.kind == "module"
    if (vectors := data.feature_rows) is not None:
        if is_module and vectors.is_integer_tensor:  # token ids, for example
            return as_tensor(vectors.matrix[vectors.index])
        if not is_module and vectors.matrix.shape[1] != architecture.features:
            takes = f"{architecture.features:,} features per row" if architecture.features else "images"
            raise UnskewError(
                f"The model takes {takes}, and the data has {vectors.matrix.shape[1]:,} features per row."
            )
        return as_tensor(data.features)
    if architecture.takes_vectors:
        raise UnskewError("The model was trained on feature vectors, and the data has images. Give it their features.")
    if isinstance(data.images, Items):
        if data.images.are_restored and not is_module:
            return CachedImages(StreamedPixels(data.images, architecture.image_size))
        return ItemSource(data.images, architecture.image_size, rgb=not is_module).checked()
    return CachedImages(read_images(data.images, architecture.image_size or architecture.input_shape[-1]))


def module_sample(data: Data, image_size: int | None) -> tuple[Tensor, int]:
    """Return a few inputs on which to try a user's module, and the size that images are resized to for it, or 0."""
    size = 0
    if data.feature_rows is None:
        size = image_size or (0 if isinstance(data.images, Items) else min(USUAL_SIZE, typical_size(data.images)))
    rows = np.linspace(0, len(data) - 1, SAMPLE_ROWS).astype(np.intp)
    source = source_of(data.take(rows), Architecture(kind="module", name="", image_size=size), StreamedPixels)
    with torch.random.fork_rng(devices=[]):
        sample = source[torch.arange(SAMPLE_ROWS)]
    return sample / 255 if sample.dtype == torch.uint8 else sample, size


def as_pictures(data: Data) -> Data:
    """Undo the normalisation of the user's items, for an encoder that applies its own and only describes them."""
    if not isinstance(data.images, Items):
        return data
    return replace(data, images=replace(data.images, are_restored=True))
