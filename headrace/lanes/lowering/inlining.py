"""Flattens a jaxpr to one list of equations over numbered values, by inlining its calls."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from jax.extend.core import Literal
from numpy.typing import ArrayLike

from headrace.lanes.jaxprs import Aval, Eqn, Jaxpr, Var, consts_by_var
from headrace.lanes.tunables import NumberIndices, Tunables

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
    """An equation of a `FlatJaxpr`. Its inputs and outputs are the numbers of values."""

    eqn: Eqn
    inputs: list[int]
    outputs: list[int]
    callers: tuple[Eqn, ...]  # the calls that it was inlined from, outermost first


class Constant(NamedTuple):
    value: ArrayLike
    number_indices: NumberIndices | None  # None unless it is tunable


@dataclass
class FlatJaxpr:
    """A jaxpr with no calls in it. Branches and loops keep their bodies."""

    avals: list[Aval] = field(default_factory=list)  # of each value
    constants: dict[int, Constant] = field(default_factory=dict)
    equations: list[Equation] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    outputs: list[int] = field(default_factory=list)

    def add_value(self, var: Var) -> int:
        self.avals.append(var.aval)
        return len(self.avals) - 1


def inline(jaxpr: Jaxpr, tunables: Tunables) -> FlatJaxpr:
    flat = FlatJaxpr()
    flat.inputs = [flat.add_value(var) for var in jaxpr.invars]
    flat.outputs = _append(flat, jaxpr, flat.inputs, (), tunables)
    return flat


def _append(
    flat: FlatJaxpr,
    jaxpr: Jaxpr,
    operands: Sequence[int],
    callers: tuple[Eqn, ...],
    tunables: Tunables,
) -> list[int]:
    """Appends a jaxpr's equations to `flat`, and returns the values of its results."""
    consts = consts_by_var(jaxpr)
    values = dict(zip(jaxpr.invars, operands, strict=True))

    def add_constant(var: Var, constant: Constant) -> int:
        value = flat.add_value(var)
        flat.constants[value] = constant
        return value

    def read(var: Var, indices: NumberIndices | None = None) -> int:
        if isinstance(var, Literal):
            return add_constant(var, Constant(var.val, indices))
        if indices is not None:  # each tunable use of a constant has numbers of its own
            return add_constant(var, Constant(consts[var], indices))
        if var not in values:
            values[var] = add_constant(var, Constant(consts[var], None))
        return values[var]

    for eqn in jaxpr.eqns:
        inputs = [read(var, tunables.indices(eqn, n)) for n, var in enumerate(eqn.invars)]
        if eqn.primitive.name in _CALLS:
            callee = eqn.params[_CALLS[eqn.primitive.name]]
            outputs = _append(flat, callee, inputs, (*callers, eqn), tunables)
        else:
            outputs = list(map(flat.add_value, eqn.outvars))
            flat.equations.append(Equation(eqn, inputs, outputs, callers))
        values.update(zip(eqn.outvars, outputs, strict=True))
    return list(map(read, jaxpr.outvars))
