"""Runs a jaxpr on XLA, as the reference that a kernel is checked against."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal, jaxpr_as_fun
from jax.stages import Compiled, Lowered
from numpy.typing import ArrayLike, NDArray

from headrace.lanes import jaxprs
from headrace.lanes.frames import Leaf
from headrace.lanes.jaxprs import Aval, Jaxpr, Var, is_key, unwrap_keys, wrap_keys

BATCH = 67  # rows compared at a time, which leaves a part-filled vector at every width
_JITTER_SIZE = 64  # factors for each row's random draws; a larger draw reuses them

Arrays = list[NDArray[Any]]


def compile_quickly(lowered: Lowered) -> Compiled:
    """Compiles with little optimisation, for code that runs only a few times."""
    options: dict[str, Any] = {
        "xla_backend_optimization_level": 0,
        "xla_cpu_opt_preset": "CPU_OPT_PRESET_FAST_COMPILE",
    }
    return lowered.compile(options)


class Reference:
    """A jaxpr compiled by XLA for the CPU. It maps batches of arrays, with PRNG keys as words.

    It runs one row at a time, because under `vmap` two factorisations can deadlock in XLA's thread
    pool on a machine with few cores.
    """

    def __init__(self, jaxpr: Jaxpr, inputs: Sequence[Leaf]) -> None:
        def one_row(jitter: jax.Array, *arrays: jax.Array) -> list[jax.Array]:
            arguments = list(map(wrap_keys, jaxpr.in_avals, arrays))
            if any(map(_is_float, jaxpr.in_avals)):
                results = jaxpr_as_fun(jaxpr)(*arguments)
            else:
                results = _run_with_jittered_draws(jaxpr, arguments, jitter)
            return list(map(unwrap_keys, results))

        cpu = jax.sharding.make_single_device_sharding(jax.devices("cpu")[0])
        leaves = [Leaf((_JITTER_SIZE,), "float32"), *inputs]
        shapes = [jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=cpu) for leaf in leaves]
        self._compiled = compile_quickly(jax.jit(one_row).lower(*shapes))

    def __call__(self, arrays: Sequence[NDArray[Any]]) -> Arrays:
        return self._run(_no_jitter(len(arrays[0])), arrays)

    def perturbed(self, arrays: Arrays, size: float, rng: np.random.Generator) -> Arrays:
        """The results after each float input has had a random relative change of up to `size`.

        If no input is a float, as in a reset, the function's random draws are changed instead.
        """

        def perturb(array: NDArray[Any]) -> NDArray[Any]:
            if array.dtype.kind != "f":
                return array
            with np.errstate(all="ignore"):
                factors = 1 + size * rng.uniform(-1, 1, array.T.shape).T
                return (array * factors).astype(array.dtype)

        inputs = list(map(perturb, arrays))
        return self._run(perturb(_no_jitter(len(arrays[0]))), inputs)

    def _run(self, jitter: NDArray[np.float32], arrays: Sequence[ArrayLike]) -> Arrays:
        batches = [jitter, *map(np.asarray, arrays)]
        rows = [self._compiled(*(x[row, ...] for x in batches)) for row in range(len(jitter))]
        return [np.stack(output) for output in zip(*rows, strict=True)]


def _no_jitter(rows: int) -> NDArray[np.float32]:
    return np.ones((rows, _JITTER_SIZE), np.float32)


def _is_float(aval: Aval) -> bool:
    return not is_key(aval.dtype) and aval.dtype.kind == "f"


def _is_random(aval: Aval) -> bool:
    return is_key(aval.dtype) or aval.dtype == np.uint32


def _run_with_jittered_draws(
    jaxpr: Jaxpr, arguments: list[jax.Array], jitter: jax.Array
) -> list[jax.Array]:
    """Interprets the jaxpr, and scales by `jitter` each float that is made from random bits."""
    values = jaxprs.consts_by_var(jaxpr)
    values.update(zip(jaxpr.invars, arguments, strict=True))

    def read(var: Var) -> Any:
        return var.val if isinstance(var, Literal) else values[var]

    for eqn in jaxpr.eqns:
        is_draw = any(_is_random(var.aval) for var in eqn.invars)
        results = jaxprs.evaluate(eqn, list(map(read, eqn.invars)))
        for var, result in zip(eqn.outvars, results, strict=True):
            if is_draw and _is_float(result):
                result = result * jnp.resize(jitter, result.shape)
            values[var] = result
    return list(map(read, jaxpr.outvars))
