"""The devices that a learner splits its work among, and how its functions are compiled for them."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCH_AXIS = "batch"


class DeviceMesh:
    """A mesh of one axis. With `repeatable`, a GPU gives the same numbers on every run."""

    def __init__(self, devices: Sequence[jax.Device], repeatable: bool = False) -> None:
        self._devices = list(devices)
        self._mesh = Mesh(np.array(self._devices), [BATCH_AXIS])
        self.replicated = self.sharding()
        self._is_gpu = self._devices[0].platform == "gpu"
        self._repeatable = repeatable

    def sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(*axes))

    def on_each_device(
        self, function: Callable[..., Any], inputs: tuple[NamedSharding, ...], output: NamedSharding
    ) -> Callable[..., Any]:
        """Maps `function` over the devices' parts of its inputs. It may call collectives."""
        in_specs = tuple(sharding.spec for sharding in inputs)
        return jax.shard_map(function, mesh=self._mesh, in_specs=in_specs, out_specs=output.spec)

    def rounded_up(self, count: int) -> int:
        """The least number, from `count` up, that the devices can share equally."""
        return count + -count % len(self._devices)

    def compile(
        self, function: Callable[..., Any], arguments: tuple[Any, ...], **jit_options: Any
    ) -> jax.stages.Compiled:
        """Compiles `function` for arguments like these."""
        jitted = jax.jit(function, **jit_options)
        # An env in this process may have turned 64-bit numbers on.
        with jax.enable_x64(False), jax.default_matmul_precision(matmul_precision(self._is_gpu)):
            lowered = jitted.lower(*arguments)
            return lowered.compile(compiler_options(self._is_gpu, self._repeatable))


def matmul_precision(is_gpu: bool) -> str | None:
    """Full float32, unless the user has set JAX's own default.

    A recent NVIDIA card would use TF32, whose 10 bits of mantissa can harm training, and would make
    the learner's policy differ from the one that the actors run.
    """
    chosen = jax.default_matmul_precision.value
    return "highest" if is_gpu and chosen is None else chosen


def compiler_options(is_gpu: bool, repeatable: bool) -> dict[str, Any]:
    """By default, a GPU's scatters add in any order and its matmuls are picked by timing."""
    return {"xla_gpu_deterministic_ops": True} if is_gpu and repeatable else {}
