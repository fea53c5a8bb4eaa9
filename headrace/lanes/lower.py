"""From a jaxpr to a graph of scalar nodes."""

import math
import sysconfig
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.extend import source_info_util
from jax.extend.core import Literal

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.graph import Graph
from headrace.lanes.rules import RULES
from headrace.lanes.rules.site import Nodes, Site, constants, kind_of, stored_shape


class _Located(UnsupportedOperation):
    """Already names its primitive and line, so the calls around it leave it alone."""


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
    except _Located as error:
        raise UnsupportedOperation(*error.args) from None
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
        try:
            rule = RULES.get(eqn.primitive.name)
            if rule is None:
                raise UnsupportedOperation("this primitive")
            for var in eqn.outvars:
                kind_of(var.aval.dtype)
                graph.spend(1 + math.prod(var.aval.shape) // 16)  # moving numbers is cheap
            results = rule(Site(graph, eqn, call), *map(read, eqn.invars))
        except _Located:
            raise
        except UnsupportedOperation as error:
            raise _Located(
                f"`{eqn.primitive.name}` at {_source_line(eqn)}: lanes cannot compile {error}"
            ) from None
        results = results if isinstance(results, list) else [results]
        known.update(zip(eqn.outvars, map(np.asarray, results), strict=True))
    return [read(var) for var in jaxpr.outvars]


def _source_line(eqn: Any) -> str:
    """The innermost line that led to `eqn` outside the installed libraries, if there is one."""
    installed = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    for frame in eqn.source_info.traceback.frames if eqn.source_info.traceback else ():
        if frame.file_name.startswith(_PACKAGE):
            break
        if not frame.file_name.startswith(installed):
            return f"{frame.file_name}:{frame.line_num}"
    return source_info_util.summarize(eqn.source_info)


_PACKAGE = __file__.rsplit("lanes", 1)[0]
