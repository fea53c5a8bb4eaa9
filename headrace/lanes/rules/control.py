"""Calls, branches and loops."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from headrace.lanes.graph import Loop
from headrace.lanes.rules.elementwise import select_n
from headrace.lanes.rules.site import Nodes, Rule, Site, stored_shape

MAX_WHILE_TRIPS = 1_000_000
_UNROLLED_EQUATIONS = 64


def _call(parameter: str) -> Rule:
    return lambda site, *operands: site.call(site[parameter], operands)


def _cond(site: Site, index: Nodes, *operands: Nodes) -> list[Nodes]:
    branches = site["branches"]
    known = site.graph.values.get(int(index))
    if known is not None:
        return site.call(branches[min(max(known, 0), len(branches) - 1)], operands)
    results = [site.call(branch, operands) for branch in branches]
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


def _equations(jaxpr: Any) -> int:
    inner = (p for eqn in jaxpr.eqns for p in eqn.params.values() if hasattr(p, "eqns"))
    return len(jaxpr.eqns) + sum(map(_equations, inner))


def _scan(site: Site, *operands: Nodes) -> list[Nodes]:
    body, length = site["jaxpr"], site["length"]
    fixed, carried = site["num_consts"], site["num_carry"]
    consts, carry = operands[:fixed], list(operands[fixed : fixed + carried])
    xs = operands[fixed + carried :]
    ys = [np.empty(stored_shape(var.aval), np.int64) for var in site.eqn.outvars[carried:]]
    # Lanes have no indexed memory, so a scan over slices is unrolled whatever its length.
    if not xs and not ys and length > 1 and length * _equations(body) > _UNROLLED_EQUATIONS:
        return _loop(site, length, carry, lambda _, values: site.call(body, [*consts, *values]))
    for trip in range(length)[:: -1 if site["reverse"] else 1]:
        results = site.call(body, [*consts, *carry, *(x[trip, ...] for x in xs)])
        carry = results[:carried]
        for y, value in zip(ys, results[carried:], strict=True):
            y[trip] = value
    return [*carry, *ys]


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
