"""Group DRO beside SpuCo's, and a sweep's heads together beside the same heads one by one."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.timing import Ratio, one_epoch, seconds
from unskew.engine.hardware import Hardware
from unskew.engine.networks import sgd
from unskew.engine.sources import load_inputs
from unskew.engine.trainer import Trainer
from unskew.experiments.preparing import prepare
from unskew.images.cache import decode
from unskew.methods.registry import get_method
from unskew.selection.data import TrainingData
from unskew.settings import CompareSettings

PAPER_METHODS = ["erm", "upsample", "downsample", "margin-scaling", "group-dro"]
PAPER_METHODS += ["margin-scaling+upsample", "group-dro+upsample"]
ROWS = 12_800


def training_data(hardware: Hardware, **options: Any) -> TrainingData:
    run = prepare(CompareSettings.parse(options), decode)
    inputs = run.setup.inputs(run.source, Trainer(hardware), [])
    return run.setup.problems(run.setup.plan[-1], inputs, hardware)[""]


def group_dro(hardware: Hardware) -> Iterator[Ratio]:
    """Neither side validates. SpuCo gets its images as ready floats in memory."""
    from spuco.datasets import GroupLabeledDatasetWrapper
    from spuco.robust_train import GroupDRO

    data = training_data(hardware, data="colored-mnist", limit=ROWS, pair="0.01,0.001", adjustment=0)
    task = get_method("group-dro").jobs(data)[0].task(hardware)
    images = TensorDataset(load_inputs(task.inputs, data.rows, hardware).contiguous(), data.targets)
    groups = {divmod(group, 2): np.flatnonzero(data.train.ids == group).tolist() for group in range(4)}

    def spuco(workers: int | None) -> Callable[[], object]:
        network = copy.deepcopy(task.model[0])
        method = GroupDRO(network, GroupLabeledDatasetWrapper(images, groups), 128, sgd([network], [(0.01, 0.001)]), 1)
        if workers is not None:  # it has no setting for them
            trainer = method.trainer
            trainer.trainloader = DataLoader(trainer.trainset, 128, sampler=trainer.sampler, num_workers=workers)
        return partial(method.train_epoch, 0)

    peers = {"as it comes, with 4 workers": spuco(None), "with 0 workers": spuco(0), "with 1 worker": spuco(1)}
    taken = seconds({"ours": one_epoch(task, validate=False), **peers})
    for name in dict.fromkeys([min(peers, key=taken.__getitem__), next(iter(peers))]):
        paces = ROWS / taken["ours"], ROWS / taken[name]
        yield Ratio("a group DRO epoch, colored-mnist", f"SpuCo {name}", *paces, "images a second")


def heads(hardware: Hardware) -> Iterator[Ratio]:
    """The paper's seven methods, trained and validated on features that are computed first if the cache lacks them."""
    data = training_data(hardware, data="waterbirds", epochs=4, validation="as-given")
    methods = [get_method(name) for name in PAPER_METHODS]
    trials = sum(len(job.trials) for method in methods for job in method.jobs(data))

    def sweep(width: int) -> None:
        data.learner.trials_per_job = width
        for method in methods:
            method.fit(Trainer(hardware), data)

    taken = seconds({"together": partial(sweep, data.learner.trials_per_job)})
    taken |= seconds({"apart": partial(sweep, 1)}, rounds=1, warm=False)
    paces = trials / taken["together"], trials / taken["apart"]
    yield Ratio(f"{trials} heads on Waterbirds' features", "one after another", *paces, "trials a second")
