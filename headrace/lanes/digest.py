"""Hashes a jaxpr, for the kernel cache's key and for run folders.

Run folders store these digests, so the text that is hashed must never change.
"""

import hashlib
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from headrace.lanes.jaxprs import Jaxpr, Var, consts_by_var, is_jaxpr, unwrap_keys
from headrace.lanes.tunables import Tunables

# The flags that act after tracing. The others have already shaped the jaxpr.
_FLAGS = ("jax_enable_x64", "jax_threefry_partitionable", "jax_random_seed_offset")


class Views[T](NamedTuple):
    """Two descriptions of one jaxpr, or of a part of one."""

    exact: T  # covers all that decides what it computes
    code: T  # leaves out the values of the tunable numbers


def hash_jaxpr(jaxpr: Jaxpr, tunables: Tunables) -> Views[str]:
    """Computes both hashes in one walk of the jaxpr."""
    return _Hasher(tunables).jaxpr(jaxpr)


def with_jax_config(jaxpr_hash: str) -> str:
    """Makes a digest from a jaxpr's hash, JAX's version and its current flags."""
    config = [jax.__version__, *(getattr(jax.config, name, None) for name in _FLAGS)]
    return _hash(config, jaxpr_hash)


def _hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _describe_leaf(value: Any) -> object:
    """Describes a constant, or a parameter that contains no jaxpr."""
    if isinstance(value, type):
        return repr(value)
    if hasattr(value, "__array__"):
        array = np.asarray(unwrap_keys(value))
        return array.dtype.name, array.shape, hashlib.sha256(array.tobytes()).hexdigest()
    if callable(value) or hasattr(value, "call_wrapped"):
        return None  # a derivative rule: no kernel runs it, and its repr holds an address
    return repr(value)


class _Names:
    """Describes the variables of one jaxpr: by type when first seen, and by number afterwards."""

    def __init__(self, first_mentions: dict[Var, object]) -> None:
        self._first_mentions = first_mentions
        self._numbers: dict[Var, int] = {}

    def __call__(self, var: Var) -> object:
        if isinstance(var, Literal):
            return _describe_leaf(var.val), var.aval.dtype.name
        if var in self._numbers:
            return self._numbers[var]
        self._numbers[var] = len(self._numbers)
        return self._first_mentions[var]


class _Hasher:
    """Hashes a jaxpr and those nested in it, each only once."""

    def __init__(self, tunables: Tunables) -> None:
        self._tunables = tunables
        self._hashes: dict[int, Views[str]] = {}  # by a jaxpr's id

    def jaxpr(self, jaxpr: Jaxpr) -> Views[str]:
        if id(jaxpr) not in self._hashes:
            self._hashes[id(jaxpr)] = self._hash_jaxpr(jaxpr)
        return self._hashes[id(jaxpr)]

    def _hash_jaxpr(self, jaxpr: Jaxpr) -> Views[str]:
        consts = {var: _describe_leaf(value) for var, value in consts_by_var(jaxpr).items()}
        results = [var for eqn in jaxpr.eqns for var in eqn.outvars]
        types: dict[Var, object] = {
            var: str(var.aval) for var in (*consts, *jaxpr.invars, *results)
        }

        # The exact view lists the constants first. The code view describes one where it is first
        # folded, and so leaves out a constant whose uses are all tunable.
        exact_name = _Names(types)
        code_name = _Names(types | {var: (types[var], value) for var, value in consts.items()})
        exact: list[object] = [list(consts.values()), list(map(exact_name, consts))]
        exact.append(list(map(exact_name, jaxpr.invars)))
        code: list[object] = [list(map(code_name, jaxpr.invars))]

        for eqn in jaxpr.eqns:
            exact_vars = list(map(exact_name, (*eqn.invars, *eqn.outvars)))
            code_vars = []
            for position, var in enumerate(eqn.invars):
                indices = self._tunables.indices(eqn, position)
                if indices is None:
                    code_vars.append(code_name(var))
                else:
                    code_vars.append((var.aval.dtype.name, var.aval.shape, indices))
            code_vars += map(code_name, eqn.outvars)
            params = [(key, self._parameter(value)) for key, value in sorted(eqn.params.items())]
            name = eqn.primitive.name
            exact.append((name, [(key, views.exact) for key, views in params], exact_vars))
            code.append((name, [(key, views.code) for key, views in params], code_vars))
        return Views(
            exact=_hash(exact, list(map(exact_name, jaxpr.outvars))),
            code=_hash(code, list(map(code_name, jaxpr.outvars))),
        )

    def _parameter(self, value: Any) -> Views[object]:
        if is_jaxpr(value):
            return Views(*self.jaxpr(value))
        if hasattr(value, "expand"):  # one of JAX 0.12's high-level primitives
            name = type(value).__qualname__
            params = self._parameter(sorted(value.params.items()))
            return Views((name, params.exact), (name, params.code))
        if isinstance(value, tuple | list):
            items = [self._parameter(item) for item in value]
            return Views([item.exact for item in items], [item.code for item in items])
        leaf = _describe_leaf(value)
        return Views(leaf, leaf)
