"""A clinic's table of a few hundred chest X-rays, and the cost of cross-validation on it beside one split.

    python -m benchmarks.clinic NIH_FOLDER TABLE.csv

writes the table that the guide follows. NIH_FOLDER holds `metadata.csv` and images of the NIH ChestX-ray14 collection.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import Ratio, seconds
from unskew.engine.hardware import Hardware

KEPT = 0.25  # of the sick PA films and the healthy AP films


def write_table(source: Path, table: Path) -> Path:
    """Drop most rows in which the view goes against the label, as in a clinic whose sick patients are filmed in bed."""
    rows = pd.read_csv(source / "metadata.csv")
    sick = rows["no_finding"] == 0
    rows = rows.assign(path=[source.resolve() / path for path in rows["path"]], label=np.where(sick, "sick", "healthy"))
    kept = (sick == (rows["view"] == "AP")) | (np.random.default_rng(0).random(len(rows)) < KEPT)
    columns = ["path", "label", "view", "patient", "sex", "age"]
    rows.rename(columns={"patient_id": "patient"}).loc[kept, columns].to_csv(table, index=False)
    return table


def folds(hardware: Hardware) -> Iterator[Ratio]:
    """Time the whole command once each way, from an empty cache."""
    with tempfile.TemporaryDirectory() as name:
        table = write_table(Path(os.environ["UNSKEW_DATA"], "nih-cxr"), Path(name, "table.csv"))

        def compare(*flags: str) -> None:
            folder = tempfile.mkdtemp(dir=name)
            words = ["compare", table, "--attribute", "view", "--unit", "patient", "--out", f"{folder}/run", *flags]
            environment = os.environ | {"UNSKEW_CACHE": f"{folder}/cache"}
            subprocess.run([sys.executable, "-m", "unskew", *words], env=environment, check=True, capture_output=True)

        taken = seconds(
            {"folds": partial(compare, "--folds", "5"), "split": partial(compare, "--validation", "as-given")},
            rounds=1,
            warm=False,
        )
    yield Ratio("compare --folds 5 on the clinic's table", "one split", taken["folds"], taken["split"], "seconds")


if __name__ == "__main__":
    write_table(Path(sys.argv[1]), Path(sys.argv[2]))
