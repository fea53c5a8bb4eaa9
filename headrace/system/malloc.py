"""Tunes the C allocator for a process that asks for the same large block over and over."""

import ctypes
import platform

# `mallopt`'s parameters, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_MAX = -4
_HEAP_BYTES = 2**26  # of one heap of a thread's arena. A larger block is still mapped by itself


def keep_freed_memory() -> None:
    """Has glibc reuse freed blocks, where it would give them back to the kernel.

    XLA allocates a call's working memory anew each time. Faulting in those pages takes a fifth of
    the time of a robot's PPO rollout.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TOP_PAD, _HEAP_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * _HEAP_BYTES)
