"""Lowering rules for reductions, cumulative reductions, `argmin` and `argmax`."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from itertools import accumulate

import numpy as np

from headrace.lanes.ir.arithmetic import BinaryOp, add, less, maximum, minimum, multiply
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import Context, Nodes, Rule


def grouped(x: Nodes, *groups: Sequence[int]) -> Nodes:
    """`x` with its other axes merged into the first, then one axis for each group of axes."""
    others = [axis for axis in range(x.ndim) if all(axis not in group for group in groups)]
    order = [others, *groups]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in order]
    return x.transpose([axis for group in order for axis in group]).reshape(sizes)


def _reduce(combine: BinaryOp, identity: int | None, ctx: Context, x: Nodes) -> Nodes:
    columns = grouped(x, ctx.params["axes"]).T
    if not len(columns):  # JAX itself refuses the maximum or minimum of nothing
        return ctx.constant(np.full(ctx.out_aval.shape, identity).astype(ctx.out_aval.dtype))
    pair = partial(ctx.map, partial(combine, ctx.in_dtype))
    # In short runs, which the core overlaps: one long chain would wait on each addition in turn.
    totals = [reduce(pair, columns[n : n + 8]) for n in range(0, len(columns), 8)]
    return reduce(pair, totals).reshape(ctx.out_aval.shape)


def _cumulative(combine: BinaryOp, ctx: Context, x: Nodes) -> Nodes:
    if not x.size:
        return x
    direction = -1 if ctx.params["reverse"] else 1
    parts = np.moveaxis(x, ctx.params["axis"], 0)[::direction]
    totals = list(accumulate(parts, partial(ctx.map, partial(combine, ctx.in_dtype))))
    return np.stack(totals[::direction], ctx.params["axis"])


def _arg_extreme(largest: bool, ctx: Context, x: Nodes) -> Nodes:
    def first_best(best: Scalar, *rest: Scalar) -> Scalar:
        index = best.lift(0, "i")
        for number, value in enumerate(rest, 1):
            low, high = (best, value) if largest else (value, best)
            if value.kind == "f":  # the first NaN wins
                wins = ~(high.op("le", low) | best.is_nan())
            else:
                wins = less(ctx.in_dtype, low, high)
            best = wins.select(value, best)
            index = wins.select(number, index)
        return index

    ctx.graph.charge(x.size // 8)
    return ctx.map(first_best, *grouped(x, ctx.params["axes"]).T).reshape(ctx.out_aval.shape)


RULES: dict[str, Rule] = {
    "reduce_sum": partial(_reduce, add, 0),
    "reduce_prod": partial(_reduce, multiply, 1),
    "reduce_max": partial(_reduce, maximum, None),
    "reduce_min": partial(_reduce, minimum, None),
    "reduce_and": partial(_reduce, lambda dtype, a, b: a & b, -1),
    "reduce_or": partial(_reduce, lambda dtype, a, b: a | b, 0),
    "reduce_xor": partial(_reduce, lambda dtype, a, b: a ^ b, 0),
    "cumsum": partial(_cumulative, add),
    "cumprod": partial(_cumulative, multiply),
    "cummax": partial(_cumulative, maximum),
    "cummin": partial(_cumulative, minimum),
    "argmax": partial(_arg_extreme, True),
    "argmin": partial(_arg_extreme, False),
}
