"""What XLA makes of a jaxpr, on its inputs as they are or nudged by a few roundings."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun
from numpy.typing import NDArray

from headrace.lanes.frames import Leaf
from headrace.lanes.rules.context import is_key

BATCH = 67  # rows compared at a time: it leaves a part-filled vector at every width
_JITTERS = 64  # for each row; a longer draw goes round them again

Arrays = list[NDArray[Any]]


def raw(array: Any) -> Any:
    """An array as it is stored: a typed PRNG key becomes its two words."""
    return jax.random.key_data(array) if is_key(array.dtype) else array


def typed(aval: Any, array: Any) -> Any:
    """The inverse of `raw`."""
    return jax.random.wrap_key_data(array, impl="threefry2x32") if is_key(aval.dtype) else array


def compile_quickly(lowered: Any) -> Any:
    """For code that runs a few times only.

    Unoptimised, the code of XLA's newer fusion emitters is a hundred times slower on some models.
    """
    try:
        return lowered.compile(
            {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}
        )
    except jax.errors.JaxRuntimeError:  # an XLA that has only the newer ones
        return lowered.compile({"xla_backend_optimization_level": 1})


class Reference:
    """The function under `jit` on the CPU, from batches of raw arrays to batches of raw arrays.

    It takes one row at a time. Under `vmap`, two factorisations can each wait for the other's
    thread in XLA's pool, for ever, on a machine with few cores.

    A function of keys alone, such as a reset, has no input to nudge: its random draws stand in.
    """

    def __init__(self, jaxpr: ClosedJaxpr, inputs: Sequence[Leaf]) -> None:
        def flat(jitter: Any, *arrays: Any) -> list[Any]:
            arguments = list(map(typed, jaxpr.in_avals, arrays))
            if any(map(_is_float, jaxpr.in_avals)):
                return list(map(raw, jaxpr_as_fun(jaxpr)(*arguments)))
            return list(map(raw, _with_jittered_draws(jaxpr, arguments, jitter)))

        self._cpu = jax.sharding.SingleDeviceSharding(jax.devices("cpu")[0])
        shapes = [
            jax.ShapeDtypeStruct(shape, dtype, sharding=self._cpu)
            for shape, dtype in (((_JITTERS,), "float32"), *inputs)
        ]
        self._compiled = compile_quickly(jax.jit(flat).lower(*shapes))

    def __call__(self, arrays: Sequence[Any], jitter: Any = None) -> Arrays:
        jitter = np.ones((len(arrays[0]), _JITTERS), np.float32) if jitter is None else jitter
        batches = [jitter, *map(np.asarray, arrays)]
        rows = [self._compiled(*(x[row, ...] for x in batches)) for row in range(len(jitter))]
        return [np.stack(output) for output in zip(*rows, strict=True)]

    def nudged(self, arrays: Arrays, sizes: NDArray[Any], rng: np.random.Generator) -> Arrays:
        """Each row's floats move by up to its size, relatively."""

        def moved(array: NDArray[Any]) -> NDArray[Any]:
            if array.dtype.kind != "f":
                return array
            with np.errstate(all="ignore"):
                factors = 1 + sizes * rng.uniform(-1, 1, array.T.shape)
                return (array.T * factors).T.astype(array.dtype)

        return self(list(map(moved, arrays)), moved(np.ones((len(sizes), _JITTERS), np.float32)))


def _is_float(aval: Any) -> bool:
    return not is_key(aval.dtype) and aval.dtype.kind == "f"


def _is_random(aval: Any) -> bool:
    return is_key(aval.dtype) or aval.dtype == np.uint32


def _with_jittered_draws(closed: ClosedJaxpr, arguments: list[Any], jitter: Any) -> list[Any]:
    """Runs the jaxpr, and scales every float that an equation makes from a key."""
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *arguments], strict=True))

    def read(var: Any) -> Any:
        return var.val if isinstance(var, Literal) else values[var]

    for eqn in jaxpr.eqns:
        primitive, draws = eqn.primitive, any(_is_random(var.aval) for var in eqn.invars)
        with eqn.ctx.manager:
            results = primitive.bind(
                *map(read, eqn.invars), **primitive.get_bind_params(eqn.params)
            )
        for var, x in zip(
            eqn.outvars, results if primitive.multiple_results else [results], strict=True
        ):
            values[var] = x * jnp.resize(jitter, x.shape) if draws and _is_float(x) else x
    return list(map(read, jaxpr.outvars))
