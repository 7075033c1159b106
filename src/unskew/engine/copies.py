"""Finding the copies among the inputs that a Python user holds: feature vectors, paths, or images in memory."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unskew.data.copies import Copies, feature_copies, image_copies, image_copies_once
from unskew.engine.inputs import ItemSource, image_files, input_kind
from unskew.images.cache import CHECK_SIZE, ImageCheck, check_images_once


def input_copies(parts: Sequence[Any]) -> Copies:
    """Return the copies among the rows of all parts, such as X and its validation set. Vectors come as tensors."""
    kinds = {input_kind(part) for part in parts}
    if kinds == {"vectors"}:
        return feature_copies(np.concatenate(parts) if len(parts) > 1 else np.asarray(parts[0]))
    with torch.random.fork_rng(devices=[]):  # a data set may augment its items
        check = ImageCheck.joined([_check(part) for part in parts])
    return image_copies_once(check) if kinds == {"paths"} else image_copies(check)


def _check(inputs: Any) -> ImageCheck:
    if input_kind(inputs) == "paths":
        return check_images_once(image_files(inputs))
    source, check = ItemSource(inputs, None, rgb=False), ImageCheck.empty(len(inputs))
    thumbnails = np.empty(check.thumbnails.shape, dtype=np.float32)
    for row in range(len(source)):
        item = source[torch.tensor([row])][0].float()
        check.digests[row] = hashlib.sha256(item.contiguous().numpy().data).digest()
        check.sides[row] = (item.shape[-2] * item.shape[-1]) ** 0.5
        thumbnails[row] = _thumbnail(item).numpy()
    if thumbnails.min() < 0 or thumbnails.max() > 1:  # the user has normalised the images, or has other units
        thumbnails = (thumbnails - thumbnails.min()) / (np.ptp(thumbnails) or 1)
    check.thumbnails[:] = (255 * thumbnails).round()
    return check


def _thumbnail(item: Tensor) -> Tensor:
    """Return the mean over all but the last two dimensions, resized."""
    gray = item.reshape(1, -1, *item.shape[-2:]).mean(dim=1, keepdim=True)
    return nn.functional.interpolate(gray, (CHECK_SIZE, CHECK_SIZE), mode="bilinear", antialias=True)[0, 0]
