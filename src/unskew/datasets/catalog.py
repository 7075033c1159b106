"""The registry of benchmarks. To add one, write a module with a `load` function and list it here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from unskew.data.dataset import Data
from unskew.data.settings import DataSettings
from unskew.datasets import celeba, corrupted_cifar10, mimic_cxr, mnist, waterbirds


@dataclass(frozen=True)
class Benchmark:
    """A named data set and its defaults. A field that is None falls back to the general default."""

    name: str
    loader: Callable[[DataSettings], Data]
    model: str | None = None  # for `train` and `compare`
    views: Literal["digits", "cifar10", "celeba", "mimic-cxr"] | None = None
    aligned: float | None = None  # the default of --aligned; None if the benchmark is not synthetic
    takes: tuple[str, ...] = ()  # the extra data settings that its loader reads
    attribute: str = ""  # the name of its own attribute


BENCHMARKS: dict[str, Benchmark] = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("colored-mnist", mnist.load_colored, "mlp", "digits", aligned=0.9, attribute="color"),
        Benchmark("ten-color-mnist", mnist.load_ten_colors, "small-cnn", "digits", aligned=0.95, attribute="color"),
        Benchmark("corrupted-cifar10", corrupted_cifar10.load, "small-cnn", aligned=0.95, attribute="corruption"),
        Benchmark("waterbirds", waterbirds.load, attribute="background"),
        Benchmark("celeba", celeba.load, views="celeba", takes=("label", "attributes")),
        Benchmark("celeba-cut", celeba.load_cut, views="celeba", attribute=celeba.ATTRIBUTE),
        Benchmark("mimic-cxr", mimic_cxr.load, views="mimic-cxr", attribute="age"),
    )
}
