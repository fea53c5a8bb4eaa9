"""Finds the constants that a kernel reads when it is loaded, so that editing one compiles nothing.

Constant folding is what makes physics fast, so a constant that reaches a physics library's code is
folded into the kernel. So are the zeros of arrays, and large tables. All others are tunable.
"""

import os
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal
from numpy.typing import ArrayLike

from headrace.lanes.frames import Words
from headrace.lanes.jaxprs import Eqn, Jaxpr, Var, consts_by_var, is_jaxpr
from headrace.lanes.rules import elementwise

# For each element of a constant, its index among the tunable numbers, or None for a folded zero.
NumberIndices = list[int | None]
_Use = tuple[int, int]  # an equation's id, and an operand's position

_LANES_FOLDER = os.path.dirname(__file__)
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class Tunables:
    """The uses of a jaxpr's constants that are tunable, and their values.

    `folded` holds the paths of the libraries whose constants are folded. With None, every constant
    is folded.
    """

    def __init__(self, jaxpr: Jaxpr, folded: tuple[str, ...] | None, min_table_size: int) -> None:
        self._jaxpr = jaxpr
        self._folded_paths = folded or ()
        self._min_table_size = min_table_size
        self._indices: dict[_Use, NumberIndices] = {}
        self._zero_factors: set[_Use] = set()
        self._words: list[int] = []
        self._folded_inputs: dict[int, list[bool]] = {}  # by the id of each jaxpr analysed
        if folded is not None:
            self._analyse(jaxpr)

    def indices(self, eqn: Eqn, position: int) -> NumberIndices | None:
        """Where an operand's elements are among `numbers`, or None if it is not tunable."""
        return self._indices.get((id(eqn), position))

    @property
    def numbers(self) -> Words:
        """The tunable numbers, one word each."""
        return np.array(self._words, np.int32)

    @property
    def zero_factors(self) -> list[int]:
        """The indices of the numbers that are 0 and multiply something."""
        return [n for use in self._zero_factors for n in self._indices[use] if n is not None]

    def with_unit_factors(self) -> Jaxpr:
        """A copy of the jaxpr with 1 in place of each of the `zero_factors`."""
        return self._replace_zero_factors(self._jaxpr)

    def _replace_zero_factors(self, value: Any) -> Any:
        """Rewrites a jaxpr, or an equation's parameter that may hold some."""
        analysed = self._folded_inputs
        if isinstance(value, tuple) and value and all(id(item) in analysed for item in value):
            return tuple(map(self._replace_zero_factors, value))
        if id(value) not in analysed:
            return value
        eqns = []
        for eqn in value.eqns:
            invars = [
                Literal(np.float32(1), var.aval) if (id(eqn), n) in self._zero_factors else var
                for n, var in enumerate(eqn.invars)
            ]
            params = {name: self._replace_zero_factors(x) for name, x in eqn.params.items()}
            eqns.append(eqn.replace(invars=invars, params=params))
        return value.replace(eqns=eqns)

    def _analyse(self, jaxpr: Jaxpr) -> list[bool]:
        """Records a jaxpr's tunable uses, in a backward pass. Returns which inputs must fold."""
        if id(jaxpr) in self._folded_inputs:
            return self._folded_inputs[id(jaxpr)]
        consts = consts_by_var(jaxpr)
        static = set(consts)  # the variables that depend on constants alone
        for eqn in jaxpr.eqns:
            if all(isinstance(var, Literal) or var in static for var in eqn.invars):
                static.update(eqn.outvars)
        must_fold: set[Var] = set()
        for eqn in reversed(jaxpr.eqns):
            folds = self._operands_to_fold(
                eqn,
                is_static=static.issuperset(eqn.outvars),
                result_must_fold=not must_fold.isdisjoint(eqn.outvars),
            )
            for position, (var, is_folded) in enumerate(zip(eqn.invars, folds, strict=True)):
                if isinstance(var, Literal):
                    if not is_folded:
                        self._record(eqn, position, var.val)
                elif is_folded:
                    must_fold.add(var)
                elif var in consts:
                    self._record(eqn, position, consts[var])
        self._folded_inputs[id(jaxpr)] = [var in must_fold for var in jaxpr.invars]
        return self._folded_inputs[id(jaxpr)]

    def _operands_to_fold(self, eqn: Eqn, is_static: bool, result_must_fold: bool) -> list[bool]:
        count = len(eqn.invars)
        if self._is_in_folded_library(eqn):
            return [True] * count
        if is_static and (result_must_fold or not all(map(_is_float, eqn.outvars))):
            return [True] * count
        if bodies := _user_bodies(eqn):
            # In every kind of call and loop, a body's inputs line up with the last operands.
            padded = [[False] * count + self._analyse(body) for body in bodies]
            return [any(folds[n - count] for folds in padded) for n in range(count)]
        if any(map(self._is_table, eqn.outvars)):
            return [True] * count
        if eqn.primitive.name == "pow":
            return [False, True]  # a constant exponent turns into a few multiplications
        return [result_must_fold and not _is_arithmetic(eqn)] * count

    def _is_in_folded_library(self, eqn: Eqn) -> bool:
        traceback = eqn.source_info.traceback
        if not traceback:
            return False
        for code in traceback.raw_frames()[0]:
            if code.co_filename.startswith(self._folded_paths):
                return True
            if code.co_filename.startswith(_LANES_FOLDER):
                break  # the remaining frames are those of whoever asked for the trace
        return False

    def _is_table(self, var: Var) -> bool:
        return getattr(var.aval, "size", 0) >= self._min_table_size

    def _record(self, eqn: Eqn, position: int, value: ArrayLike) -> None:
        """Makes a constant operand tunable, if it holds floats or is an integer limit."""
        var = eqn.invars[position]
        name = eqn.primitive.name
        is_scalar = not var.aval.shape
        is_limit = var.aval.dtype == np.int32 and name in _COMPARISONS and is_scalar
        if self._is_table(var) or not (_is_float(var) or is_limit):
            return
        values = np.asarray(value, var.aval.dtype).ravel()
        zero_is_tunable = _is_arithmetic(eqn) and is_scalar
        indices: NumberIndices = []
        for element, word in zip(values.tolist(), values.view(np.int32).tolist(), strict=True):
            if word == 0 and not zero_is_tunable:
                indices.append(None)
                continue
            indices.append(len(self._words))
            self._words.append(word)
            if element == 0 and name == "mul":
                self._zero_factors.add((id(eqn), position))
        self._indices[id(eqn), position] = indices


def _is_float(var: Var) -> bool:
    return var.aval.dtype == np.float32


def _is_arithmetic(eqn: Eqn) -> bool:
    """Whether it computes, and does not just move data. JAX's jitted functions (`clip`) count."""
    return eqn.primitive.name in elementwise.RULES or eqn.primitive.name == "jit"


def _user_bodies(eqn: Eqn) -> list[Jaxpr]:
    """The bodies of a call, branch or loop, unless it is one of JAX's own jitted functions."""
    name = eqn.primitive.name
    if name not in ("jit", "scan", "while", "cond", "closed_call"):
        return []
    bodies: list[Jaxpr] = []
    for value in eqn.params.values():
        items = value if isinstance(value, tuple) else (value,)
        bodies += filter(is_jaxpr, items)
    if name == "jit":
        source = bodies[0].debug_info.func_filename or ""
        if source.startswith(_JAX_FOLDER):
            return []
    return bodies
