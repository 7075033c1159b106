"""The few pictures that a run keeps for its page."""

from pathlib import Path

from PIL import Image

from unskew.data.cache import Pixels
from unskew.data.dataset import Dataset
from unskew.runs import layout
from unskew.runs.record import Example

EXAMPLE_COUNT = 12
LARGEST_SIDE = 160


def keep_example(
    folder: Path, dataset: Dataset, pixels: Pixels, row: int, value: float, prediction: str | None = None
) -> Example:
    """Save a row's image, as the model saw it, in the run `folder`."""
    image = Image.fromarray(pixels[[row]][0])
    image.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
    (folder / layout.EXAMPLES).mkdir(exist_ok=True)
    image.save(folder / layout.EXAMPLES / f"{row}.png")
    return Example(
        file=f"{row}.png",
        path=dataset.rows["path"].iloc[row],
        label=dataset.rows["label"].iloc[row],
        attributes={str(name): values.iloc[row] for name, values in dataset.attributes.items()},
        prediction=prediction,
        value=value,
    )
