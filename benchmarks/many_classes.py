"""`dfr` beside `erm` and `group-dro` on 200 classes, and every method beside its own `--dry-run`."""

import tempfile
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

import unskew
from benchmarks.timing import Ratio
from unskew.engine.hardware import Hardware
from unskew.methods.registry import all_methods

ROWS, CLASSES, WIDTH = 10_000, 200, 384
LEFT_OUT = ("as-is", "erm+threshold")  # the first trains nothing, and the second needs two classes
METHODS = [name for name, method in all_methods().items() if not method.group_source and name not in LEFT_OUT]
METHODS.append("xrm+group-dro")  # every xrm+ method adds the same twins to another method


def dfr(hardware: Hardware) -> Iterator[Ratio]:
    """Each command is timed once, as a whole."""
    generator = np.random.default_rng(0)
    labels = np.arange(ROWS) % CLASSES
    site = np.where(generator.random(ROWS) < 0.7, labels % 2, 1 - labels % 2)
    features = generator.normal(size=(ROWS, WIDTH)) + 0.25 * generator.normal(size=(CLASSES, WIDTH))[labels]
    features[:, :8] += 2 * site[:, None]
    table = pd.DataFrame({"label": [f"class {label}" for label in labels], "site": site})
    options = {"features": features.astype(np.float32), "attributes": "site", "precision": "32"}
    taken = {}
    for method in METHODS:
        estimate = unskew.train(table, method=method, dry_run=True, **options)
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            unskew.train(table, method=method, out=out, **options)
            taken[method] = time.perf_counter() - start
        yield Ratio(f"--dry-run of {method}", "the run", estimate.seconds, taken[method], "seconds")
    yield Ratio("dfr on 200 classes", "erm and group-dro", taken["dfr"], taken["erm"] + taken["group-dro"], "seconds")
