"""Copying batches to a GPU while it still works on the step before."""

import functools

import torch
from torch import Tensor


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
