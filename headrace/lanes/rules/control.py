"""Lowering rules for branches and loops."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from headrace.lanes.ir.arithmetic import kind_of
from headrace.lanes.ir.graph import Graph, Loop
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.jaxprs import stored_shape
from headrace.lanes.rules.arrays import read_slice, stack_slices
from headrace.lanes.rules.context import Context, Nodes, Rule, Table, Value, as_nodes
from headrace.lanes.rules.elementwise import select_n


def _map_nodes(function: Callable[[int], int], arrays: Sequence[Value]) -> list[Nodes]:
    return [
        np.array(list(map(function, array.ravel().tolist())), np.int64).reshape(array.shape)
        for array in map(as_nodes, arrays)
    ]


def _cost(value: object) -> int:
    """Estimates the operations in a jaxpr, or a tuple of them, from each equation's operands."""
    if isinstance(value, tuple):
        return sum(map(_cost, value))
    return sum(
        _cost(tuple(eqn.params.values())) or max((v.aval.size for v in eqn.invars), default=0)
        for eqn in getattr(value, "eqns", ())
    )


def _cond(ctx: Context, index: Nodes, *operands: Value) -> list[Nodes]:
    """Each lane selects its branch's results. A long branch is skipped when no lane takes it."""
    graph = ctx.graph
    branches = ctx.params["branches"]
    selected = Scalar(graph, int(index)).clip(0, len(branches) - 1)
    if selected.constant is not None:
        return ctx.lower_jaxpr(branches[selected.constant], operands)
    results = []
    for number, branch in enumerate(branches):
        if _cost(branch) <= graph.thresholds.max_inline_cost:
            results.append(ctx.lower_jaxpr(branch, operands))
            continue
        pin = partial(graph.inside, outer=graph.scope)
        taken = graph.make("and", selected.equals(number).node, graph.live_mask)
        with graph.loop(1, guard=taken):
            graph.live_mask = taken
            pinned = [x if isinstance(x, Table) else _map_nodes(pin, [x])[0] for x in operands]
            values = ctx.lower_jaxpr(branch, pinned)
        results.append(_map_nodes(graph.last, values))
    return [select_n(ctx, index, *cases) for cases in zip(*results, strict=True)]


def _platform_index(ctx: Context) -> Nodes:
    groups = ctx.params["platforms"]  # the default, None, comes last
    return ctx.constant(next(n for n, group in enumerate(groups) if not group or "cpu" in group))


def _set_updates(loop: Loop, carries: list[Nodes], updated: list[Nodes]) -> None:
    """Gives each carry its value for the next trip."""
    for old, new in zip(carries, updated, strict=True):
        loop.updated.update(zip(old.ravel().tolist(), new.ravel().tolist(), strict=True))


def _scan(ctx: Context, *operands: Value) -> list[Nodes]:
    const_count, carry_count, _ = map(len, ctx.params["ft_in"].unpack())
    xs_start = const_count + carry_count
    consts = operands[:const_count]
    initial = list(map(as_nodes, operands[const_count:xs_start]))
    direction = -1 if ctx.params["reverse"] else 1
    xs = [
        Table(ctx.graph, x.values[::direction]) if isinstance(x, Table) else x[::direction]
        for x in operands[xs_start:]
    ]
    sliced_elements = sum(x.size for x in xs)
    sliced_elements += sum(var.aval.size for var in ctx.eqn.outvars[carry_count:])
    lower_scan = _scan_as_loop if _is_worth_a_loop(ctx, sliced_elements) else _scan_unrolled
    final, ys = lower_scan(ctx, consts, initial, xs)
    return [*final, *(y[::direction] for y in ys)]


def _is_worth_a_loop(ctx: Context, sliced_elements: int) -> bool:
    """Whether a scan stays a loop, which must pass its `sliced_elements` through memory."""
    thresholds = ctx.graph.thresholds
    length = ctx.params["length"]
    cost = _cost(ctx.params["jaxpr"])
    if length <= 1 or length * cost <= thresholds.max_inline_cost:
        return False
    return sliced_elements <= 2 * cost or length * cost > thresholds.max_unrolled_cost


def _scan_as_loop(
    ctx: Context, consts: Sequence[Value], initial: list[Nodes], xs: Sequence[Value]
) -> tuple[list[Nodes], list[Nodes]]:
    graph = ctx.graph
    with graph.loop(ctx.params["length"]) as loop:
        carries = _map_nodes(graph.carry, initial)
        counter = Scalar(graph, graph.counter())
        slices = [read_slice(x, counter) for x in xs]
        results = ctx.lower_jaxpr(ctx.params["jaxpr"], [*consts, *carries, *slices])
        updated = results[: len(carries)]
        _set_updates(loop, carries, updated)
    final = _map_nodes(graph.last, updated)
    return final, [stack_slices(graph, y, counter) for y in results[len(carries) :]]


def _scan_unrolled(
    ctx: Context, consts: Sequence[Value], initial: list[Nodes], xs: Sequence[Value]
) -> tuple[list[Nodes], list[Nodes]]:
    carries = initial
    ys = [
        np.full(stored_shape(var.aval), ctx.graph.const(kind_of(var.aval.dtype), 0))
        for var in ctx.eqn.outvars[len(carries) :]
    ]
    for trip in range(ctx.params["length"]):
        slices = [as_nodes(x)[trip, ...] for x in xs]
        results = ctx.lower_jaxpr(ctx.params["jaxpr"], [*consts, *carries, *slices])
        carries = results[: len(carries)]
        for y, value in zip(ys, results[len(carries) :], strict=True):
            y[trip] = value
    return carries, ys


def _while(ctx: Context, *operands: Value) -> list[Nodes]:
    """Loops until every lane is done. A lane that is done keeps its state."""
    graph = ctx.graph
    outer_mask = graph.live_mask
    cond_end = ctx.params["cond_nconsts"]
    body_end = cond_end + ctx.params["body_nconsts"]

    def condition(state: Sequence[Value]) -> Nodes:
        return ctx.lower_jaxpr(ctx.params["cond_jaxpr"], [*operands[:cond_end], *state])[0]

    initial = operands[body_end:]
    initially_active = condition(initial)
    with graph.loop(graph.thresholds.max_while_trips) as loop:
        carries = _map_nodes(graph.carry, [initially_active, *initial])
        active, *old = carries
        # A lane that is done must keep no inner loop going.
        graph.live_mask = _active_lanes(graph, active, outer_mask)
        new = ctx.lower_jaxpr(ctx.params["body_jaxpr"], [*operands[cond_end:body_end], *old])
        graph.live_mask = outer_mask
        state = [select_n(ctx, active, *pair) for pair in zip(old, new, strict=True)]
        still_active = condition(state)
        loop.active = _active_lanes(graph, still_active, outer_mask)
        updated = [still_active, *state]
        _set_updates(loop, carries, updated)
    return _map_nodes(graph.last, updated)[1:]


def _active_lanes(graph: Graph, flags: Nodes, outer_mask: int) -> int:
    """The mask of the live lanes with any flag set. A `vmap` in the function gives several."""
    any_flag = graph.const("b", False)
    for flag in flags.ravel().tolist():
        any_flag = graph.make("or", any_flag, flag)
    return graph.make("and", any_flag, outer_mask)


RULES: dict[str, Rule] = {
    "cond": _cond,
    "platform_index": _platform_index,
    "scan": _scan,
    "while": _while,
}
