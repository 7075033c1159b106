"""How good the recommended model is, on several draws of every task in `suite_tasks.py`.

    UNSKEW_DATA=FOLDER python -m benchmarks.suite [TASK ...] [--draws 3] [--blind] [--method NAME ...]
    UNSKEW_DATA=FOLDER python -m benchmarks.suite --model small-cnn
    UNSKEW_DATA=FOLDER python -m benchmarks.suite --tune-last 1 --image-size 56
    UNSKEW_DATA=FOLDER python -m benchmarks.suite --model resnet18 --fine-tune --image-size 56

Each line has the test rows' group-mean and worst-group accuracy, averaged over the draws. The first run encodes about
40,000 small images, and later runs read their features from the cache. With `--model` or `--tune-last`, the tasks are
the smaller ones for whole networks.
"""

import argparse
import logging
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import unskew
from benchmarks.suite_tasks import NETWORK_TASKS, TASKS, Task


def run_task(task: Task, draw: int, root: Path, **options: object) -> dict[str, object]:
    """Run `compare` on one draw, and return the test figures of its recommended model and of each method."""
    table = task.draw(root, np.random.default_rng(draw))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"attributes": list(task.attributes), "image_size": task.image_size, "no_images": True, **options}
        run = unskew.compare(table, out=Path(folder, "run"), **settings)
    figures: dict[str, object] = {"draw": draw, "recommended": run.recommended}
    for title, method in {"saved": run.recommended, **{name: name for name in run.methods}}.items():
        figures[f"{title} mean"] = 100 * run.methods[method].test.group_mean_accuracy
        figures[f"{title} worst"] = 100 * run.methods[method].test.worst_group_accuracy
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(TASKS | NETWORK_TASKS)} (all of them)")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--first-draw", type=int, default=0, help="Skip the draws on which a default was chosen.")
    parser.add_argument("--model", help="Another model, such as mlp or small-cnn, which have random weights.")
    parser.add_argument("--fine-tune", action="store_true", help="Train all of a pretrained --model.")
    parser.add_argument("--tune-last", type=int, help="Fine-tune this many of the default encoder's last blocks.")
    parser.add_argument("--image-size", type=int, help="Replaces each task's own size.")
    parser.add_argument("--blind", action="store_true", help="Hide the attributes from training and selection.")
    parser.add_argument("--method", action="append", help="Compare only erm and these methods, which is quicker.")
    parser.add_argument("--out", type=Path, help="A CSV file for the figures of each draw and method.")
    arguments = parser.parse_args()
    logging.getLogger("unskew").setLevel(logging.ERROR)
    root = Path(os.environ["UNSKEW_DATA"]).resolve()
    options = {"blind": arguments.blind, "methods": arguments.method and ["erm", *arguments.method]}
    model_options = ("model", "fine_tune", "tune_last", "image_size")
    options |= {name: value for name in model_options if (value := getattr(arguments, name))}
    tasks = NETWORK_TASKS if arguments.model or arguments.tune_last else TASKS
    if unknown := set(arguments.tasks) - set(tasks):
        parser.error(f"There is no task {', '.join(sorted(unknown))} for this model. Choose from {', '.join(tasks)}.")
    runs = []
    for name in arguments.tasks or tasks:
        for draw in range(arguments.first_draw, arguments.first_draw + arguments.draws):
            runs.append({"task": name, **run_task(tasks[name], draw, root, **options)})
    draws = pd.DataFrame(runs)
    if arguments.out:
        draws.to_csv(arguments.out, index=False)
    by_task = draws.groupby("task", sort=False)
    table = by_task[["erm mean", "erm worst", "saved mean", "saved worst"]].mean()
    means = table.groupby(lambda name: "with a shortcut" if tasks[name].has_shortcut else "without one").mean()
    recommended = by_task["recommended"].agg(lambda names: ", ".join(sorted(set(names))))
    print(pd.concat([table.join(recommended), means]).round(1).to_string(na_rep=""))


if __name__ == "__main__":
    main()
