"""How the learning-speed sampler's defaults are chosen. No test row is looked at.

    python -m benchmarks.sampler_defaults SET SEED OPTIONS...
    python -m benchmarks.sampler_defaults digits 3 '{"sampler": "uniform"}' '{"floor": 0}' '{"floor": 0.5}'

Each set of options pretrains small-cnn on 10,000 images at 16 px for 30 epochs, sharing the warm-up with the others. A
linear probe is then chosen by plain accuracy, and scored by its group-mean accuracy on the validation images, tinted
again without the correlation so that every group has enough of them.
"""

import json
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from unskew.commands.pretrain import PretrainingRun
from unskew.comparison.selecting import select
from unskew.comparison.setup import Setup
from unskew.data.dataset import Data
from unskew.data.grouping import Grouping
from unskew.data.settings import DataSettings
from unskew.datasets.cifar10 import open_cifar10, read_pixels
from unskew.datasets.corrupted_cifar10 import CORRUPTIONS
from unskew.datasets.mnist import TEN_COLORS
from unskew.datasets.opening import open_data
from unskew.datasets.published import benchmark_root
from unskew.engine import callbacks
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages, evaluate
from unskew.engine.trainer import Trainer, train
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.methods.erm import ERM
from unskew.metrics.groups import Groups
from unskew.metrics.measure import measure
from unskew.models.initial import InitialModel
from unskew.pretraining.diagnostics import speed_curves
from unskew.pretraining.task import ContrastiveTask, contrastive_defaults
from unskew.runs.initial_model import named_model
from unskew.settings import PretrainSettings, TrainSettings

SETS = {
    "digits": ("ten-color-mnist", 0.95, "digits"),
    "digits-uncorrelated": ("ten-color-mnist", 0.1, "digits"),
    "tinted-cifar10": ("corrupted-cifar10", 0.95, "celeba"),
}
SIZE, UNCORRELATED = 16, 0.1


def data(name: str, aligned: float) -> Data:
    settings = DataSettings(data=name, aligned=aligned, limit=10_000)
    dataset = open_data(settings)
    if name == "corrupted-cifar10":  # its rows, in gray, with a tint in the place of each corruption
        tints = 0.4 + 0.6 * np.array([*TEN_COLORS.values()], dtype=np.float32) / 255
        kinds, rows = dataset.attributes["corruption"].map(CORRUPTIONS.index).to_numpy(), dataset.images.rows

        def tinted() -> np.ndarray:
            gray = read_pixels(open_cifar10(benchmark_root(settings)))[rows].mean(axis=-1, keepdims=True, dtype="f")
            return np.uint8(gray * tints[kinds][:, None, None])

        dataset = replace(
            dataset, images=ImageArray(f"tinted-{dataset.images.key}-{len(rows)}", tinted, np.arange(len(rows)))
        )
    return dataset.take(np.flatnonzero(dataset.rows["split"] != "test"))


def pretrained(dataset: Data, given: PretrainSettings, work: Path, hardware: Hardware) -> ContrastiveTask:
    pixels = decode(dataset.images.take(dataset.where("train")), SIZE)
    settings = given.model_copy(update=contrastive_defaults(given, len(pixels)))
    warm = work / f"warm-{settings.warmup_epochs}-{settings.measure}-{settings.smoothing}.pt"
    model = named_model(given.model, SIZE, given.seed, lambda: SIZE)
    task = PretrainingRun(given, settings, dataset, model, pixels).task(hardware)

    def keep_the_warm_up(rows: int) -> None:
        if len(task.history) == settings.warmup_epochs - 1 and not warm.exists():
            shutil.copy(work / "run.pt", warm)

    (work / "run.pt").unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        shutil.copy(warm, work / "run.pt")
    train(task, [callbacks.Checkpoint(work / "run.pt"), callbacks.ReportProgress(keep_the_warm_up)])
    return task


def probed(task: ContrastiveTask, dataset: Data, balanced: Data, hardware: Hardware) -> float:
    settings = TrainSettings(data=dataset.name, select="accuracy", validation="as-given", schedule="cosine")
    setup, trainer = Setup(settings, Grouping(dataset, 1), InitialModel("", task.encoder, True)), Trainer(hardware)
    model = select([ERM()], setup, CachedImages(decode(dataset.images, SIZE)), trainer).classifier("erm", trainer)
    logits = evaluate(model, CachedImages(decode(balanced.images, SIZE)), torch.arange(len(balanced)), hardware)
    groups = Groups.of(balanced.rows["label"], balanced.attributes, dataset.classes)
    return measure(groups, logits.argmax(dim=1).numpy()).group_mean_accuracy


def main(name: str, seed: int, rivals: list[dict[str, Any]]) -> None:
    benchmark, aligned, views = SETS[name]
    dataset, balanced = data(benchmark, aligned), data(benchmark, UNCORRELATED)
    balanced = balanced.take(balanced.where("validation"))
    callbacks.TIME_SHARE = float("inf")
    with tempfile.TemporaryDirectory() as work:
        for options in sorted(rivals, key=lambda options: "sampler" in options):  # only ours saves all the state
            base = {"data": benchmark, "model": "small-cnn", "image_size": SIZE, "views": views, "seed": seed}
            given = PretrainSettings.parse(base | options)
            hardware = Hardware.start(given)
            task = pretrained(dataset, given, Path(work), hardware)
            rows, speeds = dataset.take(dataset.where("train")), torch.stack(task.speeds).numpy()
            auroc = {epoch: speed_curves(rows, speeds[:epoch])[1] for epoch in range(5, len(speeds) + 1, 5)}
            figures = {"group_mean": probed(task, dataset, balanced, hardware), "auroc": auroc, **task.metrics()}
            print(json.dumps({"set": name, "seed": seed, "options": options, **figures}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), [json.loads(text) for text in sys.argv[3:]])
