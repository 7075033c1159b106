"""How much of a full attribute column's gain a few answers recover, on the tasks of `suite_tasks.py`.

    UNSKEW_DATA=FOLDER python -m benchmarks.answers [TASK ...] [--draws 3] [--budget 100 --budget 40] [--by-words]

The answers come from each task's own columns. Accuracies are means over the true test groups.
"""

import argparse
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import unskew
from benchmarks.suite_tasks import TASKS
from benchmarks.timing import Ratio
from unskew.diagnosis.annotate import Annotator
from unskew.diagnosis.inference import AttributeInputs
from unskew.engine.hardware import Hardware
from unskew.runs.answers import AnswerLog
from unskew.server.app import Request, Session

WORDS = {
    "waterbirds": ["a forest", "a lake or the sea"],
    "pacs": ["a photo", "a painting", "a cartoon", "a pencil sketch"],
}


def group_mean(folder: Path, truth: pd.DataFrame, attributes: list[str]) -> float:
    rows = pd.read_csv(folder / "predictions.csv", dtype=str).query("split == 'test'").set_index("path")
    is_correct, groups = rows["prediction"] == rows["label"], truth.set_index("path").loc[rows.index, attributes]
    return 100 * is_correct.groupby([rows["label"], *(groups[name] for name in attributes)]).mean().mean()


def run_task(name: str, draw: int, root: Path, budgets: list[int], *, by_words: bool) -> dict[str, object]:
    task = TASKS[name]
    truth, attributes = task.draw(root, np.random.default_rng(draw)).reset_index(drop=True), list(task.attributes)
    size = {"image_size": task.image_size}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        full = unskew.compare(truth, attributes=attributes, no_images=True, out=folder / "full", **size)
        figures: dict[str, object] = {"task": name, "erm": 100 * full.methods["erm"].test.group_mean_accuracy}
        figures["full"] = group_mean(folder / "full", truth, attributes)
        for budget in budgets:
            table: object = truth.drop(columns=attributes)
            for attribute in attributes:  # each of two attributes gets the whole budget
                column = truth[attribute].astype(str)
                answering = {"values": sorted(column.unique()), "ask": lambda rows, column=column: column[rows]}
                if by_words:
                    answering = {"values": WORDS[name], "by_words": True}
                out = folder / f"{attribute}-{budget}"
                annotation = unskew.annotate(table, attribute=attribute, budget=budget, out=out, **answering, **size)
                table = out / "splits.csv"
            unskew.compare(table, attributes=attributes, no_images=True, out=folder / str(budget), **size)
            figures[f"{budget} answers"] = group_mean(folder / str(budget), truth, attributes)
            if not by_words:
                inferred = pd.read_csv(folder / str(budget) / "splits.csv", dtype=str).set_index("path")
                values = inferred.get(f"inferred:{attribute}", inferred[attribute])
                figures[f"{budget}: stated"] = 100 * (annotation.accuracy or np.nan)
                figures[f"{budget}: right"] = 100 * (values == column.set_axis(truth["path"])[values.index]).mean()
    return figures


def rounds(hardware: Hardware) -> Iterator[Ratio]:
    """Time from confirming a round to the next one's state, on random features as wide as the default encoder's."""
    for rows in (10_000, 100_000):
        random = np.random.default_rng(0)
        labels = random.integers(2, size=rows)
        values = np.where(random.random(rows) < 0.95, labels, 1 - labels)
        features = torch.randn(rows, 384 + 1536)
        features[:, 384:484] += 0.3 * torch.from_numpy(values[:, None])
        data = unskew.Data(features[:, :2], labels, split="train")
        annotator = Annotator(data, "value", ["0", "1"], AttributeInputs.of(data, features, 384))
        with tempfile.TemporaryDirectory() as folder:
            session, times = Session(annotator, AnswerLog(Path(folder), "value"), 120, ""), []
            for _ in range(5):
                for row in annotator.round:
                    session.apply(Request(kind="answer", revision=0, row=row, value=str(values[row])))
                started = time.perf_counter()
                session.apply(Request(kind="confirm", revision=0))
                session.state()
                times.append(time.perf_counter() - started)
        yield Ratio(f"the slowest of five rounds of annotate, {rows:,} rows", "one second", max(times), 1, "seconds")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"{', '.join(TASKS)} (all of them)")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--budget", type=int, action="append", help="The number of answers (100 and 40, or 200).")
    parser.add_argument("--by-words", action="store_true", help=f"Let SigLIP answer, on {' and '.join(WORDS)}.")
    arguments = parser.parse_args()
    logging.getLogger("unskew").setLevel(logging.ERROR)
    root, runs = Path(os.environ["UNSKEW_DATA"]).resolve(), []
    budgets = arguments.budget or ([200] if arguments.by_words else [100, 40])
    for draw in range(arguments.draws):
        for name in arguments.tasks or (WORDS if arguments.by_words else TASKS):
            runs.append(run_task(name, draw, root, budgets, by_words=arguments.by_words))
            print(runs[-1], flush=True)
    table = pd.DataFrame(runs).groupby("task", sort=False).mean()
    means = table.groupby(lambda name: "with a shortcut" if TASKS[name].has_shortcut else "without one").mean()
    table = pd.concat([table, means])
    for budget in budgets:
        table[f"{budget}: % of gain"] = (
            100 * (table[f"{budget} answers"] - table["erm"]) / (table["full"] - table["erm"])
        )
    print(table.round(1).to_string())


if __name__ == "__main__":
    main()
