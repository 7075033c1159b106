"""Chest X-rays with a planted shortcut: a small side marker that most training images of one class carry.

    python -m benchmarks.planted NIH_FOLDER OUT_FOLDER

NIH_FOLDER holds `metadata.csv` (path, patient_id, no_finding) and images of the NIH ChestX-ray14 collection.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

SIZE = 64
MARK = (50 / SIZE, 6 / SIZE, 58 / SIZE, 14 / SIZE)  # left, top, right and bottom, as fractions of the image
IMAGES_PER_PATIENT = 3
SPLIT_SHARES = {"train": 0.48, "validation": 0.36, "test": 0.16}  # of the patients
ALIGNED = {"train": 0.9, "validation": 0.7, "test": 0.7}  # the share of rows where the mark gives the label away


def with_mark(image: Image.Image) -> Image.Image:
    """Return a copy with a white tag, which holds a black L, near the top right corner."""
    marked = image.copy()
    left, top, right, bottom = (round(edge * SIZE) for edge in MARK)
    draw = ImageDraw.Draw(marked)
    draw.rectangle((left, top, right - 1, bottom - 1), fill="white")
    draw.line([(left + 2, top + 1), (left + 2, bottom - 3), (right - 3, bottom - 3)], fill="black")
    return marked


def write_planted(source: Path, folder: Path, seed: int = 0) -> Path:
    """Write the images and `table.csv` (path, label, mark, patient, split), and return the table's path."""
    random = np.random.default_rng(seed)
    rows = pd.read_csv(source / "metadata.csv").groupby("patient_id").head(IMAGES_PER_PATIENT)
    patients = random.permutation(rows["patient_id"].unique())
    cuts = np.cumsum(list(SPLIT_SHARES.values()))[:-1] * len(patients)
    splits = {
        patient: split
        for split, some in zip(SPLIT_SHARES, np.split(patients, cuts.astype(int)), strict=True)
        for patient in some
    }
    table = pd.DataFrame(
        {
            "path": rows["path"],
            "label": np.where(rows["no_finding"], "healthy", "sick"),
            "mark": "no",
            "patient": rows["patient_id"],
            "split": rows["patient_id"].map(splits),
        }
    )
    for (split, label), group in table.groupby(["split", "label"]):
        share = ALIGNED[split] if label == "sick" else 1 - ALIGNED[split]
        table.loc[random.permutation(group.index)[: round(share * len(group))], "mark"] = "yes"
    for path, mark in zip(table["path"], table["mark"], strict=True):
        image = Image.open(source / path).convert("L").resize((SIZE, SIZE))
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (with_mark(image) if mark == "yes" else image).save(folder / path)
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


if __name__ == "__main__":
    print(write_planted(Path(sys.argv[1]), Path(sys.argv[2])))
