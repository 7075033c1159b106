"""Keeping a step's memory for the next one."""

import ctypes
import platform

KEPT_BYTES = 2**30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. It would return each to the system, and every step would fault them in again.

    This holds for the whole process, which may then keep up to `KEPT_BYTES` that it no longer uses.
    """
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, KEPT_BYTES)
