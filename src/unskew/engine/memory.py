"""Reusing freed memory, and reporting that it has run out."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

from unskew.errors import UnskewError

KEPT_BYTES = 2**30
SMALLER_MODEL = "Use a smaller model or smaller images, or another --device."
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
# torch has an error class for this on CUDA only, so failed allocations are recognised by their messages.
_CPU_FAILURE = r"DefaultCPUAllocator|bad_alloc|Cannot allocate memory"
_GPU_FAILURE = r"out of memory|_ALLOC_FAILED|Invalid buffer size"


@contextmanager
def out_of_memory_as_error(
    remedy: str = "Lower --batch-size or --image-size, or choose a smaller --model.",
) -> Iterator[None]:
    """Turn a failed allocation on the CPU or a GPU into an `UnskewError`. It also works as a decorator."""
    try:
        yield
    except (MemoryError, RuntimeError, OSError) as error:
        if where := exhausted_memory(error):
            raise UnskewError(f"The {where} ran out of memory. {remedy}") from error
        raise


def exhausted_memory(error: Exception) -> str | None:
    """Return "GPU" or "machine" if the error is a failed allocation there, and otherwise None."""
    if isinstance(error, RuntimeError) and re.search(_GPU_FAILURE, str(error)):
        return "GPU"
    return "machine" if isinstance(error, MemoryError) or re.search(_CPU_FAILURE, str(error)) else None


def keep_freed_memory() -> None:
    """Make glibc reuse large freed blocks, which saves page faults in every training step.

    The setting applies to the whole process, which may then hold up to `KEPT_BYTES` of unused memory.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, KEPT_BYTES)
