"""Pretraining ResNet-18 beside lightly: the time of a whole run, and the accuracy of a linear probe after it.

Both start from the same weights, and use the same images, augmentation, loss, optimiser and schedule. lightly trains
at the full size throughout. The probe is scored on validation images, and no test image is read.
"""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader

from benchmarks.contrastive import RECIPE, LightlyViews
from benchmarks.timing import Ratio
from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets.cifar10 import open_cifar10, read_pixels
from unskew.datasets.opening import open_data
from unskew.datasets.published import benchmark_root
from unskew.engine.hardware import Hardware
from unskew.engine.networks import sgd
from unskew.engine.sources import CachedImages, evaluate
from unskew.engine.trainer import train
from unskew.images.cache import decode
from unskew.images.sources import ImageArray
from unskew.models.initial import seeded
from unskew.models.lookup import find_model, untrained_encoder
from unskew.pretraining.task import ContrastiveTask, contrastive_defaults
from unskew.settings import PretrainSettings

ROWS, VALIDATION_ROWS, SIZE, EPOCHS = 1024, 2000, 24, 6


def probe_accuracy(hardware: Hardware) -> Iterator[Ratio]:
    for name, dataset in (("ten-color-mnist", _open("ten-color-mnist")), ("CIFAR-10", _plain_cifar10())):
        given = PretrainSettings.parse(
            {"data": name, "sampler": "uniform", "views": "cifar10", "resolution": "growing", "epochs": EPOCHS}
        )
        settings = given.model_copy(update=contrastive_defaults(given, ROWS))
        with seeded(0):
            encoder = untrained_encoder(find_model("resnet18", lambda *_: SIZE).architecture)
            task = ContrastiveTask(
                encoder, decode(dataset.images.take(dataset.where("train")), SIZE), settings, hardware, 0
            )
        task.recipe, peer = RECIPE, copy.deepcopy(task.model)
        probe = partial(_probe, dataset=dataset, hardware=hardware)
        untrained, times = probe(encoder), []
        for run in (partial(train, task), partial(_train_with_lightly, peer, task)):
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
        ours = probe(encoder)
        yield Ratio(f"time of pretraining on {name}", "lightly", *times, "seconds")
        yield Ratio(f"probe accuracy on {name}", "lightly", ours, probe(peer.encoder), "percent")
        yield Ratio(f"probe accuracy on {name}", "the untrained encoder", ours, untrained, "percent")


def _open(name: str) -> Data:
    """The attribute is left uncorrelated, so that the probe measures the features and not a shortcut."""
    return open_data(DataSettings(data=name, limit=ROWS, aligned=0.1))


def _plain_cifar10() -> Data:
    dataset, root = _open("corrupted-cifar10"), benchmark_root(DataSettings(data="corrupted-cifar10"))
    return replace(dataset, images=ImageArray("cifar10", lambda: read_pixels(open_cifar10(root)), dataset.images.rows))


def _train_with_lightly(network: nn.Module, task: ContrastiveTask) -> None:
    from lightly.loss import NTXentLoss

    config, settings = task.config, task.settings
    loader = DataLoader(LightlyViews(task), config.batch_size, shuffle=True)  # workers would compete for the cores
    objective = NTXentLoss(settings.temperature)
    optimizer = sgd([network.train()], [(settings.learning_rate, settings.weight_decay)])
    steps = config.epochs * len(loader)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: config.learning_rate_factor((at + 0.5) / steps))
    with seeded(0):
        for pair in (pair for _ in range(config.epochs) for pair in loader):
            loss = objective(*network(torch.cat(pair).contiguous(memory_format=torch.channels_last)))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()


def _probe(encoder: nn.Module, dataset: Data, hardware: Hardware) -> float:
    parts = []
    for rows in (dataset.where("train"), dataset.where("validation")[:VALIDATION_ROWS]):
        images = CachedImages(decode(dataset.images.take(rows), SIZE))
        parts.append((evaluate(encoder, images, torch.arange(len(rows)), hardware), dataset.rows["label"].iloc[rows]))
    return 100 * make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=1000)).fit(*parts[0]).score(
        *parts[1]
    )
