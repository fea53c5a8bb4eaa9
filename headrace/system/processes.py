"""The environment variables that our processes need before they load JAX."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from headrace.system.gpus import JAX_SHARE_OF_MEMORY, NO_GPUS, Gpus

_MEMORY_FRACTION = "XLA_CLIENT_MEM_FRACTION"
_OLD_MEMORY_FRACTION = "XLA_PYTHON_CLIENT_MEM_FRACTION"  # JAX refuses to start if both are set


def cpu_only(threads: int) -> dict[str, str]:
    """The variables that keep JAX off the GPU, and give XLA a pool of `threads` threads.

    With PJRT_NPROC, no process has to be pinned to a core.
    """
    return {"JAX_PLATFORMS": "cpu", "CUDA_VISIBLE_DEVICES": "", "PJRT_NPROC": str(threads)}


def without_preallocation() -> dict[str, str]:
    """The variable by which JAX takes a GPU's memory as it needs it, unless the user says."""
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    return {name: os.environ.get(name, "false")}


def for_learner(device: str, threads: int, gpus: Gpus = NO_GPUS) -> dict[str, str]:
    """The learner's variables. They keep it to `gpus`, and to its share of their memory."""
    if device == "cpu":
        return cpu_only(threads)
    variables = without_preallocation()
    if gpus.ids:
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpus.ids)
    if gpus.runs_each > 1:
        name = _OLD_MEMORY_FRACTION if _OLD_MEMORY_FRACTION in os.environ else _MEMORY_FRACTION
        fraction = float(os.environ.get(name) or JAX_SHARE_OF_MEMORY)
        variables[name] = f"{fraction / gpus.runs_each:.4f}"
    return variables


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
