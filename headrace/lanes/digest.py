"""Digests of all that decides what a jaxpr computes."""

import hashlib
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from headrace.lanes.reference import raw
from headrace.lanes.tunables import Tunables

# The flags that act after tracing; the others have already shaped the jaxpr.
_FLAGS = ("jax_enable_x64", "jax_threefry_partitionable", "jax_random_seed_offset")


def digest(closed: Any, left_out: Tunables | None = None) -> str:
    """With `left_out`, jaxprs that differ only in those numbers have one digest."""
    flags = [jax.__version__, *(getattr(jax.config, name, None) for name in _FLAGS)]
    return _hash(flags, _Describer(left_out).describe(closed))


def _hash(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


class _Describer:
    def __init__(self, left_out: Tunables | None) -> None:
        self._left_out = left_out
        self._seen: dict[int, str] = {}

    def describe(self, thing: Any) -> Any:
        """A jaxpr, or a parameter of one of its equations."""
        if hasattr(thing, "eqns"):
            if id(thing) not in self._seen:
                self._seen[id(thing)] = self._jaxpr(thing)
            return self._seen[id(thing)]
        if hasattr(thing, "expand"):  # JAX 0.12's high-level primitives, which are callable
            return type(thing).__qualname__, self.describe(sorted(thing.params.items()))
        if isinstance(thing, tuple | list):
            return [self.describe(item) for item in thing]
        if hasattr(thing, "__array__") and not isinstance(thing, type):
            array = np.asarray(raw(thing))
            return array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        # Functions are derivative rules, which no kernel runs, and their text holds an address.
        is_function = hasattr(thing, "call_wrapped") or (
            callable(thing) and not isinstance(thing, type)
        )
        return None if is_function else repr(thing)

    def _jaxpr(self, closed: Any) -> str:
        jaxpr, left_out = getattr(closed, "jaxpr", closed), self._left_out
        consts = getattr(closed, "consts", ())
        numbers: dict[Any, int] = {}
        unread: dict[
            Any, Any
        ] = {}  # constants that count from their first folded use, if they have one

        def name(var: Any) -> Any:
            aval = var.aval
            if isinstance(var, Literal):
                return self.describe(var.val), aval.dtype.name
            if var in numbers:
                return numbers[var]
            numbers[var] = len(numbers)
            return (str(aval), self.describe(unread[var])) if var in unread else str(aval)

        def operand(eqn: Any, n: int) -> Any:
            places = left_out.places(eqn, n) if left_out else None
            aval = eqn.invars[n].aval
            return name(eqn.invars[n]) if places is None else (aval.dtype.name, aval.shape, places)

        parts: list[Any] = []
        if left_out:
            unread.update(zip(jaxpr.constvars, consts, strict=True))
        else:
            parts += [self.describe(consts), list(map(name, jaxpr.constvars))]
        parts.append(list(map(name, jaxpr.invars)))
        for eqn in jaxpr.eqns:
            params = [(key, self.describe(value)) for key, value in sorted(eqn.params.items())]
            inputs = [operand(eqn, n) for n in range(len(eqn.invars))]
            parts.append((eqn.primitive.name, params, [*inputs, *map(name, eqn.outvars)]))
        return _hash(parts, list(map(name, jaxpr.outvars)))
