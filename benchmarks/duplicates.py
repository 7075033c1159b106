"""Plant resized and re-compressed copies among real images, and count the copies found and the other images joined.

    python -m benchmarks.duplicates nih-cxr mnist pacs ham10000 waterbirds cifar10

The thresholds were chosen with `--part tuning`. The default part has other images, and for X-rays other patients.
Only the weight of an image's coverage was chosen with the default part of MNIST too.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unskew.data.copies import NO_COPY, image_copies
from unskew.datasets.cifar10 import open_cifar10, read_pixels
from unskew.datasets.mnist import read_idx
from unskew.images.cache import check_images
from unskew.images.sources import ImageFiles

# The scale, and the JPEG quality or None for PNG.
CHANGES = ((0.5, None), (0.75, None), (1.5, None), (1, 75), (1, 50), (1, 30), (0.75, 75), (0.5, 75))
DATA = ("nih-cxr", "mnist", "pacs", "ham10000", "waterbirds", "cifar10")


def originals(name: str, part: str, most: int, folder: Path) -> list[Path]:
    root = Path(os.environ["UNSKEW_DATA"])
    if name in ("cifar10", "mnist"):
        if name == "cifar10":
            pixels = np.split(read_pixels(open_cifar10(root)), [50_000])[part == "tuning"]
        else:
            pixels = read_idx(root / "mnist" / f"{'t10k' if part == 'tuning' else 'train'}-images-idx3-ubyte.gz", 3)
        paths = [folder / f"original-{row}.png" for row in range(min(most, len(pixels)))]
        for path, image in zip(paths, pixels, strict=False):
            Image.fromarray(image).save(path)
        return paths
    if name in ("pacs", "ham10000"):
        paths = sorted(path for path in (root / name).rglob("*") if path.suffix in (".jpg", ".png"))
        return [path for row, path in enumerate(paths) if (row % 3 == 0) == (part == "tuning")][:most]
    table_path = next((root / name).rglob("metadata.csv"))
    table = pd.read_csv(table_path)
    tuning = table["patient_id" if name == "nih-cxr" else "img_id"] % 3 == 0
    chosen = table["path" if name == "nih-cxr" else "img_filename"][tuning == (part == "tuning")]
    return [table_path.parent / path for path in chosen[:most]]


def plant(paths: list[Path], folder: Path, copies: int, seed: int = 0) -> tuple[ImageFiles, np.ndarray]:
    """Return the images followed by changed copies of some of them, and the row of each copy's original."""
    files, sources = list(paths), np.random.default_rng(seed).permutation(len(paths))[:copies]
    for number, row in enumerate(sources):
        scale, quality = CHANGES[number % len(CHANGES)]
        image = Image.open(paths[row]).convert("RGB")
        resample = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS)[number % 3]
        files.append(folder / f"{number}.{'jpg' if quality else 'png'}")
        image.resize([round(side * scale) for side in image.size], resample).save(
            files[-1], quality=quality, compress_level=0
        )
    return ImageFiles(np.array([str(file) for file in files], dtype=object)), sources


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", choices=DATA)
    parser.add_argument("--part", choices=["tuning", "reported"], default="reported")
    parser.add_argument("--images", type=int, default=8000)
    parser.add_argument("--copies", type=int, default=320)
    options = parser.parse_args()
    for name in options.data:
        with tempfile.TemporaryDirectory() as folder:
            paths = originals(name, options.part, options.images, Path(folder))
            images, sources = plant(paths, Path(folder), options.copies)
            started = time.process_time()
            check = check_images(images)
            checked = time.process_time()
            ids = image_copies(check).similar
            searched = time.process_time()
        original_ids, copy_ids = np.split(ids, [len(paths)])
        recovered = (copy_ids == original_ids[sources]) & (copy_ids != NO_COPY)
        joined = pd.Series(original_ids).duplicated(keep=False) & (original_ids != NO_COPY)
        print(
            f"{name}: {len(paths):,} images, {recovered.sum()} of {len(sources)} copies found, {joined.sum()} "
            f"originals joined to another. CPU time: {checked - started:.1f} s to read, "
            f"{searched - checked:.1f} s to search."
        )
        for _, same in list(pd.Series(paths)[joined].groupby(original_ids[joined]))[:10]:
            print("  ", *same)


if __name__ == "__main__":
    main()
