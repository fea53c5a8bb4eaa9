"""From a jaxpr to a graph of scalar nodes."""

import math
import os
from collections.abc import Sequence
from functools import partial
from itertools import chain, takewhile
from typing import Any

import numpy as np
from jax.extend.core import Literal

from headrace.core.errors import UnsupportedOperation
from headrace.core.origins import is_users_file
from headrace.lanes.graph import Graph
from headrace.lanes.rules import RULES
from headrace.lanes.rules.elementwise import wrap
from headrace.lanes.rules.site import NARROW, Nodes, Site, constants, kind_of, stored_shape

_LANES = os.path.dirname(__file__)


class _Refusal(Exception):
    """Gathers the frames of each equation that it passes on its way out, innermost first."""

    def __init__(self, primitive: str, what: str) -> None:
        self.primitive, self.what = primitive, what
        self.tracebacks: list[list[Any]] = []

    def through(self, eqn: Any) -> "_Refusal":
        traceback = eqn.source_info.traceback
        frames = traceback.frames if traceback else ()
        # What lies beyond the tracer is whoever asked for the trace.
        self.tracebacks.append(
            list(takewhile(lambda f: not f.file_name.startswith(_LANES), frames))
        )
        return self

    def public(self) -> UnsupportedOperation:
        # JAX reuses the trace of a jitted function, so only the outer equations' callers are sure.
        frames = [frame for traceback in self.tracebacks[::-1] for frame in traceback]
        theirs = [[f for f in tb if is_users_file(f.file_name)] for tb in self.tracebacks]
        outermost = next((found for found in theirs[::-1] if found), [])
        callers = {(f.file_name, f.function_name) for f in outermost}
        beneath = (
            tb[0] for tb in theirs if any((f.file_name, f.function_name) in callers for f in tb)
        )
        not_jax = (f for f in frames if f"{os.sep}jax{os.sep}" not in f.file_name)
        frame = next(chain(beneath, not_jax), None)
        where = f" at {frame.file_name}:{frame.line_num}" if frame else ""
        error = UnsupportedOperation(f"`{self.primitive}`{where}: lanes cannot compile {self.what}")
        error.places = tuple(f"{frame.file_name}:{frame.function_name}" for frame in frames)
        return error


def lower(jaxpr: Any) -> tuple[Graph, list[int]]:
    """The graph of a closed jaxpr, and the node of each element of its results, in order."""
    graph = Graph()
    inputs = []
    for var in jaxpr.jaxpr.invars:
        shape, kind = stored_shape(var.aval), kind_of(var.aval.dtype)
        nodes = [graph.input(kind) for _ in range(math.prod(shape))]
        inputs.append(np.array(nodes, np.int64).reshape(shape))
    try:
        with np.errstate(all="ignore"):  # folding may overflow or make a NaN, as running would
            results = _run(graph, jaxpr, inputs)
    except _Refusal as refusal:
        raise refusal.public() from None
    return graph, [node for result in results for node in result.ravel().tolist()]


def _run(graph: Graph, jaxpr: Any, operands: Sequence[Nodes]) -> list[Nodes]:
    consts = getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    given = dict(zip(jaxpr.constvars, consts, strict=True))
    known: dict[Any, Nodes] = dict(zip(jaxpr.invars, operands, strict=True))

    def read(var: Any) -> Nodes:
        dtype = var.aval.dtype
        if isinstance(var, Literal):
            return constants(graph, var.val, dtype)
        if var not in known:
            known[var] = constants(graph, given[var], dtype)
        return known[var]

    call = partial(_run, graph)
    for eqn in jaxpr.eqns:
        site = Site(graph, eqn, call)
        try:
            rule = RULES.get(eqn.primitive.name)
            if rule is None:
                raise UnsupportedOperation("this primitive")
            for var in eqn.outvars:
                kind_of(var.aval.dtype)
                graph.spend(1 + math.prod(var.aval.shape) // 16)  # moving numbers is cheap
            results = rule(site, *map(read, eqn.invars))
        except _Refusal as refusal:
            raise refusal.through(eqn) from None
        except UnsupportedOperation as error:
            raise _Refusal(eqn.primitive.name, str(error)).through(eqn) from None
        results = results if isinstance(results, list) else [results]
        for var, result in zip(eqn.outvars, map(np.asarray, results), strict=True):
            dtype = var.aval.dtype
            known[var] = site.each(partial(wrap, dtype), result) if dtype.name in NARROW else result
    return [read(var) for var in jaxpr.outvars]
