"""Plant resized and re-compressed copies across splits, and count those that `scan` finds and its false pairs.

    python -m benchmarks.duplicates nih-cxr waterbirds cifar10

The thresholds were chosen with `--part tuning`. The default part has other images, and for X-rays other patients.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.data.properties import measure_images
from unskew.data.sources import ImageFiles
from unskew.datasets.cifar10 import open_cifar10, read_pixels
from unskew.explanations.duplicates import near_duplicates

# The scale, and the JPEG quality or None for PNG.
CHANGES = ((0.5, None), (0.75, None), (1.5, None), (1, 75), (1, 50), (1, 30), (0.75, 75), (0.5, 75))


def originals(name: str, part: str, most: int, folder: Path) -> list[Path]:
    if name == "cifar10":
        pixels = read_pixels(open_cifar10(Path(os.environ["UNSKEW_DATA"])))[50_000 * (part == "tuning") :][:most]
        for row, image in enumerate(pixels):
            Image.fromarray(image).save(folder / f"original-{row}.png")
        return [folder / f"original-{row}.png" for row in range(len(pixels))]
    root = Path(os.environ["UNSKEW_DATA"]) / name
    table_path = next(root.rglob("metadata.csv"))
    table = pd.read_csv(table_path)
    tuning = table["patient_id" if name == "nih-cxr" else "img_id"] % 3 == 0
    paths = table["path" if name == "nih-cxr" else "img_filename"][tuning == (part == "tuning")]
    return [table_path.parent / path for path in paths[:most]]


def plant(paths: list[Path], folder: Path, copies: int, seed: int = 0) -> tuple[ImageFiles, np.ndarray, set]:
    """Split the images at random, so that one patient's X-rays meet, and add changed copies to the test split."""
    generator = np.random.default_rng(seed)
    splits = generator.choice(["train", "validation", "test"], len(paths), p=[0.6, 0.2, 0.2]).tolist()
    files, planted = list(paths), set()
    for number, row in enumerate(generator.permutation(np.flatnonzero(np.array(splits) == "train"))[:copies]):
        scale, quality = CHANGES[number % len(CHANGES)]
        image = Image.open(paths[row]).convert("RGB")
        resample = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)[number % 3]
        files.append(folder / f"{number}.{'jpg' if quality else 'png'}")
        image.resize([round(side * scale) for side in image.size], resample).save(
            files[-1], quality=quality, compress_level=0
        )
        splits.append("test")
        planted.add((int(row), len(files) - 1))
    return ImageFiles(np.array([str(file) for file in files], dtype=object)), np.array(splits), planted


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", choices=["nih-cxr", "waterbirds", "cifar10"])
    parser.add_argument("--part", choices=["tuning", "reported"], default="reported")
    parser.add_argument("--images", type=int, default=8000)
    parser.add_argument("--copies", type=int, default=320)
    options = parser.parse_args()
    for name in options.data:
        with tempfile.TemporaryDirectory() as folder:
            paths = originals(name, options.part, options.images, Path(folder))
            images, splits, planted = plant(paths, Path(folder), options.copies)
            pairs = near_duplicates(measure_images(images), splits)
        found = {(min(pair.row, pair.other), max(pair.row, pair.other)) for pair in pairs}
        print(f"{name}: {len(paths):,} images, {len(found & planted)} of {len(planted)} copies found, ", end="")
        print(f"{len(found - planted)} other pairs")
        for pair in sorted(found - planted):
            print("  ", *images.paths[list(pair)])


if __name__ == "__main__":
    main()
