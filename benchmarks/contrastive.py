"""Pretraining, beside lightly."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from benchmarks.timing import Ratio, one_epoch, seconds
from unskew.augment.presets import VIEW_PRESETS
from unskew.augment.views import random_views
from unskew.commands.pretrain import prepare
from unskew.engine.hardware import Hardware
from unskew.engine.networks import sgd
from unskew.engine.settings import HardwareSettings
from unskew.engine.sources import CachedImages
from unskew.engine.trainer import train
from unskew.images.cache import decode
from unskew.pretraining.task import ContrastiveTask
from unskew.settings import PretrainSettings

RECIPE = replace(VIEW_PRESETS["cifar10"], solarize_probability=0)  # lightly's SimCLRTransform has no solarisation


def task_of(hardware: Hardware, **options: Any) -> ContrastiveTask:
    options = {"data": "ten-color-mnist", "image_size": 32, "sampler": "uniform", "learning_rate": 0.05} | options
    options["resolution"] = "constant"  # these measures compare equal work
    task = prepare(PretrainSettings.parse(options), decode).task(hardware)
    task.recipe = RECIPE
    return task


class LightlyViews(Dataset):
    """Images that are already decoded and in memory."""

    def __init__(self, task: ContrastiveTask) -> None:
        from lightly.transforms import SimCLRTransform

        self.images = [Image.fromarray(pixels) for pixels in task.pixels[range(len(task.pixels))]]
        jitter = dict.fromkeys(("cj_bright", "cj_contrast", "cj_sat"), RECIPE.jitter)
        self.transform = SimCLRTransform(
            task.pixels.size, **jitter, cj_hue=RECIPE.hue, min_scale=0.2, gaussian_blur=0, vf_prob=0.5, normalize=None
        )

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> list[torch.Tensor]:
        return self.transform(self.images[row])


def loaders(task: ContrastiveTask) -> dict[str, DataLoader]:
    """A GPU would only wait for a loader without workers, so that is tried on a CPU alone."""
    on_gpu, cores = task.hardware.device.type == "cuda", torch.get_num_threads()
    loader = partial(DataLoader, LightlyViews(task), task.config.batch_size, shuffle=True, pin_memory=on_gpu)
    counts = [cores] if on_gpu else [0, cores]
    return {f"{count} workers": loader(num_workers=count, persistent_workers=count > 0) for count in counts}


def views(hardware: Hardware) -> Iterator[Ratio]:
    task = task_of(hardware, limit=2048, batch_size=256)

    def ours() -> None:
        for rows in torch.randperm(2048).split(256):
            random_views(CachedImages(task.pixels)[rows.repeat(2)], RECIPE, 32, torch.default_generator)

    taken = seconds({"ours": ours} | {name: partial(list, loader) for name, loader in loaders(task).items()}, rounds=5)
    ours_taken, best = taken.pop("ours"), min(taken, key=taken.__getitem__)
    yield Ratio("views, 32 px", f"lightly with {best}", 4096 / ours_taken, 4096 / taken[best], "views a second")


def simclr(hardware: Hardware, model: str, batch_size: int, steps: int, **options: Any) -> Iterator[Ratio]:
    from lightly.loss import NTXentLoss

    rows = batch_size * steps
    task = task_of(hardware, model=model, limit=rows, batch_size=batch_size, **options)

    def lightly(loader: DataLoader, layout: torch.memory_format) -> Callable[[], None]:
        network, objective = copy.deepcopy(task.model).to(memory_format=layout).train(), NTXentLoss(0.5)
        optimizer = sgd([network], [(0.05, 1e-4)])

        def epoch() -> None:
            for pair in loader:
                views = torch.cat([view.to(hardware.device, non_blocking=True) for view in pair])
                with hardware.autocast():
                    loss = objective(*network(views.contiguous(memory_format=layout)))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()

        return epoch

    by_workers = loaders(task)
    tuned = {name: lightly(loader, torch.channels_last) for name, loader in by_workers.items()}
    plain = lightly([*by_workers.values()][-1], torch.contiguous_format)
    ours = one_epoch(task)
    taken = seconds({"ours": ours, "ready": _ready_steps(task, steps), "plain": plain, **tuned})
    pace, best = {name: rows / time for name, time in taken.items()}, min(tuned, key=taken.__getitem__)
    against = {
        best: f"lightly, channels-last with {best}",
        "plain": "lightly in torch's default layout",
        "ready": "forward, backward and step on a ready batch",
    }
    for name, text in against.items():
        yield Ratio(f"a SimCLR epoch, {model}, 32 px", text, pace["ours"], pace[name], "images a second")


def learning_speed(hardware: Hardware) -> Iterator[Ratio]:
    """Whole runs, since rows that are not drawn are measured only every fifth epoch."""

    def run(**options: Any) -> None:
        task = task_of(hardware, limit=1024, image_size=16, batch_size=128, epochs=12, warmup_epochs=2, **options)
        train(task)

    kinds = {name: partial(run, sampler="learning-speed", measure=name) for name in ("reuse", "exact")}
    taken = seconds({"uniform": run, **kinds}, warm=False)
    for name in kinds:
        yield Ratio(f"learning-speed, --measure {name}", "uniform", taken[name], taken["uniform"], "seconds")


def compiled(hardware: Hardware) -> Iterator[Ratio]:
    kinds = {"compiled": replace(hardware, compile=True), "eager": hardware}
    taken = seconds({name: one_epoch(task_of(kind, limit=768, batch_size=128)) for name, kind in kinds.items()})
    rates = (768 / taken[name] for name in kinds)
    yield Ratio("a SimCLR epoch with --compile, small-cnn", "eager", *rates, "images a second")


def bf16(hardware: Hardware) -> Iterator[Ratio]:
    """Only on a processor that has it."""
    if (native := Hardware.start(HardwareSettings(device="cpu"))).bf16:
        tasks = {
            kind.precision: task_of(kind, model="resnet18", limit=64, batch_size=32) for kind in (native, hardware)
        }
        taken = seconds({name: one_epoch(task) for name, task in tasks.items()})
        yield Ratio(
            "a SimCLR epoch in bf16, resnet18", "float32", 64 / taken["bf16"], 64 / taken["32"], "images a second"
        )


def _ready_steps(task: ContrastiveTask, steps: int) -> Callable[[], None]:
    rows = torch.arange(task.config.batch_size)
    inputs, rows = task.views(rows), task.hardware.send(rows)

    def run() -> None:
        task.model.train()
        for _ in range(steps):
            loss = task.objective(*task.forward(task.model, inputs, len(rows)), rows)
            task.optimizer.zero_grad()
            loss.backward()
            task.optimizer.step()

    return run
