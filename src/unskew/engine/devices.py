"""Choosing a device, and finding out what it supports."""

import functools
import os
import platform
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unskew.errors import UnskewError
from unskew.feedback import warn

CUDA_REMEDY = "Install a build of torch that suits the GPU and its driver, or use --device cpu."


def choose_device(name: str | None) -> tuple[str, int | None]:
    """Return the accelerator and the GPU index that `name` asks for, or the best accelerator if it is None."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name is None:
        return next(kind for kind, there in available.items() if there), None
    parts = re.fullmatch(r"(cpu|mps)|(?:cuda|gpu)(?::(\d+))?", name.lower())
    if not parts:
        raise UnskewError(f"--device cannot be {name}: it takes cpu, cuda, cuda:N or mps.")
    if not available[parts[1] or "cuda"]:
        raise UnskewError(
            f"The device {name} is not available: torch {torch.__version__} finds no such GPU on {platform.node()}. "
            "Use a machine that has one, or use --device cpu and no --slurm-gpus."
        )
    return parts[1] or "cuda", int(parts[2]) if parts[2] else None


def check_usable(device: torch.device, *, requested: bool) -> None:
    """Refuse a GPU that cannot compute, and warn if the CPU was chosen because torch cannot see the machine's GPU."""
    if device.type == "cuda":
        try:
            torch.ones(1, device=device).add(1).item()
        except (RuntimeError, AssertionError) as error:
            raise UnskewError(f"torch cannot use {device}: {str(error).splitlines()[0]}. {CUDA_REMEDY}") from error
        return
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles")  # the last is Slurm's
    if not requested and not hidden and (torch.cuda.device_count() or shutil.which("nvidia-smi")):
        warn(
            f"This machine has NVIDIA's driver, but torch {torch.__version__} cannot use CUDA, so the work runs on "
            f"the CPU. {CUDA_REMEDY}"
        )


def device_name(device: torch.device) -> str:
    """Return the product name of a GPU or processor, as far as the system tells it."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return "Apple GPU" if device.type == "mps" else model[1] if model else platform.processor() or platform.machine()


def has_bf16(device: torch.device) -> bool:
    """Return whether the device has native bf16 arithmetic."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # torch answers for the current GPU
            return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def has_vector_bf16(device: torch.device) -> bool:
    """Return whether the device is a processor whose bf16 comes from AVX-512, and not from AMX's matrix units."""
    is_vector = torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
    return device.type == "cpu" and is_vector and torch.backends.mkldnn.is_available()


def has_int8(device: torch.device) -> bool:
    """Return whether the device is an x86 processor with oneDNN's fast products of bytes."""
    is_x86 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return is_x86 and torch.backends.mkldnn.is_available()


@contextmanager
def deterministic_kernels() -> Iterator[None]:
    """Make torch use deterministic kernels inside the block, and turn the lack of one into a clear error."""
    before, warn_only = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    torch.use_deterministic_algorithms(True)
    try:
        yield
    except RuntimeError as error:
        if "does not have a deterministic implementation" not in str(error):
            raise
        kernel = str(error).split()[0]
        raise UnskewError(
            f"This model needs {kernel}, which is never deterministic. Leave --deterministic out."
        ) from error
    finally:
        torch.use_deterministic_algorithms(before, warn_only=warn_only)
        torch.backends.cudnn.benchmark = benchmark


@contextmanager
def without_tf32() -> Iterator[None]:
    """Make CUDA compute in full float32 inside the block, and restore the caller's settings afterwards.

    torch 2.9 added a setting per operation. The two older settings overwrite those, and cannot be read while they
    disagree with them, so all are changed together.
    """
    backends: Any = torch.backends
    operations = []
    if hasattr(backends, "fp32_precision"):
        operations = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul, backends.mkldnn.matmul]
    with ExitStack() as stack:
        for operation in operations:
            stack.callback(_restore_precision, operation, operation.fp32_precision)
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for operation in operations:
            operation.fp32_precision = "ieee"
        yield


def _restore_precision(operation: Any, precision: str) -> None:
    """Let the operation inherit its precision if that gives this value, so that it follows later global changes."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != precision:
        operation.fp32_precision = precision


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a tensor to a device. On CUDA the host does not wait; on MPS that would be unsafe.

    A training step never waits for the GPU, so the host prepares later batches while earlier ones run. Their copies
    have a stream of their own, so that they do not queue behind that work. torch's host allocator reuses each pinned
    buffer once its copy has finished.
    """
    if device.type != "cuda" or tensor.is_cuda:
        return tensor.to(device)
    computing, copying = torch.cuda.current_stream(device), _copy_stream(device)
    with torch.cuda.stream(copying):
        sent = tensor.pin_memory().to(device, non_blocking=True)
    computing.wait_stream(copying)
    sent.record_stream(computing)  # otherwise the next copy could reuse its memory too early
    return sent


@functools.cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
