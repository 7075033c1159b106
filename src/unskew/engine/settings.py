"""Hardware, logger and Slurm settings. This module does not import torch, so that `--help` is quick."""

import math
import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, field_validator

from unskew.options import Flag, Options, Texts, as_list

LoggerName = Literal["tensorboard", "wandb", "mlflow"]

SLURM_MINUTES = 240
# The sbatch options that --slurm-option may not set, each with the flag to use instead, if there is one.
_RESERVED_OPTIONS = {
    "time": "--slurm-time",
    "partition": "--slurm-partition",
    "nodes": "--nodes",
    "ntasks": "--devices",
    "ntasks-per-node": "--devices",
} | dict.fromkeys(("array", "output", "error", "open-mode", "signal", "wrap", "wait"), "")


class SeedSettings(Options):
    seed: Annotated[int, Flag("Training", "N")] = Field(
        0, ge=0, lt=2**32, description="Seeds the initial weights and the sampling, but not the splits."
    )


class HardwareSettings(Options):
    device: Annotated[str | None, Flag("Hardware", "NAME")] = Field(
        None, description="cpu, cuda, cuda:1 or mps (default: a GPU if there is one)."
    )
    devices: Annotated[int | None, Flag("Hardware", "N")] = Field(
        None, ge=1, description="Processes per machine, one per GPU (1, or as many as torchrun or srun started)."
    )
    nodes: Annotated[int | None, Flag("Hardware", "N")] = Field(
        None, ge=1, description="Number of machines, started by torchrun or srun. They must share --out."
    )
    precision: Annotated[Literal["32", "bf16", "int8"] | None, Flag("Hardware", "32|bf16|int8")] = Field(
        None, description="Precision of the encoder (bf16 if the hardware supports it). int8 is for a frozen DINOv2."
    )
    compile: Annotated[bool, Flag("Hardware")] = Field(
        False, description="Compile a network's training step with torch.compile. It pays off in long runs."
    )
    deterministic: Annotated[bool, Flag("Hardware")] = Field(
        False, description="Train with only deterministic kernels on a GPU, which is repeatable but slower."
    )

    @property
    def requested_device(self) -> str | None:
        """Return the device that must be used, or None to use the best available one."""
        return None if self.device == "auto" else self.device

    @field_validator("precision", mode="before")
    @classmethod
    def _number_as_text(cls, value: object) -> object:
        return str(value) if isinstance(value, int) else value


class LoggerSettings(Options):
    loggers: Annotated[list[LoggerName], BeforeValidator(as_list), Flag("Output", name="--logger")] = Field(
        [], description="Also log each epoch's metrics there; repeatable."
    )


class ClusterSettings(HardwareSettings):
    slurm: Annotated[bool, Flag("Slurm")] = Field(
        False, description="Run on Slurm, with a sweep as a job array. Any other Slurm flag implies this."
    )
    slurm_partition: Annotated[str | None, Flag("Slurm", "NAME")] = Field(
        None, description="The partition (the cluster's default)."
    )
    slurm_time: Annotated[int | None, Flag("Slurm", "TIME")] = Field(
        None, ge=2, description=f"Time per job, as minutes or H:MM:SS, before it is requeued ({SLURM_MINUTES})."
    )
    slurm_gpus: Annotated[int | None, Flag("Slurm", "N")] = Field(
        None, ge=0, description="GPUs per machine in each job, with one process per GPU (none)."
    )
    slurm_options: Annotated[Texts, Flag("Slurm", "NAME=VALUE", "--slurm-option")] = Field(
        [], description="Another sbatch option, such as account=lab, mem=32G or cpus-per-task=8; repeatable."
    )
    slurm_cluster: Annotated[Literal["slurm", "local"] | None, Flag("Slurm")] = Field(
        None, description="local runs the jobs on this machine, without Slurm."
    )

    @property
    def on_slurm(self) -> bool:
        return any(getattr(self, name) != ClusterSettings.model_fields[name].default for name in SLURM_FIELDS)

    @property
    def requested_device(self) -> str | None:
        return super().requested_device or ("cuda" if self.slurm_gpus else None)

    @field_validator("slurm_time", mode="before")
    @classmethod
    def _as_minutes(cls, value: object) -> object:
        """Convert Slurm's time formats (M, M:S, H:M:S, D-H, D-H:M and D-H:M:S) to minutes."""
        if not isinstance(value, str):
            return value
        if not (parts := re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", value)):
            raise ValueError("it takes minutes, H:MM:SS or D-HH:MM:SS")
        numbers = [int(number) for number in parts[2].split(":")]
        units = (3600, 60, 1) if parts[1] or len(numbers) == 3 else (60, 1)
        seconds = sum(number * unit for number, unit in zip(numbers, units, strict=False))
        return int(parts[1] or 0) * 24 * 60 + math.ceil(seconds / 60)

    @field_validator("slurm_options")
    @classmethod
    def _are_long_options(cls, options: list[str]) -> list[str]:
        options = [option.removeprefix("--") for option in options]
        for option in options:
            if not (parts := re.fullmatch(r"([a-z][a-z_-]+)(=.+)?", option)):
                raise ValueError("it takes a long option of sbatch, as in mem=32G or exclusive")
            if (flag := _RESERVED_OPTIONS.get(parts[1].replace("_", "-"))) is not None:
                raise ValueError(f"use {flag} instead" if flag else f"unskew sets {parts[1]} itself")
        return options


SLURM_FIELDS = ClusterSettings.model_fields.keys() - HardwareSettings.model_fields.keys()
