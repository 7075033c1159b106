"""Time and memory of a whole command, from JPEG files to the report, at ten times the rows. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.timing import Ratio
from unskew.engine.hardware import Hardware

FEW, MANY, SIZE = 10_000, 100_000, 64
COMMAND = ["--attribute", "site", "--method", "group-dro", "--model", "mlp", "--image-size", str(SIZE), "--epochs", "1"]
COMMAND += ["--pair", "0.001,0.001", "--adjustment", "1", "--precision", "32", "--device", "cpu"]


def growth(hardware: Hardware) -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as name:
        folder, generator = Path(name), np.random.default_rng(0)
        for row, pixels in enumerate(generator.integers(0, 256, (MANY, 4, 4, 3), dtype=np.uint8)):
            Image.fromarray(pixels).resize((SIZE, SIZE), Image.Resampling.NEAREST).save(folder / f"{row}.jpg")
        label, site = generator.integers(0, 2, (2, MANY))
        table = pd.DataFrame({"path": [f"{row}.jpg" for row in range(MANY)], "label": label, "site": site})
        few, many = (_train(table[:rows], folder) for rows in (FEW, MANY))
    yield Ratio(f"time for {MANY:,} rows", f"{FEW:,}", many[0], few[0], "seconds")
    yield Ratio(f"peak memory for {MANY:,} rows, without the page cache", f"{FEW:,}", many[1], few[1], "MB")


def _train(table: pd.DataFrame, folder: Path) -> tuple[float, float]:
    """Seconds with an empty cache, and the most anonymous memory in MB."""
    table.to_csv(folder / "table.csv", index=False)
    words = [sys.executable, "-m", "unskew", "train", "table.csv", *COMMAND]
    environment = os.environ | {"UNSKEW_CACHE": str(folder / f"cache-{len(table)}")}
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(
        words, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None:
            found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{run.pid}/status").read_text())
            peak = max(peak, int(found[1]) if found else 0)
            time.sleep(0.05)
    if run.returncode:
        raise subprocess.CalledProcessError(run.returncode, words)
    return time.perf_counter() - started, peak * 1024 / 1e6
