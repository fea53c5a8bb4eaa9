"""The environment variables that our processes need before they load JAX."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


def cpu_only(threads: int) -> dict[str, str]:
    """The variables that keep JAX off the GPU, and give XLA a pool of `threads` threads.

    With PJRT_NPROC, no process has to be pinned to a core.
    """
    return {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "PJRT_NPROC": str(threads)}


def for_learner(device: str, threads: int) -> dict[str, str]:
    """The learner's variables. On a GPU it takes memory as it needs it, unless the user says."""
    if device == "cpu":
        return cpu_only(threads)
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    return {name: os.environ.get(name, "false")}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for the block."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
