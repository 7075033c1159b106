"""Devices, precision and processes. Lightning Fabric takes seconds to import, so only several processes use it."""

import atexit
import gc
import logging
import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import torch
import torch.distributed
from torch import Tensor

from unskew.engine.devices import check_usable, choose_device, device_name, has_bf16, has_int8, send, without_tf32
from unskew.engine.memory import SMALLER_MODEL, exhausted_memory, keep_freed_memory, out_of_memory_as_error
from unskew.engine.settings import HardwareSettings
from unskew.errors import UnskewError
from unskew.feedback import Advance, note, warn
from unskew.processes import started_processes

if TYPE_CHECKING:
    from lightning_fabric import Fabric

T = TypeVar("T")


@dataclass(frozen=True)
class Hardware:
    """The device, precision and process group of one process. Gathered tensors have samples on dimension -2."""

    device: torch.device
    fabric: "Fabric | None"
    bf16: bool
    compile: bool = False
    deterministic: bool = False
    int8: bool = False  # only a frozen DINOv2 uses it

    @staticmethod
    def check(settings: HardwareSettings) -> tuple[str, int | None, int, int]:
        """Check the settings against this machine. Return the accelerator, GPU index, device count and node count."""
        accelerator, index = choose_device(settings.requested_device)
        devices, nodes = _process_counts(settings)
        if accelerator == "cuda" and (index or 0) + devices > torch.cuda.device_count():
            raise UnskewError(f"This machine has {torch.cuda.device_count()} GPUs. Lower --devices or --device.")
        if devices * nodes > 1 and (accelerator == "mps" or index is not None):
            raise UnskewError("Several processes need --device cpu or cuda. Choose GPUs with CUDA_VISIBLE_DEVICES.")
        return accelerator, index, devices, nodes

    @classmethod
    def start(cls, settings: HardwareSettings) -> Self:
        """Join the processes that torchrun or srun started, or start those that `--devices` asks for."""
        accelerator, index, devices, nodes = cls.check(settings)
        if settings.deterministic:  # cuBLAS reads this when it starts
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
        fabric = _launch(accelerator, devices, nodes) if devices * nodes > 1 else None
        device = (
            fabric.device if fabric else torch.device("cpu" if accelerator == "cpu" else f"{accelerator}:{index or 0}")
        )
        check_usable(device, requested=settings.requested_device is not None)
        note(f"Device: {device} ({device_name(device)}).")
        if accelerator == "cpu":
            keep_freed_memory()
        native = has_bf16(device)
        if settings.precision == "bf16" and not native:
            warn("This hardware has no bf16 arithmetic, so it is emulated, which is slower than --precision 32.")
        bf16 = native if settings.precision is None else settings.precision == "bf16"
        return cls(device, fabric, bf16, settings.compile, settings.deterministic)

    @classmethod
    def alone(cls, settings: HardwareSettings) -> Self:
        """Start one process on one device, however many the settings ask for."""
        return cls.start(HardwareSettings(**settings.model_dump(include={"device", "precision", "compile"})))

    @property
    def description(self) -> str:
        """Return a summary such as "4 × NVIDIA H100, bf16"."""
        precision = "float32" if self.precision == "32" else self.precision
        return f"{self.world_size} × {device_name(self.device)}, {precision}"

    @property
    def world_size(self) -> int:
        return self.fabric.world_size if self.fabric else 1

    @property
    def rank(self) -> int:
        return self.fabric.global_rank if self.fabric else 0

    @property
    def precision(self) -> str:
        return "bf16" if self.bf16 else "int8" if self.int8 else "32"

    @property
    def is_rank_zero(self) -> bool:
        """Return whether this is the one process that writes files."""
        return self.rank == 0

    def autocast(self) -> AbstractContextManager[Any]:
        """Return an autocast context. Fabric's mixed precision is not used, as it would round cached features too."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16)

    def in_float32(self) -> Self:
        """Return the same hardware in float32, for results that the saved model must reproduce."""
        return replace(self, bf16=False, int8=False)

    def with_int8(self) -> Self:
        """Return the same hardware with int8, if it has that and does not use bf16, which is nearly as fast."""
        return replace(self, int8=has_int8(self.device) and not self.bf16)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Run without gradients, and without TF32, which CUDA otherwise uses for float32 convolutions."""
        with torch.no_grad(), self.autocast(), without_tf32() if self.device.type == "cuda" else nullcontext():
            yield

    def send(self, tensor: Tensor) -> Tensor:
        return send(tensor, self.device)

    def shard(self, rows: Tensor) -> Tensor:
        """Return this process's shard of `rows`. Shards are padded to equal length, at least two for batch norm."""
        if self.world_size == 1:
            return rows
        length = max(2, math.ceil(len(rows) / self.world_size))
        return rows[(torch.arange(length) + self.rank * length) % len(rows)]

    def all_gather(self, outputs: Tensor, count: int) -> Tensor:
        """Concatenate all shards' outputs, cut to `count` rows. Gradients flow only to this process's shard."""
        if self.world_size == 1:
            return outputs
        parts = [outputs.new_empty(outputs.shape) for _ in range(self.world_size)]
        torch.distributed.all_gather(parts, outputs.detach().contiguous())
        parts[self.rank] = outputs
        return torch.cat(parts, dim=-2)[..., :count, :]

    def evaluate(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, batch_size: int, advance: Advance | None = None
    ) -> Tensor:
        """Apply `function` to `rows` in batches, across all processes, and return float32 outputs on the CPU.

        A process that runs out of memory continues with smaller batches.
        """
        outputs, fitting_size = [], batch_size
        with self.inference():
            for batch in rows.split(batch_size * self.world_size):
                output, fitting_size = _apply_in_parts(function, self.shard(batch), fitting_size)
                outputs.append(self.all_gather(output, len(batch)))
                if advance:
                    advance(len(batch))
        return torch.cat(outputs, dim=-2).cpu()

    def evaluation_batch(self, image_size: int) -> int:
        """Return the batch size for evaluation: one that fits the cache on a CPU, and a large one on a GPU."""
        pixels = 2**18 if self.device.type == "cpu" else 2**23
        return max(8, min(pixels // image_size**2, 2048))

    def on_rank_zero(self, action: Callable[[], object]) -> None:
        """Run `action` on rank zero while the others wait. A user or file error is raised in every process."""
        if self.world_size == 1:
            action()
            return
        failure = None
        try:
            if self.is_rank_zero:
                action()
        except (UnskewError, OSError) as error:
            failure = error
        if failure := self.broadcast(failure):
            raise failure

    @contextmanager
    def rank_zero_only(self, context: AbstractContextManager[object]) -> Iterator[None]:
        """Enter `context` on rank zero only."""
        with ExitStack() as stack:
            self.on_rank_zero(lambda: stack.enter_context(context))
            yield

    def broadcast(self, value: T) -> T:
        """Return rank zero's `value` in every process."""
        return self.fabric.broadcast(value) if self.fabric else value


@out_of_memory_as_error(f"Even one row at a time is too much. {SMALLER_MODEL}")
def _apply_in_parts(function: Callable[[Tensor], Tensor], rows: Tensor, size: int) -> tuple[Tensor, int]:
    """Apply `function` to `size` rows at a time, halving it until memory suffices. Return the outputs and size."""
    while True:
        try:
            # An output may be a view of a much larger tensor, as a ViT's class token is. A copy lets that be freed.
            parts = [function(part).to(torch.float32, copy=True) for part in rows.split(size)]
            return torch.cat(parts, dim=-2), size
        except (MemoryError, RuntimeError) as error:
            size = min(size, len(rows)) // 2
            if not (size and exhausted_memory(error)):
                raise


def _process_counts(settings: HardwareSettings) -> tuple[int, int]:
    started = started_processes()
    if started.count == 1:
        if (settings.nodes or 1) > 1:
            raise UnskewError("--nodes needs the command to be started on each machine, by torchrun or srun.")
        if (settings.devices or 1) > 1 and not hasattr(sys.modules["__main__"], "__file__"):
            raise UnskewError(
                "Several devices need a script or the unskew command, because each process runs the program again. "
                "In a notebook or an interactive session, use one device or slurm=True."
            )
        return settings.devices or 1, 1
    nodes = settings.nodes or started.nodes
    devices = settings.devices or started.count // nodes
    if devices * nodes != started.count:
        raise UnskewError(f"{started.count} processes were started, but --devices × --nodes is {devices} × {nodes}.")
    return devices, nodes


def _launch(accelerator: str, devices: int, nodes: int) -> "Fabric":
    from lightning_fabric import Fabric
    from lightning_fabric.plugins import environments
    from lightning_fabric.strategies import DDPStrategy

    for name in ("lightning_fabric", "lightning_fabric.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # The launcher is named, because Fabric would assume srun anywhere in a Slurm allocation and wait for its processes.
    launcher = started_processes().launcher
    environment: environments.ClusterEnvironment = environments.LightningEnvironment()
    if launcher == "srun":
        os.environ["SLURM_NTASKS_PER_NODE"] = str(devices)  # without this, Fabric rejects a plain `srun --ntasks`
        environment = environments.SLURMEnvironment()
    elif launcher == "torchrun":
        environment = environments.TorchElasticEnvironment()
    # static_graph allows parameters that the forward pass never uses, which many pretrained models have.
    strategy = DDPStrategy(static_graph=True)
    fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes, strategy=strategy, plugins=environment)
    fabric.launch()
    if accelerator == "cpu":  # Fabric does this itself only for GPUs
        atexit.register(_leave_process_group)
    return fabric


def _leave_process_group() -> None:
    """Stop gloo's threads, because one that frees a tensor while Python is exiting aborts the process."""
    if torch.distributed.is_initialized():
        gc.collect()  # a finished DistributedDataParallel is in a reference cycle, and keeps the group alive
        torch.distributed.destroy_process_group()
