"""How soon `compare` answers: `--effort fast` beside the default, and a network's default sweep beside a full one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from benchmarks.timing import Ratio
from unskew.engine.hardware import Hardware

DIGITS = ["colored-mnist", "--limit", "6000"]
FULL_SWEEP = ["--optimizer", "sgd", "--epochs", "20", "--full-sweep"]


def compare(*words: str) -> tuple[float, float]:
    """Run the whole command once, from an empty cache. Return its seconds and the recommended model's worst group."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "unskew", "compare", *words, "--out", f"{folder}/run", "--json"]
        start = time.perf_counter()
        done = subprocess.run(command, env=os.environ | {"UNSKEW_CACHE": folder}, check=True, capture_output=True)
        seconds = time.perf_counter() - start
    results = json.loads(done.stdout)
    return seconds, 100 * results["methods"][results["recommended"]]["test"]["worst_group_accuracy"]


def fast_effort(hardware: Hardware) -> Iterator[Ratio]:
    yield from _ratios("--effort fast", "the default", compare("waterbirds", "--effort", "fast"), compare("waterbirds"))


def network_sweep(hardware: Hardware) -> Iterator[Ratio]:
    yield from _ratios("the default sweep", "20 epochs of every trial", compare(*DIGITS), compare(*DIGITS, *FULL_SWEEP))


def _ratios(name: str, against: str, ours: tuple[float, float], theirs: tuple[float, float]) -> Iterator[Ratio]:
    yield Ratio(f"time of {name}", against, ours[0], theirs[0], "seconds")
    yield Ratio(f"worst test group of {name}", against, ours[1], theirs[1], "percent")
