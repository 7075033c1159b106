"""Which of a launcher's processes this is, known before torch is imported."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Processes:
    count: int = 1
    nodes: int = 1
    rank: int = 0


def started_processes() -> Processes:
    """What torchrun, srun or Fabric's own launcher says in the environment."""
    env = os.environ
    if "LOCAL_RANK" in env and "WORLD_SIZE" in env:
        count = int(env["WORLD_SIZE"])
        return Processes(
            count, count // int(env.get("LOCAL_WORLD_SIZE", count)), int(env.get("RANK", env["LOCAL_RANK"]))
        )
    if "SLURM_STEP_NUM_TASKS" in env:
        return Processes(int(env["SLURM_STEP_NUM_TASKS"]), int(env["SLURM_STEP_NUM_NODES"]), int(env["SLURM_PROCID"]))
    return Processes()
