"""The tasks on which the recommended model is judged, each drawn at random from public data.

A task's validation rows are distributed as its training rows are, as a user's would be. No task uses the official test
images of Waterbirds, CIFAR-10 or MNIST.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.planted import with_mark
from unskew.datasets import cifar10, frost, marked_digits, mnist
from unskew.datasets.corruptions import corrupt, corruptions
from unskew.files import cache_entry, cache_folder

VALIDATION_SHARE = 0.25  # of the rows outside the test split
MALIGNANT = ["akiec", "bcc", "mel"]

Random = np.random.Generator
Sizes = Callable[[pd.DataFrame], tuple[int, int]]  # maps a group's rows to its numbers of training and test rows


@dataclass(frozen=True)
class Task:
    """`draw` returns a table with the columns path, label, split, the attributes and perhaps patient."""

    draw: Callable[[Path, Random], pd.DataFrame]
    image_size: int
    has_shortcut: bool = True
    attributes: tuple[str, ...] = ("attribute",)


def sample(pool: pd.DataFrame, sizes: Sizes, random: Random) -> pd.DataFrame:
    """Draw each group's test rows and its other rows from the pool, and make a share of the others validation rows."""
    parts = []
    for _, group in pool.groupby(list(pool.columns.drop("path"))):
        training_count, test_count = sizes(group)
        shuffled = group.sample(frac=1, random_state=random)
        training = shuffled[:training_count]
        is_validation = random.random(len(training)) < VALIDATION_SHARE
        parts.append(training.assign(split=np.where(is_validation, "validation", "train")))
        parts.append(shuffled[training_count:][:test_count].assign(split="test"))
    return pd.concat(parts).sample(frac=1, random_state=random).reset_index(drop=True)


def by_counts(pool: pd.DataFrame, counts: dict[tuple[str, str], tuple[int, int]], random: Random) -> pd.DataFrame:
    return sample(pool, lambda group: counts[group["label"].iloc[0], group["attribute"].iloc[0]], random)


@cache
def pacs_pool(root: Path) -> pd.DataFrame:
    files = sorted((root / "pacs").glob("*/*/*"))
    rows = [(str(file), file.parent.name, file.parent.parent.name) for file in files]
    return pd.DataFrame(rows, columns=["path", "label", "attribute"])


def pacs(root: Path, random: Random) -> pd.DataFrame:
    """95% of each class is in the style that it has most images of."""
    pool = pacs_pool(root)
    main_style = pool.groupby("label")["attribute"].agg(lambda styles: styles.mode()[0])

    def sizes(group: pd.DataFrame) -> tuple[int, int]:
        is_main = group["attribute"].iloc[0] == main_style[group["label"].iloc[0]]
        return (190 if is_main else 3), 60

    return sample(pool, sizes, random)


def pacs_even(root: Path, random: Random) -> pd.DataFrame:
    return sample(pacs_pool(root), lambda _: (50, 60), random)


@cache
def waterbirds_pool(root: Path) -> pd.DataFrame:
    folder = root / "waterbirds" / "waterbird_complete95_forest2water2"
    rows = pd.read_csv(folder / "metadata.csv").query("split < 2")
    return pd.DataFrame(
        {
            "path": f"{folder}/" + rows["img_filename"],
            "label": rows["y"].map({0: "landbird", 1: "waterbird"}),
            "attribute": rows["place"].map({0: "land", 1: "water"}),
        }
    )


def waterbirds(training: tuple[int, ...], test: tuple[int, ...] = (467, 466, 133, 133)) -> Callable:
    """Return a task with these numbers of landbirds on land and on water, and then of waterbirds."""
    groups = [(label, place) for label in ("landbird", "waterbird") for place in ("land", "water")]
    counts = dict(zip(groups, zip(training, test, strict=True), strict=True))
    return lambda root, random: by_counts(waterbirds_pool(root), counts, random)


def wrong_labels(root: Path, random: Random) -> pd.DataFrame:
    """Half of Waterbirds, with the wrong label on a tenth of the rows outside the test split."""
    table = waterbirds((1749, 92, 28, 528))(root, random)
    flipped = (table["split"] != "test") & (random.random(len(table)) < 0.1)
    table.loc[flipped, "label"] = table.loc[flipped, "label"].map({"landbird": "waterbird", "waterbird": "landbird"})
    return table


@cache
def skin_pool(root: Path) -> pd.DataFrame:
    rows = pd.read_csv(root / "ham10000" / "metadata.csv")
    return pd.DataFrame(
        {
            "path": f"{root}/ham10000/images/" + rows["image_id"] + ".jpg",
            "label": np.where(rows["dx"].isin(MALIGNANT), "malignant", "benign"),
            "attribute": rows["dataset"],
        }
    )


def skin(root: Path, random: Random) -> pd.DataFrame:
    """A natural shortcut: one collection is almost all benign."""
    return sample(skin_pool(root), lambda group: (round(0.6 * len(group)), len(group)), random)


def patients(root: Path, random: Random) -> pd.DataFrame:
    """Chest X-rays with several images of a patient. The view is a natural, weak shortcut."""
    rows = pd.read_csv(root / "nih-cxr" / "metadata.csv")
    names = rows["patient_id"].unique()
    splits = pd.Series(random.choice(["train", "validation", "test"], len(names), p=[0.45, 0.15, 0.4]), names)
    return pd.DataFrame(
        {
            "path": f"{root}/nih-cxr/" + rows["path"],
            "label": np.where(rows["no_finding"], "healthy", "sick"),
            "attribute": rows["view"],
            "patient": rows["patient_id"],
            "split": rows["patient_id"].map(splits),
        }
    )


def generated(name: str, make: Callable[[Random], tuple[pd.DataFrame, list[Image.Image]]]) -> pd.DataFrame:
    """Return a pool whose images `make` draws once, into the cache."""

    def build(folder: Path) -> None:
        rows, images = make(np.random.default_rng(0))
        for number, image in enumerate(images):
            image.save(folder / f"{number}.png")
        rows.to_csv(folder / "rows.csv", index=False)

    folder = cache_entry(cache_folder("suite") / name, build)
    rows = pd.read_csv(folder / "rows.csv")
    return rows.assign(path=[str(folder / f"{number}.png") for number in range(len(rows))])


@cache
def marked_pool(root: Path) -> pd.DataFrame:
    def make(random: Random) -> tuple[pd.DataFrame, list[Image.Image]]:
        rows = skin_pool(root).query("attribute in ['rosendahl', 'vidir_modern']")
        rows = rows.groupby("label").sample(800, random_state=random)
        rows["attribute"] = np.resize(["mark", "no mark"], len(rows))
        images = [Image.open(path) for path in rows["path"]]
        images[::2] = map(with_mark, images[::2])
        return rows.drop(columns="path"), images

    return generated("marked", make)


def mark(following: int, conflicting: int) -> Callable:
    """Return a task on skin images, with this many rows of each class on which a planted mark tells the label."""

    def sizes(group: pd.DataFrame) -> tuple[int, int]:
        follows = (group["label"].iloc[0] == "malignant") == (group["attribute"].iloc[0] == "mark")
        return (following if follows else conflicting), 160

    return lambda root, random: sample(marked_pool(root), sizes, random)


@cache
def cifar_training_images(root: Path) -> tuple[np.ndarray, np.ndarray]:
    cifar = cifar10.open_cifar10(root)
    return cifar10.read_pixels(cifar)[: cifar.train_rows], cifar.classes[: cifar.train_rows]


@cache
def tinted_and_marked_pool(root: Path) -> pd.DataFrame:
    def make(_: Random) -> tuple[pd.DataFrame, list[Image.Image]]:
        pixels, classes = cifar_training_images(root)
        rows, images = [], []
        for label in ("cat", "dog"):
            for number, image in enumerate(pixels[classes == cifar10.CLASSES.index(label)][-1600:]):
                is_warm, has_mark = number % 2, number // 2 % 2
                gains = [1, 0.9, 0.75] if is_warm else [0.75, 0.9, 1]
                tinted = Image.fromarray((image * gains).astype(np.uint8)).resize((64, 64))
                images.append(with_mark(tinted) if has_mark else tinted)
                rows.append((label, "warm" if is_warm else "cold", "yes" if has_mark else "no"))
        return pd.DataFrame(rows, columns=["label", "tint", "mark"]), images

    return generated("tinted-and-marked", make)


def two_shortcuts(root: Path, random: Random) -> pd.DataFrame:
    """Cats and dogs. A tint and a mark each tell the label for about 93% of the rows."""

    def sizes(group: pd.DataFrame) -> tuple[int, int]:
        label, tint, has_mark = group.iloc[0][["label", "tint", "mark"]]
        followed = ((label == "dog") == (tint == "warm")) + ((label == "dog") == (has_mark == "yes"))
        return (2, 22, 300)[followed], 100

    return sample(tinted_and_marked_pool(root), sizes, random)


@cache
def corrupted_pool(root: Path) -> pd.DataFrame:
    def make(random: Random) -> tuple[pd.DataFrame, list[Image.Image]]:
        pixels, classes = cifar_training_images(root)
        files = frost.find_photographs(root, root / "cifar10")
        by_name = corruptions([frost.read_photograph(file, cifar10.SIZE) for file in files])
        rows, images = [], []
        for class_index, label in enumerate(cifar10.CLASSES):
            counts = np.where(np.arange(len(by_name)) == class_index, 1455, 38)
            parts = np.split(pixels[classes == class_index][: counts.sum()], counts.cumsum()[:-1])
            for part, (name, corruption) in zip(parts, by_name.items(), strict=True):
                images += map(Image.fromarray, corrupt(part, corruption, random))
                rows += [(label, name)] * len(part)
        return pd.DataFrame(rows, columns=["label", "attribute"]), images

    return generated("corrupted", make)


def corrupted_cifar10(root: Path, random: Random) -> pd.DataFrame:
    """About 15,000 images, of which 95% have their class's corruption."""
    return sample(corrupted_pool(root), lambda group: (len(group) - 30, 30), random)


def scanned_digits(root: Path, random: Random) -> pd.DataFrame:
    """The digits of `unskew demo`. Its training rows also supply the validation rows, and its other rows test."""
    folder = cache_entry(cache_folder("suite") / "scanned-digits", marked_digits.write_marked_digits)
    rows = pd.read_csv(folder / marked_digits.TABLE)
    splits = np.where(random.random(len(rows)) < VALIDATION_SHARE, "validation", "train")
    return pd.DataFrame(
        {
            "path": f"{folder}/" + rows["path"],
            "label": rows["label"],
            "attribute": rows["scanner"],
            "split": np.where(rows["split"] == "train", splits, "test"),
        }
    )


@cache
def colored_pool(root: Path, classes: int) -> pd.DataFrame:
    """Digits in two or ten classes, and in as many colours. The attribute is the colour's number."""

    def make(random: Random) -> tuple[pd.DataFrame, list[Image.Image]]:
        source = mnist.open_mnist(root)
        labels = source.digits * classes // 10
        colors = np.where(random.random(len(labels)) < 0.5, labels, random.integers(classes, size=len(labels)))
        pixels = mnist.tint(source, list(mnist.TEN_COLORS.values())[:classes], colors)
        rows = pd.DataFrame({"label": labels, "attribute": colors})[:6000]
        return rows, [Image.fromarray(image) for image in pixels[: len(rows)]]

    return generated(f"colored-{classes}", make)


def colored(classes: int, following: int, conflicting: int, test: int) -> Callable:
    """Return a task with this many rows in each group of a class's own colour, and in each other group."""

    def sizes(group: pd.DataFrame) -> tuple[int, int]:
        follows = group["label"].iloc[0] == group["attribute"].iloc[0]
        return (following if follows else conflicting), test

    return lambda root, random: sample(colored_pool(root, classes), sizes, random)


TASKS = {
    "pacs": Task(pacs, 112),
    "waterbirds": Task(waterbirds((3498, 184, 56, 1057)), 154),
    "waterbirds-small": Task(waterbirds((691, 37, 11, 185)), 154),
    "skin": Task(skin, 112),
    "corrupted-cifar10": Task(corrupted_cifar10, 112),
    "mark": Task(mark(238, 12), 112),
    "two-shortcuts": Task(two_shortcuts, 112, attributes=("tint", "mark")),
    "wrong-labels": Task(wrong_labels, 154),
    "rare-class": Task(waterbirds((2700, 300, 15, 135)), 154),
    "patients": Task(patients, 112),
    "pacs-even": Task(pacs_even, 112, has_shortcut=False),
    "waterbirds-even": Task(waterbirds((243, 250, 65, 67), (400, 400, 120, 120)), 154, has_shortcut=False),
    "mark-even": Task(mark(200, 200), 112, has_shortcut=False),
}
# Small enough for whole networks on a CPU. The digits are tasks that a network can learn from random weights.
NETWORK_TASKS = {
    "scanned-digits": Task(scanned_digits, 16),
    "two-colors": Task(colored(2, 700, 20, 200), 16),
    "ten-colors": Task(colored(10, 140, 2, 8), 16),
    **{name: replace(TASKS[name], image_size=24) for name in ("mark", "two-shortcuts", "pacs")},
    "skin": Task(skin, 16),
    "two-colors-even": Task(colored(2, 300, 300, 200), 16, has_shortcut=False),
    **{name: replace(TASKS[name], image_size=24) for name in ("mark-even", "pacs-even")},
}
