"""How well `discover` finds and names known slices, and how often it confirms one where there is none.

    python -m benchmarks.slices planted RUN    RUN is `unskew train` on the table of `benchmarks.planted`
    python -m benchmarks.slices words RUN      RUN is `unskew train waterbirds --blind`
    python -m benchmarks.slices marks ROOT     ROOT holds nih-cxr/
    python -m benchmarks.slices false ROOT     ROOT holds nih-cxr/, mnist/ and cifar10/

`marks` and `false` repeat the search many times in memory, with logistic regression as the model and no heatmaps.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale

import unskew
from benchmarks.planted import IMAGES_PER_PATIENT, SIZE, SPLIT_SHARES, with_mark
from unskew.data.dataset import Data
from unskew.datasets.cifar10 import open_cifar10, read_pixels
from unskew.datasets.mnist import open_mnist, tint
from unskew.diagnosis.measurements import MeasuredImages
from unskew.diagnosis.slices import SearchData, confirming_half, find_slices
from unskew.engine.features import extract_features
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.files import digest
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.io.properties import image_properties
from unskew.metrics.slices import Outcomes
from unskew.runs.initial_model import named_model

FIRST_SEED = 1000  # the search's constants were chosen with lower seeds
PURITY = 0.9  # a slice is the mark's if this share of its images goes against the mark
# Words for the places that Waterbirds' backgrounds come from: bamboo and broadleaf forests, oceans and lakes.
SCENERY = {
    "land": {"forest", "trees", "jungle", "branches", "leaves", "bushes"},
    "water": {"sea", "beach", "waves", "lake", "river", "harbour"},
}
# The share of images with the mark: of the sick and the healthy in training, and then in validation.
MARKED = {
    "70% of one class": (0.7, 0, 0.7, 0),
    "90% and 10%": (0.9, 0.1, 0.9, 0.1),
    "90% and 10% in training, 70% and 30% in validation": (0.9, 0.1, 0.7, 0.3),
    "half of each class": (0.5, 0.5, 0.5, 0.5),
}


def discovered(run, **options):
    """Return each slice of a run with its rows."""
    with tempfile.TemporaryDirectory() as folder:
        found = unskew.discover(run, out=Path(folder, "slices"), no_images=True, **options)
        rows = pd.read_csv(found.folder / "splits.csv", dtype=str)
    return [(one, rows[rows["slice"] == one.id]) for one in found.slices]


def planted(run):
    for seed in range(5):
        for one, rows in discovered(run, seed=seed):
            purity = (rows["mark"] == "yes").eq(rows["label"] == "healthy").mean()
            print(f"seed {seed}: {one.label}, p = {one.p_value:.2g}, {purity:.0%} against the mark, {one.rule}")


def words(run):
    for one, rows in discovered(run, describe=True)[:2]:
        shares = rows["background"].value_counts(normalize=True)
        named = bool(SCENERY[shares.index[0]] & set(one.words[:5]))
        print(f"{len(rows)} of {one.label}, {shares.iloc[0]:.0%} on {shares.index[0]}, {named=}: {one.words}")


def marks(root, seeds=30):
    images, table = xrays(root)
    source = as_source([*images, *map(with_mark, images)])
    encoder = named_model(None, None, 0, lambda: SIZE).encoder
    pixels = decode(source, encoder.image_size)
    features = extract_features(encoder, CachedImages(pixels), Hardware.start(HardwareSettings())).numpy()
    measured = MeasuredImages.of(image_properties(source), pixels)
    sick, units = 1 - table["no_finding"].to_numpy(), pd.factorize(table["patient_id"])[0]
    for name, shares in MARKED.items():
        counts = Counter()
        for seed in range(seeds):
            random = np.random.default_rng(FIRST_SEED + seed)
            split = random.choice(list(SPLIT_SHARES), p=list(SPLIT_SHARES.values()), size=units.max() + 1)[units]
            train = split == "train"
            marked = random.random(len(sick)) < np.take(shares, 2 * ~train + 1 - sick)
            rows = np.arange(len(sick)) + len(sick) * marked
            own = scale(features[rows].astype(float))
            scores = LogisticRegression(C=0.01).fit(own[train], sick[train]).decision_function(own)
            for kind, given in (("features", None), ("measurements", replace(measured, values=measured.values[rows]))):
                slices = confirmed(own, sick, scores, units, split, given)
                counts[f"{kind}: any slice"] += bool(slices)
                counts[f"{kind}: the mark's"] += any(np.mean((marked != sick)[one]) >= PURITY for one in slices)
        print(f"{name}, of {seeds} seeds: {dict(counts)}", flush=True)


def false(root, seeds=50):
    images, table = xrays(root)
    sets = {"X-rays, AP or PA": (images, table["view"] == "AP", pd.factorize(table["patient_id"])[0])}
    mnist, cifar = open_mnist(Path(root)), open_cifar10(Path(root))
    for name, pixels, labels, pair in (
        ("MNIST, 0 or 1", tint(mnist, [(255, 255, 255)], 0 * mnist.digits), mnist.digits, (0, 1)),
        ("CIFAR-10, frog or ship", read_pixels(replace(cifar, files=cifar.files[:1])), cifar.classes, (6, 8)),
    ):
        rows = np.flatnonzero(np.isin(labels, pair))[:1000]
        sets[name] = [Image.fromarray(one) for one in pixels[rows]], labels[rows] == pair[1], np.arange(len(rows))
    for name, (images, truth, units) in sets.items():
        source, truth, counts = as_source(images), np.asarray(truth), Counter()
        measured = MeasuredImages.of(image_properties(source), decode(source, images[0].width))
        features = scale(decode(source, 8)[np.arange(len(images))].reshape(len(images), -1).astype(float))
        for seed in range(seeds):
            random = np.random.default_rng(FIRST_SEED + seed)
            noisy, unrelated = truth ^ (random.random(len(truth)) < 0.1), random.random(len(truth)) < 0.5
            perfect = (2 * truth - 1) * random.uniform(1, 3, len(truth))
            model, folds = LogisticRegression(C=0.01), GroupKFold(5)
            fitted = cross_val_predict(model, features, unrelated, groups=units, cv=folds, method="decision_function")
            for kind, labels, scores in (("wrong labels", noisy, perfect), ("random labels", unrelated, fitted)):
                split = np.full(len(truth), "validation")
                counts[kind] += bool(confirmed(features, labels.astype(int), scores, units, split, measured))
        print(f"{name}, of {seeds} seeds: {dict(counts)}", flush=True)


def xrays(root):
    table = pd.read_csv(Path(root, "nih-cxr/metadata.csv")).groupby("patient_id").head(IMAGES_PER_PATIENT)
    return [Image.open(Path(root, "nih-cxr", path)).convert("L").resize((SIZE, SIZE)) for path in table["path"]], table


def as_source(images):
    pixels = np.stack([image.convert("RGB") for image in images])
    return ImageArray(digest(pixels.tobytes()), lambda: pixels, np.arange(len(pixels)))


def confirmed(features, labels, scores, units, split, measured):
    """Search the validation rows, and return a mask of each confirmed slice."""
    frame = pd.DataFrame({"split": split})
    rows = Outcomes(
        np.float32(features), labels, np.float32(np.c_[0 * scores, scores]), units, measured and measured.values
    )
    training = split == "train" if (split == "train").any() else None
    dataset = Data(name="", rows=frame, attributes=frame[[]], others=frame[[]], images=None, root=None)
    data = SearchData(dataset, ["0", "1"], rows, split == "validation", training, measured)
    confirming = confirming_half(rows.units, rows.labels, data.searched, 0)
    return [one.members for one in find_slices(data, confirming) if one.result.confirmed]


if __name__ == "__main__":
    {"planted": planted, "words": words, "marks": marks, "false": false}[sys.argv[1]](sys.argv[2])
