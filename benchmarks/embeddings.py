"""`RobustClassifier(method="auto")` on 100,000 embeddings, beside a grid of logistic regressions. Linux only."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import Ratio
from unskew import RobustClassifier
from unskew.engine.hardware import Hardware
from unskew.selection.grids import HEADS

ROWS, WIDTH = 100_000, 384


def data() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return correlated features with a decaying spectrum, as an encoder's are, and a shortcut that holds for 90%."""
    generator = np.random.default_rng(0)
    labels = generator.integers(2, size=ROWS)
    hospital = np.where(generator.random(ROWS) < 0.9, labels, 1 - labels)
    mixing = np.linalg.qr(generator.normal(size=(WIDTH, WIDTH)))[0] / np.sqrt(np.arange(1, WIDTH + 1))[:, None]
    features = np.empty((ROWS, WIDTH), dtype=np.float32)
    for rows in np.array_split(np.arange(ROWS), 100):
        causes = generator.normal(size=(len(rows), WIDTH))
        causes[:, 0] += 4 * hospital[rows]
        causes[:, 20] += 2 * labels[rows]
        features[rows] = causes @ mixing
    return features, labels, hospital


def embeddings(hardware: Hardware) -> Iterator[Ratio]:
    """Run in a new process, whose peak memory is its own."""
    found = json.loads(subprocess.check_output([sys.executable, "-m", "benchmarks.embeddings"]))
    title = f"time for {found['methods']} methods with {found['trials']} trials"
    yield Ratio(title, f"{len(HEADS.pairs)} logistic regressions", found["ours"], found["peer"], "seconds")
    yield Ratio("peak memory above the imports", "the array", found["memory"], ROWS * WIDTH * 4 / 1e6, "MB")


def _megabytes(name: str) -> float:
    return int(re.findall(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6


if __name__ == "__main__":
    imports = _megabytes("VmRSS")
    features, labels, hospital = data()
    start = time.perf_counter()
    methods = RobustClassifier("auto").fit(features, labels, attributes=hospital).results_.methods
    ours, memory = time.perf_counter() - start, _megabytes("VmHWM") - imports

    train, start = ROWS * 4 // 5, time.perf_counter()
    for _, decay in HEADS.pairs:  # the same penalties, on as many training rows
        peer = LogisticRegression(C=2 / (train * decay), max_iter=1000).fit(features[:train], labels[:train])
        peer.score(features[train:], labels[train:])
    counts = {"methods": len(methods), "trials": sum(method.trials for method in methods.values())}
    print(json.dumps({"ours": ours, "peer": time.perf_counter() - start, "memory": memory, **counts}))
