"""Writes the error for a program that cannot be compiled, with the source lines to blame."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, takewhile
from typing import Protocol

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.jaxprs import Eqn
from headrace.system.origins import is_users_file

_LANES_FOLDER = os.path.dirname(os.path.dirname(__file__))
_MAX_EQUATIONS = 2000  # reading a traceback is slow, and the cheaper equations add little
_MAX_LINES = 3
_CONTROL = ("scan", "while", "cond")

# The calls and loops around an equation, outermost first, and then the equation.
CallStack = Sequence[Eqn]


class _Frame(Protocol):
    """A frame of one of JAX's tracebacks."""

    file_name: str
    function_name: str
    line_num: int


def unsupported(stack: CallStack, what: str) -> UnsupportedOperation:
    """The error for one equation. `what` completes "lanes cannot compile"."""
    error = UnsupportedOperation(f"{_describe(stack)}: lanes cannot compile {what}")
    error.places = _functions(stack)
    return error


def too_large(costs: Iterable[tuple[CallStack, float]], what: str) -> UnsupportedOperation:
    """The error for a size limit. `costs` gives what each equation has added to the program."""
    ranked = sorted(costs, key=lambda pair: -pair[1])
    total = sum(cost for _, cost in ranked)
    permille: Counter[str] = Counter()  # by source line
    costliest: dict[str, CallStack] = {}
    for stack, cost in ranked[:_MAX_EQUATIONS]:
        line = _source_line(stack)
        permille[line] += round(1000 * cost / total)
        costliest.setdefault(line, stack)
    named = [(line, share) for line, share in permille.most_common(_MAX_LINES) if share >= 10]
    if not named:
        named = permille.most_common(1)
    lines = ", ".join(f"{_describe(costliest[line])} ({share / 1000:.0%})" for line, share in named)
    error = UnsupportedOperation(f"{lines}: lanes cannot compile {what}")
    worst_line, _ = named[0]
    error.places = _functions(costliest[worst_line])
    return error


def _frames(eqn: Eqn) -> list[_Frame]:
    """An equation's frames, innermost first, without those of whoever asked for the trace."""
    traceback = eqn.source_info.traceback
    if not traceback:
        return []
    return list(takewhile(lambda f: not f.file_name.startswith(_LANES_FOLDER), traceback.frames))


def _source_line(stack: CallStack) -> str:
    """The phrase that names the user's innermost line, or else a library's. It may be empty."""
    tracebacks = list(map(_frames, stack))
    frame = _users_frame(tracebacks) or _library_frame(stack, tracebacks)
    return f" at {frame.file_name}:{frame.line_num}" if frame else ""


def _users_frame(tracebacks: list[list[_Frame]]) -> _Frame | None:
    # JAX reuses the trace of a jitted function, so an inner traceback may be from another call.
    # It is trusted only if it shares a function with the outermost one that has the user's code.
    users = [[f for f in frames if is_users_file(f.file_name)] for frames in tracebacks]
    outermost: list[_Frame] = next(filter(None, users), [])
    callers = {(f.file_name, f.function_name) for f in outermost}
    for frames in reversed(users):
        if any((f.file_name, f.function_name) in callers for f in frames):
            return frames[0]
    return None


def _library_frame(stack: CallStack, tracebacks: list[list[_Frame]]) -> _Frame | None:
    # A loop's body is traced afresh, so its frames can be trusted, and say more than the loop's.
    loops = len(list(takewhile(lambda eqn: eqn.primitive.name in _CONTROL, stack[:-1])))
    frames = chain(*tracebacks[loops:], *tracebacks)
    return next((f for f in frames if f"{os.sep}jax{os.sep}" not in f.file_name), None)


def _describe(stack: CallStack) -> str:
    return f"`{stack[-1].primitive.name}`{_source_line(stack)}"


def _functions(stack: CallStack) -> tuple[str, ...]:
    """Each frame as "FILE:FUNCTION"."""
    return tuple(f"{f.file_name}:{f.function_name}" for eqn in stack for f in _frames(eqn))
