"""Group DRO beside SpuCo's, and a sweep's heads together beside the same heads one by one."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.timing import Ratio, one_epoch, seconds
from unskew.commands.compare import set_up
from unskew.commands.settings import CompareSettings
from unskew.commands.support.problem import pose
from unskew.engine.hardware import Hardware
from unskew.engine.networks import sgd
from unskew.methods.bench import Bench
from unskew.methods.catalog import METHODS
from unskew.methods.contest import Contest

ROWS = 12_800


def bench_of(hardware: Hardware, **options: Any) -> Bench:
    return Bench(*pose(set_up(CompareSettings.parse(options))[0], hardware), Path())


def group_dro(hardware: Hardware) -> Iterator[Ratio]:
    """Neither side validates. SpuCo gets its images as ready floats in memory."""
    from spuco.datasets import GroupLabeledDatasetWrapper
    from spuco.robust_train import GroupDRO

    bench = bench_of(hardware, data="colored-mnist", limit=ROWS, pair="0.01,0.001", adjustment=0)
    problem, [job] = bench.problem, Contest(bench, ["group-dro"]).single_stage_jobs()["group-dro"]
    task = job.task()
    images = TensorDataset(task.inputs(torch.arange(ROWS)).contiguous(), torch.from_numpy(problem.train.labels))
    groups = {divmod(group, 2): np.flatnonzero(problem.train.ids == group).tolist() for group in range(4)}

    def spuco(workers: int | None) -> Callable[[], object]:
        network = copy.deepcopy(task.model[0])
        method = GroupDRO(network, GroupLabeledDatasetWrapper(images, groups), 128, sgd(network, 0.01, 0.001), 1)
        if workers is not None:  # it has no setting for them
            trainer = method.trainer
            trainer.trainloader = DataLoader(trainer.trainset, 128, sampler=trainer.sampler, num_workers=workers)
        return partial(method.train_epoch, 0)

    peers = {"as it comes, with 4 workers": spuco(None), "with 0 workers": spuco(0), "with 1 worker": spuco(1)}
    taken = seconds({"ours": one_epoch(task, problem.plan, hardware, stock=False), **peers})
    for name in dict.fromkeys([min(peers, key=taken.__getitem__), next(iter(peers))]):
        paces = ROWS / taken["ours"], ROWS / taken[name]
        yield Ratio("a group DRO epoch, colored-mnist", f"SpuCo {name}", *paces, "images a second")


def heads(hardware: Hardware) -> Iterator[Ratio]:
    """The paper's seven methods, trained and validated on features that are computed first if the cache lacks them."""
    bench = bench_of(hardware, data="waterbirds", epochs=4)
    names = [name for name in METHODS if name != "logit-adjustment"]
    trials = sum(len(job.trials) for jobs in Contest(bench, names).single_stage_jobs().values() for job in jobs)

    def sweep(width: int) -> None:
        bench.problem.learner.side_by_side = width
        with tempfile.TemporaryDirectory() as work:
            Contest(Bench(bench.problem, bench.grid, Path(work)), names).run()

    taken = seconds({"together": partial(sweep, bench.problem.learner.side_by_side)})
    taken |= seconds({"apart": partial(sweep, 1)}, rounds=1, warm=False)
    paces = trials / taken["together"], trials / taken["apart"]
    yield Ratio(f"{trials} heads on Waterbirds' features", "one after another", *paces, "trials a second")
