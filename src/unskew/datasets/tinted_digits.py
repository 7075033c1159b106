"""The demo's data: scikit-learn's digits, tinted so that colour predicts the label in the training split."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.data.tables import write_table

TABLE = "digits.csv"
TINTS = {"red": (1.0, 0.25, 0.2), "blue": (0.2, 0.45, 1.0)}
LABELS = ("0 to 4", "5 to 9")
SHARES = {"train": 0.6, "validation": 0.2, "test": 0.2}
ALIGNED = 0.97  # of the training rows; in validation and test, tint and label are independent


def write_tinted_digits(folder: Path) -> None:
    """Write PNG files and their table, as a user would have them. Low digits are red, and high ones blue."""
    from sklearn.datasets import load_digits

    digits, generator = load_digits(), np.random.default_rng(0)
    count = len(digits.target)
    splits = generator.choice(list(SHARES), count, p=list(SHARES.values()))
    high = digits.target >= 5
    aligned = generator.random(count) < np.where(splits == "train", ALIGNED, 0.5)
    tints = np.where(high == aligned, "blue", "red")
    paths = [f"images/{row:04}.png" for row in range(count)]
    (folder / "images").mkdir(parents=True)
    for path, ink, tint in zip(paths, digits.images / 16, tints, strict=True):
        Image.fromarray(np.uint8(255 * ink[..., None] * TINTS[tint])).save(folder / path)
    labels = np.array(LABELS)[high.astype(int)]
    write_table(pd.DataFrame({"path": paths, "label": labels, "tint": tints, "split": splits}), folder / TABLE)
