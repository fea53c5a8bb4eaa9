"""Calls, branches and loops."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace.lanes.graph import Loop
from headrace.lanes.rules.elementwise import select_n
from headrace.lanes.rules.site import Nodes, Rule, Site, kind_of, stored_shape
from headrace.lanes.scalar import Scalar

MAX_WHILE_TRIPS = 1_000_000
_CHEAP = 100  # up to this cost, a loop is unrolled and a branch always runs


def _call(parameter: str) -> Rule:
    return lambda site, *operands: site.call(site[parameter], operands)


def _cond(site: Site, index: Nodes, *operands: Nodes) -> list[Nodes]:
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
        with graph.loop(1, guard=chosen.equals(number).node):
            values = site.call(branch, _nodewise(inside, operands))
        results.append(_nodewise(graph.last, values))
    return [select_n(site, index, *cases) for cases in zip(*results, strict=True)]


def _platform_index(site: Site) -> Nodes:
    groups = site["platforms"]  # the default, None, comes last
    return site.constant(next(n for n, group in enumerate(groups) if not group or "cpu" in group))


def _nodewise(change: Callable[[int], int], arrays: Sequence[Nodes]) -> list[Nodes]:
    return [
        np.array([change(node) for node in array.ravel().tolist()], np.int64).reshape(array.shape)
        for array in arrays
    ]


def _loop(
    site: Site, trips: int, first: Sequence[Nodes], body: Callable[[Loop, list[Nodes]], list[Nodes]]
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


def _scan(site: Site, *operands: Nodes) -> list[Nodes]:
    body, length = site["jaxpr"], site["length"]
    if "ft_in" in site.eqn.params:  # newer JAX gives the operands' groups in place of their counts
        fixed, carried, _ = map(len, site["ft_in"].unpack())
    else:
        fixed, carried = site["num_consts"], site["num_carry"]
    consts, carry = operands[:fixed], list(operands[fixed : fixed + carried])
    way = -1 if site["reverse"] else 1
    xs = [x[::way] for x in operands[fixed + carried :]]
    ys = [
        np.full(stored_shape(var.aval), site.graph.const(kind_of(var.aval.dtype), 0))
        for var in site.eqn.outvars[carried:]
    ]

    def trip(loop: Loop, values: list[Nodes]) -> list[Nodes]:
        number, ys = Scalar(site.graph, int(values[0])), values[1 + carried :]
        slices = [x[0, ...] for x in xs]
        for n in range(1, length if xs else 0):
            now = number.equals(n)
            slices = [site.select(now, x[n, ...], old) for x, old in zip(xs, slices, strict=True)]
        results = site.call(body, [*consts, *values[1 : 1 + carried], *slices])
        ys = [
            np.stack([site.select(number.equals(n), new, y[n, ...]) for n in range(length)])
            for y, new in zip(ys, results[carried:], strict=True)
        ]
        return [np.array((number + 1).node), *results[:carried], *ys]

    # Lanes have no indexed memory, so each trip of a loop selects among all the slices.
    cost, selects = _cost(body), sum(array.size for array in (*xs, *ys))
    if length > 1 and length * cost > _CHEAP and selects <= 2 * cost:
        zero = np.array(site.graph.const("i", 0))
        results = _loop(site, length, [zero, *carry, *ys], trip)[1:]
        carry, ys = results[:carried], results[carried:]
    else:
        for n in range(length):
            results = site.call(body, [*consts, *carry, *(x[n, ...] for x in xs)])
            carry = results[:carried]
            for y, value in zip(ys, results[carried:], strict=True):
                y[n] = value
    return [*carry, *(y[::way] for y in ys)]


def _while(site: Site, *operands: Nodes) -> list[Nodes]:
    tested, used = site["cond_nconsts"], site["cond_nconsts"] + site["body_nconsts"]

    def goes_on(values: Sequence[Nodes]) -> Nodes:
        return site.call(site["cond_jaxpr"], [*operands[:tested], *values])[0]

    def any_of(
        flags: Nodes,
    ) -> int:  # a vmap inside the function gives one flag for each of its rows
        node = site.graph.const("b", False)
        for flag in flags.ravel().tolist():
            node = site.graph.make("or", node, flag)
        return node

    def body(loop: Loop, values: list[Nodes]) -> list[Nodes]:
        active, *old = values
        new = site.call(site["body_jaxpr"], [*operands[tested:used], *old])
        kept = [select_n(site, active, *pair) for pair in zip(old, new, strict=True)]
        active = goes_on(kept)
        loop.active = any_of(active)
        return [active, *kept]

    first = operands[used:]
    return _loop(site, MAX_WHILE_TRIPS, [goes_on(first), *first], body)[1:]


RULES: dict[str, Rule] = {
    "jit": _call("jaxpr"),
    "remat2": _call("jaxpr"),
    "checkpoint": _call("jaxpr"),
    "closed_call": _call("call_jaxpr"),
    "custom_jvp_call": _call("call_jaxpr"),
    "custom_vjp_call": _call("call_jaxpr"),
    "cond": _cond,
    "platform_index": _platform_index,
    "scan": _scan,
    "while": _while,
}
