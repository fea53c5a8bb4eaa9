"""Words a refusal: which primitive, at which of the user's lines, or which lines cost most."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from typing import Any

from headrace.core.errors import UnsupportedOperation
from headrace.system.origins import is_users_file

_LANES = os.path.dirname(os.path.dirname(__file__))
_COSTLIEST_EQUATIONS = 2000  # reading a traceback is slow, and the rest add little
_NAMED_LINES = 3
_LOOPS = ("scan", "while", "cond")

Calls = Sequence[Any]  # an equation, after the calls and loops that it is inside


def unsupported(calls: Calls, what: str) -> UnsupportedOperation:
    error = UnsupportedOperation(f"{_name(calls)}: lanes cannot compile {what}")
    error.places = _places(calls)
    return error


def too_large(costs: Iterable[tuple[Calls, float]], what: str) -> UnsupportedOperation:
    """`costs` gives what each equation has added to the program."""
    ranked = sorted(costs, key=lambda pair: -pair[1])
    total = sum(cost for _, cost in ranked)
    by_line: Counter[str] = Counter()
    costliest: dict[str, Calls] = {}
    for calls, cost in ranked[:_COSTLIEST_EQUATIONS]:
        line = _line(calls)
        by_line[line] += round(1000 * cost / total)
        costliest.setdefault(line, calls)
    named = [(line, share) for line, share in by_line.most_common(_NAMED_LINES) if share >= 10]
    named = named or by_line.most_common(1)
    lines = ", ".join(f"{_name(costliest[line])} ({share / 1000:.0%})" for line, share in named)
    error = UnsupportedOperation(f"{lines}: lanes cannot compile {what}")
    error.places = _places(costliest[named[0][0]])
    return error


def _tracebacks(calls: Calls) -> list[list[Any]]:
    """Each call's frames, innermost call and frame first."""
    tracebacks = (eqn.source_info.traceback for eqn in reversed(calls))
    # What lies beyond the tracer is whoever asked for the trace.
    return [
        list(takewhile(lambda f: not f.file_name.startswith(_LANES), found.frames if found else ()))
        for found in tracebacks
    ]


def _line(calls: Calls) -> str:
    """The user's innermost line, or else a library's."""
    tracebacks = _tracebacks(calls)
    # JAX reuses the trace of a jitted function, so only the outer equations' callers are sure.
    frames = [frame for traceback in tracebacks[::-1] for frame in traceback]
    theirs = [[f for f in traceback if is_users_file(f.file_name)] for traceback in tracebacks]
    outermost = next((found for found in theirs[::-1] if found), [])
    callers = {(f.file_name, f.function_name) for f in outermost}
    beneath = (
        found[0]
        for found in theirs
        if any((f.file_name, f.function_name) in callers for f in found)
    )
    # A loop's body is traced afresh, so its own frames are sure, and say more than the loop's.
    loops = sum(1 for _ in takewhile(lambda eqn: eqn.primitive.name in _LOOPS, calls[:-1]))
    frames = [frame for traceback in tracebacks[::-1][loops:] for frame in traceback] + frames
    not_jax = (f for f in frames if f"{os.sep}jax{os.sep}" not in f.file_name)
    frame = next(chain(beneath, not_jax), None)
    return f" at {frame.file_name}:{frame.line_num}" if frame else ""


def _name(calls: Calls) -> str:
    return f"`{calls[-1].primitive.name}`{_line(calls)}"


def _places(calls: Calls) -> tuple[str, ...]:
    frames = chain.from_iterable(_tracebacks(calls)[::-1])
    return tuple(f"{frame.file_name}:{frame.function_name}" for frame in frames)
