"""`headrace.lane_map`."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from headrace.lanes import cache
from headrace.lanes.checking import check
from headrace.lanes.program import Program
from headrace.lanes.reference import raw, typed

_CHECKED_ROWS = 4 * check.BATCH


def lane_map(fn: Callable[..., Any]) -> Callable[..., Any]:
    compiled: dict[Any, Callable[..., Any]] = {}

    @functools.wraps(fn)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        rows = _row_count(leaves)
        dtypes = [jax.dtypes.canonicalize_dtype(x.dtype, allow_extended_dtype=True) for x in leaves]
        signature = (tree, *((x.shape[1:], dtype) for x, dtype in zip(leaves, dtypes, strict=True)))
        run = compiled.get(signature)
        if run is None:
            one_row = jax.tree.unflatten(
                tree, [jax.ShapeDtypeStruct(*leaf) for leaf in signature[1:]]
            )
            run = _compile(fn, one_row, leaves)
            if rows:  # an empty batch has checked nothing
                compiled[signature] = run
        return run(*args, **kwargs)

    return mapped


def _row_count(leaves: list[Any]) -> int:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise TypeError("lane_map runs machine code of its own: call it outside jit, grad and vmap")
    lengths = {leaf.shape[0] if getattr(leaf, "shape", ()) else None for leaf in leaves}
    if len(lengths) != 1 or None in lengths:
        shapes = [getattr(leaf, "shape", ()) for leaf in leaves]
        raise ValueError(
            f"lane_map needs arrays that share a leading axis, and got shapes {shapes}"
        )
    return len(leaves[0])


def _compile(fn: Callable[..., Any], one_row: Any, leaves: list[Any]) -> Callable[..., Any]:
    program = Program(lambda args, kwargs: fn(*args, **kwargs), *one_row)
    build = cache.build({"fn": program})
    if len(leaves[0]):
        samples = [
            np.asarray(raw(array), leaf.dtype)[:_CHECKED_ROWS]
            for array, leaf in zip(leaves, program.inputs, strict=True)
        ]
        build = cache.verify(build, lambda: check.mismatch(program, build.kernels["fn"], samples))
    program.forget_graph()
    if build.mismatch:
        warnings.warn(f"lane_map is using XLA, because {build.mismatch}", stacklevel=3)
        return jax.jit(jax.vmap(fn))
    kernel, cpu = build.kernels["fn"], jax.devices("cpu")[0]
    avals, tree = program.jaxpr.out_avals, jax.tree.structure(program.result)

    def run(*args: Any, **kwargs: Any) -> Any:
        results = kernel([raw(leaf) for leaf in jax.tree.leaves((args, kwargs))])
        return jax.tree.unflatten(tree, map(typed, avals, jax.device_put(results, cpu)))

    return run
