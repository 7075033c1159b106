"""Pretraining on a GPU: ResNet-18 on Corrupted CIFAR-10, beside lightly and under each hardware setting."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks import contrastive
from benchmarks.timing import Ratio, one_epoch, seconds
from unskew.engine.hardware import Hardware
from unskew.engine.sources import CachedImages

DATA = "corrupted-cifar10"


def measures(hardware: Hardware, model: str, batch_size: int, steps: int, *, compiles: bool) -> Iterator[Ratio]:
    yield from contrastive.simclr(hardware, model, batch_size, steps, data=DATA)

    rows = batch_size * steps
    options = {"data": DATA, "model": model, "limit": rows, "batch_size": batch_size}
    default = contrastive.task_of(hardware, **options)
    others = {"with --precision 32": contrastive.task_of(hardware.in_float32(), **options)}
    others["with the images on the host"] = streamed = contrastive.task_of(hardware, **options)
    streamed.images = CachedImages(streamed.pixels)
    if compiles:
        others["with --compile"] = contrastive.task_of(replace(hardware, compile=True), **options)
    taken = seconds({name: one_epoch(task) for name, task in {"default": default, **others}.items()})
    for name in others:
        paces = rows / taken[name], rows / taken["default"]
        yield Ratio(f"a SimCLR epoch {name}", "the default", *paces, "images a second")
