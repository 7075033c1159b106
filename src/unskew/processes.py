"""This process's rank in a distributed run, read from the environment without importing torch."""

import os
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Processes:
    """The number of processes and nodes in a run, and this process's rank."""

    count: int = 1
    nodes: int = 1
    rank: int = 0
    local_rank: int = 0  # the rank on this node
    launcher: Literal["fabric", "torchrun", "srun"] = "fabric"


def started_processes() -> Processes:
    """Read the variables set by torchrun, Fabric or srun. srun is checked last, since it may launch the others."""
    env = os.environ
    if "LOCAL_RANK" in env and "WORLD_SIZE" in env:
        count, local_rank = int(env["WORLD_SIZE"]), int(env["LOCAL_RANK"])
        nodes, rank = count // int(env.get("LOCAL_WORLD_SIZE", count)), int(env.get("RANK", local_rank))
        return Processes(count, nodes, rank, local_rank, "torchrun" if "TORCHELASTIC_RUN_ID" in env else "fabric")
    if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1:
        count, nodes = int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"])
        return Processes(count, nodes, int(env["SLURM_PROCID"]), int(env["SLURM_LOCALID"]), "srun")
    return Processes()
