"""Branches and loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace.lanes.ir.graph import Loop
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.arrays import read_slice, stack_slices
from headrace.lanes.rules.context import Nodes, Rule, Site, Table, as_nodes, kind_of, stored_shape
from headrace.lanes.rules.elementwise import select_n

MAX_WHILE_TRIPS = 1_000_000
_CHEAP = 100  # up to this cost, a loop is unrolled and a branch always runs
_MOST_UNROLLED = 4000  # past this cost, a scan is a loop even if it mostly moves slices about


def _cond(site: Site, index: Nodes, *operands: Nodes | Table) -> list[Nodes]:
    """Each lane picks its branch's results. A long branch is skipped when no lane takes it."""
    graph, branches = site.graph, site["branches"]
    chosen = Scalar(graph, int(index)).clip(0, len(branches) - 1)
    if chosen.known is not None:
        return site.call(branches[chosen.known], operands)
    results = []
    for number, branch in enumerate(branches):
        if _cost(branch) <= _CHEAP:
            results.append(site.call(branch, operands))
            continue
        inside = partial(graph.inside, outer=graph.scope)
        taken = graph.make("and", chosen.equals(number).node, graph.live)
        with graph.loop(1, guard=taken):
            graph.live = taken
            tied = [x if isinstance(x, Table) else _nodewise(inside, [x])[0] for x in operands]
            values = site.call(branch, tied)
        results.append(_nodewise(graph.last, values))
    return [select_n(site, index, *cases) for cases in zip(*results, strict=True)]


def _platform_index(site: Site) -> Nodes:
    groups = site["platforms"]  # the default, None, comes last
    return site.constant(next(n for n, group in enumerate(groups) if not group or "cpu" in group))


def _nodewise(change: Callable[[int], int], arrays: Sequence[Nodes | Table]) -> list[Nodes]:
    return [
        np.array([change(node) for node in array.ravel().tolist()], np.int64).reshape(array.shape)
        for array in map(as_nodes, arrays)
    ]


def _loop(
    site: Site,
    trips: int,
    first: Sequence[Nodes | Table],
    body: Callable[[Loop, list[Nodes]], list[Nodes]],
) -> list[Nodes]:
    with site.graph.loop(trips) as loop:
        carries = _nodewise(site.graph.carry, first)
        following = body(loop, carries)
        for old, new in zip(carries, following, strict=True):
            loop.following.update(zip(old.ravel().tolist(), new.ravel().tolist(), strict=True))
    return _nodewise(site.graph.last, following)


def _cost(thing: Any) -> int:
    """A rough count of the operations in a jaxpr: the largest operand of each equation."""
    if isinstance(thing, tuple):
        return sum(map(_cost, thing))
    return sum(
        _cost(tuple(eqn.params.values())) or max((v.aval.size for v in eqn.invars), default=0)
        for eqn in getattr(thing, "eqns", ())
    )


def _scan(site: Site, *operands: Any) -> list[Nodes]:
    body, length = site["jaxpr"], site["length"]
    if "ft_in" in site.eqn.params:  # newer JAX gives the operands' groups in place of their counts
        fixed, carried, _ = map(len, site["ft_in"].unpack())
    else:
        fixed, carried = site["num_consts"], site["num_carry"]
    consts, carry = operands[:fixed], list(map(as_nodes, operands[fixed : fixed + carried]))
    way = -1 if site["reverse"] else 1
    xs = [
        Table(site.graph, x.values[::way]) if isinstance(x, Table) else x[::way]
        for x in operands[fixed + carried :]
    ]
    stacked = [var.aval for var in site.eqn.outvars[carried:]]
    cost, moved = _cost(body), sum(array.size for array in (*xs, *stacked))
    is_worth_a_loop = moved <= 2 * cost or length * cost > _MOST_UNROLLED
    as_loop = length > 1 and length * cost > _CHEAP and is_worth_a_loop
    carry, ys = (_looped if as_loop else _unrolled)(site, consts, carry, xs)
    return [*carry, *(y[::way] for y in ys)]


def _looped(
    site: Site, consts: Sequence[Any], carry: list[Nodes], xs: list[Any]
) -> tuple[list[Nodes], list[Nodes]]:
    graph = site.graph
    trips: list[tuple[Nodes, Scalar]] = []

    def trip(loop: Loop, values: list[Nodes]) -> list[Nodes]:
        counter = Scalar(graph, graph.counter())
        slices = [read_slice(x, counter) for x in xs]
        results = site.call(site["jaxpr"], [*consts, *values, *slices])
        trips.extend((y, counter) for y in results[len(carry) :])
        return results[: len(carry)]

    last = _loop(site, site["length"], carry, trip)
    return last, [stack_slices(graph, y, counter) for y, counter in trips]


def _unrolled(
    site: Site, consts: Sequence[Any], carry: list[Nodes], xs: list[Any]
) -> tuple[list[Nodes], list[Nodes]]:
    ys = [
        np.full(stored_shape(var.aval), site.graph.const(kind_of(var.aval.dtype), 0))
        for var in site.eqn.outvars[len(carry) :]
    ]
    for n in range(site["length"]):
        results = site.call(site["jaxpr"], [*consts, *carry, *(as_nodes(x)[n, ...] for x in xs)])
        carry = results[: len(carry)]
        for y, value in zip(ys, results[len(carry) :], strict=True):
            y[n] = value
    return carry, ys


def _while(site: Site, *operands: Nodes | Table) -> list[Nodes]:
    graph, wanted = site.graph, site.graph.live
    tested, used = site["cond_nconsts"], site["cond_nconsts"] + site["body_nconsts"]

    def goes_on(values: Sequence[Nodes | Table]) -> Nodes:
        return site.call(site["cond_jaxpr"], [*operands[:tested], *values])[0]

    def lanes_going(flags: Nodes) -> int:
        """A vmap inside the function gives one flag for each of its rows."""
        node = graph.const("b", False)
        for flag in flags.ravel().tolist():
            node = graph.make("or", node, flag)
        return graph.make("and", node, wanted)

    def body(loop: Loop, values: list[Nodes]) -> list[Nodes]:
        active, *old = values
        graph.live = lanes_going(active)  # a lane that has finished keeps no inner loop going
        new = site.call(site["body_jaxpr"], [*operands[tested:used], *old])
        graph.live = wanted
        kept = [select_n(site, active, *pair) for pair in zip(old, new, strict=True)]
        active = goes_on(kept)
        loop.active = lanes_going(active)
        return [active, *kept]

    first = operands[used:]
    return _loop(site, MAX_WHILE_TRIPS, [goes_on(first), *first], body)[1:]


RULES: dict[str, Rule] = {
    "cond": _cond,
    "platform_index": _platform_index,
    "scan": _scan,
    "while": _while,
}
