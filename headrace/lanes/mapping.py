"""Implements `headrace.lane_map`, which is `jit(vmap(fn))` on the lane compiler."""

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from headrace.lanes import cache
from headrace.lanes.checking import check
from headrace.lanes.jaxprs import unwrap_keys, wrap_keys
from headrace.lanes.program import Program

_CHECKED_ROWS = 4 * check.BATCH


def lane_map(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Maps `fn` over a leading axis, compiling once for each signature of a row."""
    compiled: dict[Hashable, Callable[..., Any]] = {}

    @functools.wraps(fn)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        rows = _row_count(leaves)
        dtypes = [jax.dtypes.canonicalize_dtype(x.dtype, allow_extended_dtype=True) for x in leaves]
        row_types = tuple(zip((x.shape[1:] for x in leaves), dtypes, strict=True))
        signature = tree, row_types
        run = compiled.get(signature)
        if run is None:
            one_row = jax.tree.unflatten(tree, [jax.ShapeDtypeStruct(*x) for x in row_types])
            run = _compile(fn, one_row, leaves)
            if rows:  # with an empty batch, the kernel has not been checked
                compiled[signature] = run
        return run(*args, **kwargs)

    return mapped


def _row_count(leaves: list[Any]) -> int:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        raise TypeError("lane_map runs machine code of its own: call it outside jit, grad and vmap")
    shapes: list[tuple[int, ...]] = [getattr(leaf, "shape", ()) for leaf in leaves]
    if not all(shapes) or len({shape[0] for shape in shapes}) != 1:
        raise ValueError(
            f"lane_map needs arrays that share a leading axis, and got shapes {shapes}"
        )
    return len(leaves[0])


def _compile(fn: Callable[..., Any], one_row: Any, leaves: list[Any]) -> Callable[..., Any]:
    """Compiles `fn` and checks it on the first call's rows. It falls back to XLA on a mismatch."""
    program = Program(lambda args, kwargs: fn(*args, **kwargs), *one_row)
    build = cache.build({"fn": program})
    if len(leaves[0]):
        samples = [
            np.asarray(unwrap_keys(array), leaf.dtype)[:_CHECKED_ROWS]
            for array, leaf in zip(leaves, program.inputs, strict=True)
        ]
        build = cache.verify(build, lambda: check.mismatch(program, build.kernels["fn"], samples))
    program.forget_graph()
    if build.mismatch:
        warnings.warn(f"lane_map is using XLA, because {build.mismatch}", stacklevel=3)
        return jax.jit(jax.vmap(fn))
    kernel = build.kernels["fn"]
    cpu = jax.devices("cpu")[0]
    avals = program.jaxpr.out_avals
    tree = jax.tree.structure(program.result)

    def run(*args: Any, **kwargs: Any) -> Any:
        results = kernel([unwrap_keys(leaf) for leaf in jax.tree.leaves((args, kwargs))])
        return jax.tree.unflatten(tree, map(wrap_keys, avals, jax.device_put(results, cpu)))

    return run
