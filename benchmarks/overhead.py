"""Where each command's time goes, at 500 and 50,000 rows, and how long the smallest whole command takes.

A thread samples the stack. Time is *work* while a network or the solver runs, and the rest is overhead. The encoder is
tiny, so that the overhead shows.
"""

import compileall
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

import unskew
from benchmarks.timing import Ratio, seconds
from unskew.engine.hardware import Hardware

SIZES, SIDE = (500, 50_000), 16
PACKAGE = Path(unskew.__file__).parent
WORK = {("engine/solver.py", "solve"), ("engine/trainer.py", "train"), ("models/encoder.py", "forward")}


def overhead(hardware: Hardware) -> Iterator[Ratio]:
    for rows in (100, *SIZES):
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, UNSKEW_CACHE=f"{folder}/cache"):
            for name, call in calls(Path(folder), rows).items():
                places = sampled(call)
                total, work = places.total(), places.pop("work", 0)
                if rows in SIZES:  # the first round only imports
                    largest = ", ".join(f"{place} {taken:.1f} s" for place, taken in places.most_common(2))
                    yield Ratio(f"overhead of {name}, {rows:,} rows ({largest})", "all", total - work, total, "seconds")


def start_up(hardware: Hardware) -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        table, images = skewed_rows(200)
        table.to_csv(f"{folder}/rows.csv", index=False)
        np.save(f"{folder}/x.npy", images.reshape(len(images), -1)[:, :64].astype(np.float32))
        words = {
            "train": ["-m", "unskew", "train", "rows.csv", "--features", "x.npy", "--out", "run", "--overwrite"],
            "torch": ["-c", "import torch"],
        }
        compileall.compile_dir(Path(unskew.__file__).parent, quiet=1)  # as pip does, and has done for torch

        def run(name: str) -> Callable[[], object]:
            return lambda: subprocess.run([sys.executable, *words[name]], cwd=folder, check=True, capture_output=True)

        taken = seconds({name: run(name) for name in words}, rounds=5)
    yield Ratio("train on 200 feature rows", "importing torch", taken["train"], taken["torch"], "seconds")


def skewed_rows(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return noise images whose green shows the label faintly, and whose red shows a site that mostly follows it."""
    random = np.random.default_rng(0)
    label = random.integers(2, size=rows)
    site = np.where(random.random(rows) < 0.9, label, 1 - label)
    tint = np.c_[40 * site, 6 * label, 0 * label] + random.integers(12, size=(rows, 3))
    images = (random.integers(190, size=(rows, SIDE, SIDE, 3)) + tint[:, None, None]).astype(np.uint8)
    return pd.DataFrame({"label": label, "site": np.take(["north", "south"], site)}), images


def calls(folder: Path, rows: int) -> dict[str, Callable[[], object]]:
    """Return every command and every kind of the estimator's input. A later one may need an earlier one's run."""
    table, images = skewed_rows(rows)
    paths = [str(folder / f"{row}.png") for row in range(rows)]
    for path, pixels in zip(paths, images, strict=True):
        Image.fromarray(pixels).save(path)
    table.assign(path=paths).to_csv(csv := folder / "rows.csv", index=False)
    encoder, run, site = folder / "encoder", folder / "run", {"attributes": "site"}
    question = {"attribute": "place", "values": ["north", "south"], "ask": lambda asked: table["site"][asked]}
    vectors, labels = images.reshape(rows, -1)[:, :384].astype(np.float32), table["label"].to_numpy()
    dataset = torch.utils.data.TensorDataset(torch.from_numpy(images).permute(0, 3, 1, 2) / 255)

    def fit(inputs: object, **options: object) -> Callable[[], object]:
        return lambda: unskew.RobustClassifier(**options).fit(inputs, labels, attributes=table["site"])

    return {
        "inspect": lambda: unskew.inspect(csv, **site),
        "pretrain": lambda: unskew.pretrain(csv, model="small-cnn", epochs=1, out=encoder),
        "scan": lambda: unskew.scan(csv, model=encoder, out=folder / "scan"),
        "annotate": lambda: unskew.annotate(csv, model=encoder, budget=40, out=folder / "answers", **question),
        "train": lambda: unskew.train(csv, model=encoder, out=folder / "train", **site),
        "compare": lambda: unskew.compare(csv, model=encoder, out=run, **site),
        "audit": lambda: unskew.audit(run / "predictions.csv", out=folder / "audit", **site),
        "discover": lambda: unskew.discover(run, out=folder / "slices"),
        "explain": lambda: unskew.explain(run, out=folder / "maps"),
        "predict": lambda: unskew.predict(run, csv, out=folder / "predicted.csv"),
        "report": lambda: unskew.report(run, out=folder / "again.html"),
        "export": lambda: unskew.export(run, out=folder / "model.onnx"),
        "fit on an array": fit(vectors),
        "fit on a DataFrame": fit(pd.DataFrame(vectors).add_prefix("x")),
        "fit on images": fit(images, model=encoder),
        "fit on paths": fit(paths, model=encoder),
        "fit on a Dataset": fit(dataset, model=encoder),
    }


def sampled(call: Callable[[], object]) -> Counter[str]:
    """Return the seconds of a call by place: "work", or else the innermost function of unskew."""
    places: Counter[str] = Counter()
    caller, finished = threading.get_ident(), threading.Event()

    def sample() -> None:
        last = time.perf_counter()
        while not finished.wait(0.01):
            codes = [frame.f_code for frame, _ in traceback.walk_stack(sys._current_frames()[caller])]
            own = [code for code in codes if code.co_filename.startswith(str(PACKAGE))]
            stack = [(code.co_filename.removeprefix(f"{PACKAGE}/"), code.co_name) for code in own] or [("outside",)]
            now = time.perf_counter()
            places["work" if WORK.intersection(stack) else ":".join(stack[0])] += now - last
            last = now

    (thread := threading.Thread(target=sample)).start()
    try:
        call()
    finally:
        finished.set()
        thread.join()
    return places
