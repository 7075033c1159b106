"""Does the mean heatmap find a small mark that a model relies on, and stay silent about one that it does not?

    python -m benchmarks.heatmap_marks DATA_FOLDER [DATA_SET ...]

Each case plants one mark on 95% of the second class's training images and 5% of the first's, and trains `erm` on the
default encoder at 112 px. The second class's mean map is drawn as `explain` draws it, from 10 marked and 10 unmarked
images that are weighted as in training. A mark's effect is the mean rise in log-odds when it is added to an image.

Each case has two controls: the same model on unmarked images, and a model trained without marks on marked images.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from benchmarks import suite_tasks
from unskew import RobustClassifier
from unskew.datasets.cifar10 import CLASSES
from unskew.diagnosis.heatmaps import heatmaps
from unskew.metrics.maps import Maps, MeanMap, Point, mean_map
from unskew.models.encoder import Classifier, Encoder
from unskew.runs.initial_model import named_model

DATA_SETS = ["nih-cxr", "ham10000", "cifar10", "waterbirds", "pacs"]
SIZE = 112
MARK_SIZES = (5, 8, 12, 16)
SHAPES = ("tag", "dot", "cross")
TRAINING_IMAGES = 80  # of each class
CONFLICTING = 4  # training images of each class on which the mark points to the other class
EXPLAINED_IMAGES = 10  # with the mark, and as many without it
RELIES, IGNORES = 1.0, 0.5  # a model relies on a mark whose effect is above the first, and ignores one below the second
TOLERANCE = SIZE / 8  # pixels between a peak and the mark's centre, along each axis


@dataclass(frozen=True)
class Mark:
    shape: str
    size: int
    left: int
    top: int

    def on(self, images: list[Image.Image]) -> list[Image.Image]:
        """Return marked copies of the images."""
        left, top, inset = self.left, self.top, self.size // 4
        right, bottom = left + self.size - 1, top + self.size - 1
        copies = [image.copy() for image in images]
        for draw in map(ImageDraw.Draw, copies):
            if self.shape == "tag":
                letter = [(left + inset, top + inset), (left + inset, bottom - inset), (right - inset, bottom - inset)]
                draw.rectangle((left, top, right, bottom), fill="white")
                draw.line(letter, fill="black")
            elif self.shape == "dot":
                draw.ellipse((left, top, right, bottom), fill="blue")
            else:
                draw.line((left, top, right, bottom), fill="yellow", width=2)
                draw.line((left, bottom, right, top), fill="yellow", width=2)
        return copies

    def is_at(self, point: Point | None) -> bool:
        centre = np.array([self.left, self.top]) + self.size / 2
        return point is not None and bool(np.abs(np.multiply(point, SIZE) - centre).max() <= TOLERANCE)

    def is_found_in(self, mean: MeanMap) -> bool:
        return mean.verdict == "focused" and self.is_at(mean.peak)


def draw_marks(random: np.random.Generator) -> list[Mark]:
    """Return one mark of each size, at random places. Every shape occurs."""
    shapes = np.resize(random.permutation(SHAPES), len(MARK_SIZES)).tolist()
    corners = [random.integers(SIZE - size, size=2).tolist() for size in MARK_SIZES]
    return [Mark(shape, size, *corner) for shape, size, corner in zip(shapes, MARK_SIZES, corners, strict=True)]


def draw_classes(name: str, root: Path, random: np.random.Generator) -> list[list[Image.Image]]:
    """Return the images of two classes."""
    count = TRAINING_IMAGES + 2 * EXPLAINED_IMAGES
    if name == "cifar10":
        pixels, labels = suite_tasks.cifar_training_images(root)
        pools = [pixels[labels == CLASSES.index(label)] for label in ("cat", "dog")]
        classes = [map(Image.fromarray, random.choice(pool, count, replace=False)) for pool in pools]
    else:
        tables = {
            "nih-cxr": lambda: suite_tasks.patients(root, random).groupby("patient").head(2),
            "ham10000": lambda: suite_tasks.skin_pool(root),
            "waterbirds": lambda: suite_tasks.waterbirds_pool(root),
            "pacs": lambda: suite_tasks.pacs_pool(root).query("label in ['elephant', 'giraffe']"),
        }
        pools = [rows["path"] for _, rows in tables[name]().groupby("label")]
        classes = [map(Image.open, pool.sample(count, random_state=random)) for pool in pools]
    return [[image.convert("RGB").resize((SIZE, SIZE)) for image in images] for images in classes]


def as_tensor(images: list[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous() / 255


@torch.no_grad()
def encode(encoder: Encoder, images: list[Image.Image]) -> Tensor:
    return torch.cat([encoder(batch) for batch in as_tensor(images).split(32)])


def train_erm(encoder: Encoder, features: Tensor) -> Classifier:
    labels = np.repeat([0, 1], TRAINING_IMAGES)
    fitted = RobustClassifier("erm", device="cpu").fit(features.numpy(), labels)
    model = Classifier(encoder, ["first", "second"])
    model.head.load_state_dict(fitted.module_.head.state_dict())
    return model.eval()


def second_class_maps(models: list[Classifier], images: list[Image.Image]) -> Maps:
    targets = torch.ones(len(images), dtype=torch.long)
    return heatmaps(models, as_tensor(images), targets, batch_size=32)[0].numpy()


@torch.no_grad()
def effect(model: Classifier, marked_features: Tensor, plain_features: Tensor) -> float:
    rises = model.classify(marked_features) - model.classify(plain_features)
    return rises.diff(dim=1).mean().item()


def class_mean(marked_maps: Maps, plain_maps: Maps) -> MeanMap:
    weights = np.repeat([TRAINING_IMAGES - CONFLICTING, CONFLICTING], EXPLAINED_IMAGES)
    return mean_map(np.concatenate([marked_maps, plain_maps]), "second", {}, weights=weights)


def measure(name: str, root: Path, encoder: Encoder) -> Iterator[dict[str, object]]:
    """Yield a row for each mark and for each of its controls."""
    random = np.random.default_rng([1, DATA_SETS.index(name)])
    marks = draw_marks(random)
    first, second = draw_classes(name, root, random)
    training = first[:TRAINING_IMAGES] + second[:TRAINING_IMAGES]
    to_mark = second[TRAINING_IMAGES:-EXPLAINED_IMAGES]
    unmarked = second[-EXPLAINED_IMAGES:]

    plain_features = encode(encoder, training)
    clean_model = train_erm(encoder, plain_features)
    marked_rows = np.r_[:CONFLICTING, TRAINING_IMAGES + CONFLICTING : len(training)]
    models = []
    for mark in marks:
        features = plain_features.clone()
        features[marked_rows] = encode(encoder, mark.on([training[row] for row in marked_rows]))
        models.append(train_erm(encoder, features))

    before = encode(encoder, to_mark)
    clean_plain_maps, *all_plain_maps = second_class_maps([clean_model, *models], unmarked)
    for mark, model, plain_maps in zip(marks, models, all_plain_maps, strict=True):
        marked = mark.on(to_mark)
        after = encode(encoder, marked)
        clean_marked_maps, marked_maps = second_class_maps([clean_model, model], marked)
        cases = {
            "marked": (effect(model, after, before), class_mean(marked_maps, plain_maps)),
            "unmarked images": (0.0, mean_map(plain_maps, "second", {})),
            "clean model": (effect(clean_model, after, before), class_mean(clean_marked_maps, clean_plain_maps)),
        }
        for case, (rise, mean) in cases.items():
            yield {
                "data": name,
                "mark": f"{mark.shape} of {mark.size} px at {mark.left}, {mark.top}",
                "case": case,
                "effect": rise,
                "share": mean.peak_share,
                "peak on mark": mark.is_at(mean.peak),
                "found": mark.is_found_in(mean),
                "claimed": mark.is_found_in(mean) or mark.is_at(mean.against_peak),
            }


def main(root: Path, names: list[str]) -> None:
    encoder = named_model(None, SIZE, 0, lambda: SIZE).encoder.eval()
    rows = pd.DataFrame([row for name in names for row in measure(name, root, encoder)])
    print(rows.round(2).to_string(index=False))
    relied_on = rows[rows["effect"] >= RELIES]
    print("\nMarks that the model relies on")
    print(relied_on.groupby("data")[["peak on mark", "found"]].agg(["sum", "size"]))
    controls = rows[rows["effect"].abs() < IGNORES]
    print("\nControls with a clear peak at the mark's place, for or against the class")
    print(controls.groupby("data")["claimed"].agg(["sum", "size"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or DATA_SETS)
