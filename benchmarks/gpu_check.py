"""Check a GPU: the CUDA tests, the timings, and Table 1a of Zhu et al. at 95% with ResNet-18.

Each finished stage is recorded in the folder, and pretraining saves checkpoints, so the same command continues.
"""

import argparse
import json
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import unskew
from benchmarks import gpu
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.files import atomic
from unskew.papers.recipe import RecipeFile
from unskew.sampling import defaults

METHODS = ("simclr", "la-ssl")
CONDITION = "aligned-95"
UNFINISHED = 3  # the exit code of a piece that ran out of time


@dataclass(frozen=True)
class Scale:
    """What differs from the paper's recipe, and the size of the timings. The tests shrink it."""

    model: str = "resnet18"
    batch_size: int = 1024
    timed_steps: int = 16
    compiles: bool = True
    limit: int | None = None
    tests: str = "tests/cuda"


@dataclass(frozen=True)
class GpuCheck:
    folder: Path
    minutes: float  # of pretraining, for both methods together
    scale: Scale

    def stages(self) -> Iterator[tuple[str, Callable[[], Any]]]:
        yield "tests", self.run_tests
        yield "timings", self.timings
        yield "epochs", self.affordable_epochs
        for method in METHODS:
            yield method, partial(self.pretrain_and_probe, method)

    def finished(self) -> dict[str, Any]:
        file = self.folder / "figures.json"
        return json.loads(file.read_text(encoding="utf-8")) if file.exists() else {}

    def run(self) -> dict[str, Any]:
        """Run the stages that have not finished, and return the figures of all."""
        self.folder.mkdir(parents=True, exist_ok=True)
        figures = self.finished()
        for name, stage in self.stages():
            if name not in figures:
                figures[name] = stage()
                with atomic(self.folder / "figures.json") as scratch:
                    scratch.write_text(json.dumps(figures, indent=1, ensure_ascii=False), encoding="utf-8")
            print(f"{name}: {json.dumps(figures[name], indent=1, ensure_ascii=False)}", flush=True)
        return figures

    def run_tests(self) -> str:
        command = [sys.executable, "-m", "pytest", "-q", "--numprocesses=auto", "--maxprocesses=8", self.scale.tests]
        tests = subprocess.run(command, capture_output=True, text=True, check=False)
        if tests.returncode:
            raise SystemExit(tests.stdout + tests.stderr)
        return tests.stdout.splitlines()[-1]

    def timings(self) -> list[str]:
        hardware, scale = Hardware.start(HardwareSettings(device="cuda")), self.scale
        ratios = gpu.measures(hardware, scale.model, scale.batch_size, scale.timed_steps, compiles=scale.compiles)
        return [f"{hardware.description}, torch {torch.__version__}", *map(str, ratios)]

    def affordable_epochs(self) -> int:
        """Return the number of epochs that each method can have, up to the paper's."""
        options = self.options("la-ssl", "pretrain")
        seconds = unskew.pretrain(**options, dry_run=True).seconds / options["epochs"]
        return max(2, min(options["epochs"], int(60 * self.minutes / len(METHODS) / seconds)))

    def pretrain_and_probe(self, method: str) -> dict[str, Any]:
        """Pretrain, and give the test accuracy of the paper's linear probe and of `compare` without attributes."""
        options, epochs = self.options(method, "pretrain"), self.finished()["epochs"]
        options |= {
            "epochs": epochs,
            "learning_rate_warmup": options["learning_rate_warmup"] * epochs / options["epochs"],
            "warmup_epochs": min(options["warmup_epochs"], defaults.warmup_epochs(epochs)),
            "update_every": min(options["update_every"], defaults.update_every(epochs)),
        }
        encoder = unskew.pretrain(**options, out=self.folder / method / "pretrain", resume=True)
        shared = {"model": encoder, "resume": True}
        probe = unskew.train(**self.options(method, "train"), **shared, out=self.folder / method / "probe")
        ours = unskew.compare(**self.data_options(), **shared, blind=True, out=self.folder / method / "compare")
        return {
            "test images": probe.test.n,
            "the paper's probe": probe.test.accuracy,
            "compare --blind": ours.methods[ours.recommended].test.accuracy,
            "recommended": ours.recommended,
            "AUROC of low speed for conflicting rows": encoder.conflict_auroc,
            "effective size": encoder.effective_size,
        }

    def data_options(self) -> dict[str, Any]:
        return {"data": gpu.DATA, "limit": self.scale.limit, "device": "cuda"}

    def options(self, method: str, step: str) -> dict[str, Any]:
        """Return the options of the paper's recipe, with this check's data and network."""
        options = RecipeFile.find("la-ssl-cifar10").at("paper").options_of(CONDITION, method, step)
        if step == "pretrain":
            options |= {"model": self.scale.model, "batch_size": self.scale.batch_size, "compile": self.scale.compiles}
        return options | self.data_options()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="The time for pretraining, in all (30).")
    parser.add_argument("--piece", type=float, default=0, help="Stop after this many minutes (never).")
    parser.add_argument("--out", type=Path, default=Path("runs/gpu-check"), help="The folder (runs/gpu-check).")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU on this machine")
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(round(60 * arguments.piece))
    try:
        GpuCheck(arguments.out, arguments.minutes, Scale()).run()
    except KeyboardInterrupt:
        print("The check has not finished. Give the same command to continue.")
        sys.exit(UNFINISHED)


if __name__ == "__main__":
    main()
