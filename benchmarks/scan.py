"""Check what `scan` flags among added columns whose nature is known, and time it beside `compare`.

    python -m benchmarks.scan waterbirds     the background among random, invisible and unrelated columns
    python -m benchmarks.scan nih-cxr        false flags when columns are constant within patients
    python -m benchmarks scan                the time

Waterbirds is encoded with the default encoder, which is quick only if its features are cached.
"""

import argparse
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import unskew
from benchmarks.timing import Ratio, seconds
from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets.opening import open_data
from unskew.datasets.published import benchmark_root
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.feedback import silenced
from unskew.images.cache import decode
from unskew.io.properties import measure_images
from unskew.results import Scan
from unskew.runs.initial_model import named_model


def random_columns(units: np.ndarray, generator: np.random.Generator, count: int = 20) -> pd.DataFrame:
    """Return columns with one random value per unit: numbers, and 2 to 40 categories of unequal frequency."""
    columns, size = {}, units.max() + 1
    for index in range(count):
        values = (None, 2, 3, 8, 40)[index % 5]
        drawn = generator.normal(size=size).round(3)
        if values:
            shares = generator.dirichlet(np.full(values, 2.0))
            drawn = generator.choice([f"value {number}" for number in range(values)], size, p=shares)
        columns[f"random_{index}"] = drawn[units]
    return pd.DataFrame(columns)


def decoys(dataset: Data, units: np.ndarray, generator: np.random.Generator) -> pd.DataFrame:
    """Return a noisy copy of the label, and a noisy copy of whether an image is bright for its class."""
    labels = dataset.rows["label"]
    brightness = measure_images(dataset.images).properties["image.brightness"]
    bright = brightness > brightness.groupby([labels, dataset.rows["split"]]).transform("median")
    flipped = (generator.random((units.max() + 1, 2)) < 0.1)[units]
    return pd.DataFrame({"invisible": (labels == labels[0]) ^ flipped[:, 0], "unrelated": bright ^ flipped[:, 1]})


def scanned(table: pd.DataFrame, **options: object) -> Scan:
    with tempfile.TemporaryDirectory() as folder, silenced():
        return unskew.scan(table, out=folder, no_images=True, **options)


def flags(name: str, model: str | None, seeds: int) -> None:
    given = {"data": name}
    if name == "nih-cxr":
        table = benchmark_root(DataSettings(data=name)) / name / "metadata.csv"
        given = {"data": str(table), "label": "no_finding", "unit": "patient_id"}
    dataset = open_data(DataSettings.parse(given))
    unit = "unit" if name == "nih-cxr" else None
    units = pd.factorize(dataset.rows[unit or "path"])[0]
    generator = np.random.default_rng(seeds)
    added = [dataset.attributes, dataset.others, random_columns(units, generator), decoys(dataset, units, generator)]
    found = scanned(pd.concat([dataset.rows, *added], axis=1), root=dataset.root, unit=unit, model=model)
    for rank, one in enumerate(found.candidates, start=1):
        if one.flagged or not one.name.startswith("random"):
            print(f"{rank:3} {one.name:20} {one.association:.3f} {one.detectability or np.nan:.3f}", one.flagged)

    encoder = named_model(model, None, 0, lambda: 64).encoder
    images = CachedImages(decode(dataset.images, encoder.image_size))
    options = {"features": extract_features(encoder, images, Hardware.start(HardwareSettings())), "unit": unit}
    rows, false = dataset.rows.drop(columns="path"), {"random columns": 0, "invisible": 0, "unrelated": 0}
    for generator in map(np.random.default_rng, range(seeds)):
        noise = pd.concat([rows, random_columns(units, generator)], axis=1)
        false["random columns"] += any(one.flagged for one in scanned(noise, **options).candidates)
        for one in scanned(pd.concat([noise, decoys(dataset, units, generator)], axis=1), **options).candidates:
            if one.name in false:
                false[one.name] += one.flagged
    print(f"Seeds with a flag, of {seeds}:", ", ".join(f"{kind} {count}" for kind, count in false.items()))


def speed(hardware: Hardware) -> Iterator[Ratio]:
    """Time both commands on all of Waterbirds, split 60/20/20 so that most images are scanned."""
    dataset = open_data(DataSettings(data="waterbirds"))
    noise = random_columns(np.arange(len(dataset)), np.random.default_rng(0), 19)
    table = pd.concat([dataset.rows[["path", "label"]], dataset.attributes, noise], axis=1)
    with tempfile.TemporaryDirectory() as folder, silenced():
        options = {"root": dataset.root, "out": Path(folder), "overwrite": True}

        def first_scan() -> None:
            with patch("unskew.io.properties._FORMAT", uuid.uuid4().hex):  # so the images are measured again
                unskew.scan(table, **options)

        rivals = {
            "compare": lambda: unskew.compare(table, attributes="background", **options),
            "a first scan": first_scan,
            "a later scan": lambda: unskew.scan(table, **options),
        }
        times = seconds(rivals, rounds=1, warm=False)
    for name in list(rivals)[1:]:
        yield Ratio(
            f"{name} of {len(table):,} images and 20 columns", "compare", times[name], times["compare"], "seconds"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", choices=["waterbirds", "nih-cxr"])
    parser.add_argument("--model")
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    flags(arguments.data, arguments.model, arguments.seeds)
