"""A jaxpr as one flat list of equations over numbered values, with its calls inlined."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jax.extend.core import Literal

from headrace.lanes.tunables import Places, Tunables

# Each primitive that only calls a jaxpr, and the parameter that holds it.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "checkpoint": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


class Equation(NamedTuple):
    eqn: Any
    inputs: list[int]
    outputs: list[int]
    callers: tuple[Any, ...]  # the calls that it was inlined from, outermost first


class Constant(NamedTuple):
    value: Any
    number_places: Places | None  # if it is tunable


@dataclass
class Flat:
    avals: list[Any] = field(default_factory=list)  # of each value
    constants: dict[int, Constant] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def add_value(self, var: Any) -> int:
        self.avals.append(var.aval)
        return len(self.avals) - 1


def inline(closed: Any, tunables: Tunables) -> Flat:
    flat = Flat()
    flat.inputs = [flat.add_value(var) for var in getattr(closed, "jaxpr", closed).invars]
    flat.outputs = _append(flat, closed, flat.inputs, (), tunables)
    return flat


def _append(
    flat: Flat, closed: Any, operands: Sequence[int], callers: tuple[Any, ...], tunables: Tunables
) -> list[int]:
    jaxpr = getattr(closed, "jaxpr", closed)
    consts = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))
    values = dict(zip(jaxpr.invars, operands, strict=True))

    def read(var: Any, places: Places | None = None) -> int:
        is_literal = isinstance(var, Literal)
        if not is_literal and places is None and var in values:
            return values[var]
        value = flat.add_value(var)
        flat.constants[value] = Constant(var.val if is_literal else consts[var], places)
        if not is_literal and places is None:
            values[var] = value
        return value

    for eqn in jaxpr.eqns:
        inputs = [read(var, tunables.places(eqn, n)) for n, var in enumerate(eqn.invars)]
        if (parameter := _CALLS.get(eqn.primitive.name)) is not None:
            outputs = _append(flat, eqn.params[parameter], inputs, (*callers, eqn), tunables)
        else:
            outputs = list(map(flat.add_value, eqn.outvars))
            flat.equations.append(Equation(eqn, inputs, outputs, callers))
        values.update(zip(eqn.outvars, outputs, strict=True))
    return list(map(read, jaxpr.outvars))
