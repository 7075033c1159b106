"""How good the recommended model is, on several draws of every task in `suite_tasks.py`.

    UNSKEW_DATA=FOLDER python -m benchmarks.suite [TASK ...] [--draws 3] [--blind] [--method NAME ...]

Each line has the test rows' group-mean and worst-group accuracy, averaged over the draws. The first run encodes about
40,000 small images, and later runs read their features from the cache.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import unskew
from benchmarks.suite_tasks import TASKS


def run_task(name: str, draw: int, root: Path, **options: object) -> dict[str, object]:
    """Run `compare` on one draw, and return the test figures of its baseline and its recommended model."""
    task = TASKS[name]
    table = task.draw(root, np.random.default_rng(draw))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"attributes": list(task.attributes), "image_size": task.image_size, "no_images": True, **options}
        run = unskew.compare(table, out=Path(folder, "run"), **settings)
    figures: dict[str, object] = {"task": name, "draw": draw, "recommended": run.recommended}
    for title, method in (("erm", "erm"), ("saved", run.recommended)):
        figures[f"{title} mean"] = 100 * run.methods[method].test.group_mean_accuracy
        figures[f"{title} worst"] = 100 * run.methods[method].test.worst_group_accuracy
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(TASKS)} (all of them)")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--blind", action="store_true", help="Hide the attributes from training and selection.")
    parser.add_argument("--method", action="append", help="Compare only erm and these methods, which is quicker.")
    parser.add_argument("--out", type=Path, help="A CSV file for the figures of each draw.")
    arguments = parser.parse_args()
    logging.getLogger("unskew").setLevel(logging.ERROR)
    root = Path(os.environ["UNSKEW_DATA"]).resolve()
    options = {"blind": arguments.blind, "methods": arguments.method and ["erm", *arguments.method]}
    runs = []
    for name in arguments.tasks or TASKS:
        runs += [run_task(name, draw, root, **options) for draw in range(arguments.draws)]
    draws = pd.DataFrame(runs)
    if arguments.out:
        draws.to_csv(arguments.out, index=False)
    by_task = draws.drop(columns="draw").groupby("task", sort=False)
    table = by_task.mean(numeric_only=True)
    means = table.groupby(lambda name: "with a shortcut" if TASKS[name].has_shortcut else "without one").mean()
    recommended = by_task["recommended"].agg(lambda names: ", ".join(sorted(set(names))))
    print(pd.concat([table.join(recommended), means]).round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
