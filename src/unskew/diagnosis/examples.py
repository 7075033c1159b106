"""Choosing example images, and keeping them as picture files for a report."""

import io
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from unskew.data.copies import similarity
from unskew.data.dataset import Data
from unskew.errors import UnskewError
from unskew.images.cache import CHECK_SIZE
from unskew.images.sources import ImageSource
from unskew.metrics.groups import Indices
from unskew.results import Example

EXAMPLE_COUNT = 12
EXAMPLE_SIZE = 160
CONFUSION_EXAMPLES, CONFUSIONS = 3, 12  # images for each pair of label and prediction, and the most pairs
JPEG: dict[str, Any] = {"quality": 92, "subsampling": 0}  # PNG files of photographs would make a page of over 10 MB
MAX_SIZE = 256
MAX_CANDIDATES = 100
MAX_SIMILARITY = 0.8  # of two examples. It is below that of copies, because leaving out a lookalike costs nothing
OUTLINE = (255, 140, 0)


class Pictures(dict[str, bytes]):
    """Picture files by name."""

    def add(self, name: str, image: Image.Image) -> str:
        file = io.BytesIO()
        image.save(file, **({"format": "JPEG", **JPEG} if name.endswith(".jpg") else {"format": "PNG"}))
        self[name] = file.getvalue()
        return name

    def example(self, data: Data, row: int, value: float = 0, prediction: str | None = None) -> Example:
        """Keep a row's image, and describe it."""
        if (name := f"{row}.png") not in self:
            size = min(EXAMPLE_SIZE, max(data.images.shape(row)))
            self.add(name, Image.fromarray(data.images.read(row, size)))
        return Example(
            file=name,
            path=data.rows["path"].iloc[row],
            label=data.rows["label"].iloc[row],
            attributes={str(attribute): values.iloc[row] for attribute, values in data.attributes.items()},
            prediction=prediction,
            value=value,
        )

    def most_confident(self, data: Data, outcomes: pd.DataFrame, count: int = EXAMPLE_COUNT) -> list[Example]:
        """Keep the most confident rows of `outcomes`, which has the columns row, prediction and confidence."""
        chosen = outcomes.nlargest(count, "confidence")[["row", "confidence", "prediction"]]
        return [self.example(data, *outcome) for outcome in chosen.itertuples(index=False)]

    def confusions(self, data: Data, outcomes: pd.DataFrame) -> list[Example]:
        """Keep a few images for each pair of label and prediction. The most common mistakes come first."""
        labels = data.rows["label"].to_numpy()[outcomes["row"]]
        pairs = outcomes.groupby([labels, outcomes["prediction"].to_numpy()])
        ordered = sorted(pairs, key=lambda pair: (pair[0][0] == pair[0][1], -len(pair[1])))[:CONFUSIONS]
        return [example for _, rows in ordered for example in self.most_confident(data, rows, CONFUSION_EXAMPLES)]


def outcomes_of(rows: Indices, classes: Sequence[str], logits: NDArray[Any], risks: NDArray[Any]) -> pd.DataFrame:
    """Return each row's prediction, which `logits` decide, and its probability among `risks`."""
    predicted = logits.argmax(axis=1)
    confidence = risks[np.arange(len(rows)), predicted]
    return pd.DataFrame({"row": rows, "prediction": np.take(classes, predicted), "confidence": confidence})


def units_first(rows: Indices, units: Indices) -> Indices:
    """Reorder rows so that every unit comes once before any comes twice, and otherwise keep their order."""
    repeat = pd.Series(rows).groupby(units[rows]).cumcount().to_numpy()
    return rows[np.argsort(repeat, kind="stable")]


def distinct_images(images: ImageSource, rows: Iterable[int], count: int) -> dict[int, Image.Image]:
    """Return the first `count` readable images of these rows, leaving out near-copies of earlier ones."""
    chosen: dict[int, Image.Image] = {}
    thumbnails = np.empty((0, CHECK_SIZE, CHECK_SIZE), dtype=np.uint8)
    for row in islice(rows, MAX_CANDIDATES):
        try:
            image = Image.fromarray(images.read(row, min(MAX_SIZE, *images.shape(row))))
        except UnskewError:  # the image files of a table with features need not exist
            continue
        thumbnail = np.asarray(image.convert("L").resize((CHECK_SIZE, CHECK_SIZE)))[None]
        is_identical = (thumbnails == thumbnail).all(axis=(1, 2))  # blank images have no detail to be similar in
        if not (is_identical | (similarity(thumbnails, thumbnail) > MAX_SIMILARITY)).any():
            chosen[row] = image
            thumbnails = np.concatenate([thumbnails, thumbnail])
        if len(chosen) == count:
            break
    return chosen


def outlined(image: Image.Image, box: tuple[float, float, float, float]) -> Image.Image:
    """Return the image at full size, with a line just outside the box."""
    image = image.resize((MAX_SIZE, MAX_SIZE), Image.Resampling.BICUBIC)
    left, top, right, bottom = (round(edge * MAX_SIZE) for edge in box)
    ImageDraw.Draw(image).rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=OUTLINE, width=2)
    return image
