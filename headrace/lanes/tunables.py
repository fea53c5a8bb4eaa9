"""Constants that a kernel reads when it is loaded, so that editing one needs no new code.

Folding is what makes physics fast, so a constant that reaches a folded library's code stays in the
code. So do the zeros of arrays, and large tables. The other numbers of the function are tunable.
"""

import os
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from headrace.lanes.frames import Words
from headrace.lanes.rules import elementwise
from headrace.lanes.rules.context import Table

Places = list[int | None]  # each element's place among the numbers; None for a zero that is folded

_LANES = os.path.dirname(__file__)
_JAX = os.path.dirname(jax.__file__) + os.sep
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Tunables:
    """The tunable uses of a jaxpr's constants.

    `folded` holds the paths of the libraries whose constants are folded. With None, all are.
    """

    def __init__(self, closed: Any, folded: tuple[str, ...] | None) -> None:
        self._closed = closed
        self._folded = folded or ()
        self._places: dict[tuple[int, int], Places] = {}  # by an equation's id and an operand
        self._zero_factors: set[tuple[int, int]] = set()
        self._words: list[int] = []
        self._searched: dict[int, list[bool]] = {}
        if folded is not None:
            self._search(closed)

    def places(self, eqn: Any, operand: int) -> Places | None:
        return self._places.get((id(eqn), operand))

    @property
    def numbers(self) -> Words:
        return np.array(self._words, np.int32)

    @property
    def zero_factors(self) -> list[int]:
        """The places of the numbers that are 0 and multiply something."""
        return [n for use in self._zero_factors for n in self._places[use] if n is not None]

    def with_unit_factors(self) -> Any:
        """The jaxpr with 1 for each of those."""
        return self._rewrite(self._closed)

    def _rewrite(self, thing: Any) -> Any:
        if isinstance(thing, tuple) and thing and all(id(x) in self._searched for x in thing):
            return tuple(map(self._rewrite, thing))
        if id(thing) not in self._searched:
            return thing
        jaxpr = getattr(thing, "jaxpr", thing)
        eqns = []
        for eqn in jaxpr.eqns:
            invars = [
                Literal(np.float32(1), var.aval) if (id(eqn), n) in self._zero_factors else var
                for n, var in enumerate(eqn.invars)
            ]
            params = {name: self._rewrite(value) for name, value in eqn.params.items()}
            eqns.append(eqn.replace(invars=invars, params=params))
        rewritten = jaxpr.replace(eqns=eqns)
        return rewritten if jaxpr is thing else ClosedJaxpr(rewritten, thing.consts)

    def _search(self, closed: Any) -> list[bool]:
        """Notes this jaxpr's tunable uses, and says which of its inputs must be folded."""
        if id(closed) in self._searched:
            return self._searched[id(closed)]
        jaxpr = getattr(closed, "jaxpr", closed)
        consts = dict(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))
        static = set(consts)
        for eqn in jaxpr.eqns:
            if all(isinstance(var, Literal) or var in static for var in eqn.invars):
                static.update(eqn.outvars)
        needed: set[Any] = set()  # to be folded
        for eqn in reversed(jaxpr.eqns):
            is_static = static.issuperset(eqn.outvars)
            folds = self._operands_to_fold(eqn, is_static, not needed.isdisjoint(eqn.outvars))
            for n, (var, is_folded) in enumerate(zip(eqn.invars, folds, strict=True)):
                is_literal = isinstance(var, Literal)
                if is_folded and not is_literal:
                    needed.add(var)
                elif not is_folded and (is_literal or var in consts):
                    self._note(eqn, n, var.val if is_literal else consts[var])
        self._searched[id(closed)] = [var in needed for var in jaxpr.invars]
        return self._searched[id(closed)]

    def _operands_to_fold(self, eqn: Any, is_static: bool, is_needed: bool) -> list[bool]:
        count, name = len(eqn.invars), eqn.primitive.name
        if self._is_in_folded_library(eqn):
            return [True] * count
        if is_static and (is_needed or any(var.aval.dtype != np.float32 for var in eqn.outvars)):
            return [True] * count
        if bodies := _own_bodies(eqn):
            # In every kind of call and loop, a body's inputs line up with the last operands.
            needs = [[False] * count + self._search(body) for body in bodies]
            return [any(need[n - count] for need in needs) for n in range(count)]
        if any(map(_is_large, eqn.outvars)):
            return [True] * count
        if name == "pow":
            return [False, True]  # a known exponent is a few products
        return [is_needed and not _is_arithmetic(eqn)] * count

    def _is_in_folded_library(self, eqn: Any) -> bool:
        traceback = eqn.source_info.traceback
        for code in traceback.raw_frames()[0] if traceback else ():
            if code.co_filename.startswith(self._folded):
                return True
            if code.co_filename.startswith(_LANES):  # beyond is whoever asked for the trace
                break
        return False

    def _note(self, eqn: Any, operand: int, value: Any) -> None:
        var, name = eqn.invars[operand], eqn.primitive.name
        is_limit = var.aval.dtype == np.int32 and name in _COMPARISONS and not var.aval.shape
        if _is_large(var) or not (var.aval.dtype == np.float32 or is_limit):
            return
        values = np.asarray(value, var.aval.dtype).ravel()
        keeps_zero = _is_arithmetic(eqn) and not var.aval.shape
        places: Places = []
        for element, word in zip(values.tolist(), values.view(np.int32).tolist(), strict=True):
            if word == 0 and not keeps_zero:
                places.append(None)
                continue
            places.append(len(self._words))
            self._words.append(word)
            if element == 0 and name == "mul":
                self._zero_factors.add((id(eqn), operand))
        self._places[id(eqn), operand] = places


def _is_large(var: Any) -> bool:
    return getattr(var.aval, "size", 0) >= Table.LEAST_SIZE


def _is_arithmetic(eqn: Any) -> bool:
    """As opposed to moving numbers about. JAX's own jitted functions, such as `clip`, count."""
    return eqn.primitive.name in elementwise.RULES or eqn.primitive.name == "jit"


def _own_bodies(eqn: Any) -> Sequence[Any]:
    """The jaxprs in an equation's parameters, apart from those of JAX's own functions."""
    values = (value if isinstance(value, tuple) else (value,) for value in eqn.params.values())
    bodies = [body for group in values for body in group if hasattr(body, "eqns")]
    if eqn.primitive.name == "jit":
        source = getattr(bodies[0], "jaxpr", bodies[0]).debug_info.func_filename or ""
        return [] if source.startswith(_JAX) else bodies
    return bodies if eqn.primitive.name in ("scan", "while", "cond", "closed_call") else []
