"""One step of each objective on 8 rows, and an evaluation of 7. As a script, it does them in two processes."""

import atexit
import os
import sys
from pathlib import Path

import torch
from torch import nn

import unskew
from unskew.engine.config import TrainConfig
from unskew.engine.hardware import Hardware
from unskew.engine.settings import HardwareSettings
from unskew.engine.task import Task
from unskew.engine.trainer import train
from unskew.objectives import GroupDRO, NTXent
from unskew.sampling.base import UniformSampler

LABELS, GROUPS = torch.tensor([0, 0, 0, 1, 1, 1, 1, 0]), torch.tensor([0, 0, 0, 1, 1, 1, 2, 3])


class OneStep(Task):
    def __init__(self, objective, rows, hardware):
        self.config, self.hardware = TrainConfig(epochs=1, batch_size=8), hardware
        torch.manual_seed(0)
        self.model = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 2))
        self.optimizer = torch.optim.SGD(self.model.parameters(), 0.1)
        self.sampler, self.objective, self.views = UniformSampler(rows), objective, torch.randn(2, 8, 5)

    def loss(self, model, rows):
        outputs = self.forward(model, self.views[:, self.hardware.shard(rows)], len(rows))
        if isinstance(self.objective, NTXent):
            return self.objective(*outputs, rows)
        return self.objective(outputs[0], LABELS[rows], GROUPS[rows])


def measure(devices):
    hardware, found = Hardware.start(HardwareSettings(device="cpu", devices=devices, precision="32")), {}
    for rows in (8, 7):
        for objective in (NTXent(), GroupDRO([3, 3, 1, 1], adjustment=1, step_size=1)):
            train(task := OneStep(objective, rows, hardware))
            name = f"{type(objective).__name__} on {rows}"
            found[name] = torch.cat([parameter.grad.flatten() for parameter in task.model.parameters()])
    found["evaluated"] = hardware.evaluate(lambda batch: batch[:, None], torch.arange(7), 2)[:, 0]
    return found, hardware


def compare(table, out, devices):
    options = {"model": "mlp", "epochs": 2, "learning_rate": 0.01, "weight_decay": 0.001, "precision": "32"}
    methods = ["group-dro", "dfr", "xrm+upsample"]
    return unskew.compare(
        table, attribute="hospital", methods=methods, device="cpu", devices=devices, out=out, **options
    )


def record_threads(folder):
    names = [file.read_text() for file in Path("/proc/self/task").glob("*/comm")]
    (folder / f"threads-{os.environ['LOCAL_RANK']}.txt").write_text("".join(names))


if __name__ == "__main__":
    table, folder = map(Path, sys.argv[1:])
    atexit.register(record_threads, folder)  # the first to register runs last
    found, hardware = measure(2)
    torch.save(found, folder / f"{hardware.rank}.pt")
    compare(table, folder / "two", 2)
    recipe = folder / "recipe.toml"
    unskew.reproduce(recipe, device="cpu", devices=2, out=folder / "reproduced")
