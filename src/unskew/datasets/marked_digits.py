"""The demo's data: scikit-learn's digits, with a scanner's mark that predicts the label in the training split."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageChops, ImageDraw

from unskew.io.tables import write_table

TABLE = "digits.csv"
SIZE, DIGIT_SIZE = 64, 48
GRAIN = 24  # in gray levels
MARK = (48, 4, 59, 15)  # left, top, right and bottom pixel
INKS = {"amber": (0.6, 0.5, 0.3), "teal": (0.3, 0.55, 0.6)}
LABELS = ("0 to 4", "5 to 9")
SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}
ALIGNED = 0.95  # of the training rows; in validation and test, scanner and label are independent


def write_marked_digits(folder: Path) -> None:
    """Write PNG files and their table, as a user would have them.

    Scanner B leaves a white square in a corner, and scans most high digits. The other columns are harmless: `ink` is
    visible but unrelated to the label, `reader` follows the label but is invisible, and `weekday` is neither.
    """
    from sklearn.datasets import load_digits

    digits, generator = load_digits(), np.random.default_rng(0)
    count, high = len(digits.target), digits.target >= 5
    splits = generator.choice(list(SHARES), count, p=list(SHARES.values()))
    aligned = generator.random(count) < np.where(splits == "train", ALIGNED, 0.5)
    table = pd.DataFrame(
        {
            "path": [f"images/{row:04}.png" for row in range(count)],
            "label": np.array(LABELS)[high.astype(int)],
            "scanner": np.where(high == aligned, "B", "A"),
            "ink": generator.choice(list(INKS), count),
            "reader": np.where(high == (generator.random(count) < 0.75), "senior", "junior"),
            "weekday": generator.choice(["Mon", "Tue", "Wed", "Thu", "Fri"], count),
            "split": splits,
        }
    )
    (folder / "images").mkdir(parents=True)
    for path, strokes, ink, scanner in zip(table["path"], digits.images, table["ink"], table["scanner"], strict=True):
        digit = Image.fromarray(np.uint8(255 * strokes[..., None] / 16 * INKS[ink])).resize((DIGIT_SIZE, DIGIT_SIZE))
        # Without the paper's grain, one writer's digits are so alike that `scan` takes them for copies.
        paper = Image.fromarray(generator.integers(GRAIN, size=(16, 16), dtype=np.uint8)).resize((SIZE, SIZE))
        image = ImageChops.add(paper.convert("RGB"), digit.crop((0, -12, SIZE, SIZE - 12)))
        if scanner == "B":
            ImageDraw.Draw(image).rectangle(MARK, fill="white")
        image.save(folder / path)
    write_table(table, folder / TABLE)
