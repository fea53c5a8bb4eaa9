"""The scalar IR's operations: each one's result kind, constant folder and LLVM IR template.

In a template, `{0}` is an operand and `{r}` the result. `{F}`, `{I}` and `{B}` are the vector
types, `{T}` is the result's type, and `{f}` and `{i}` are the type suffixes of intrinsics.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

# A node's type: float32, a 32-bit integer (whose constants are held as signed), or a boolean.
Kind = Literal["f", "i", "b"]


class Op(NamedTuple):
    """The definition of one operation."""

    kind: Kind | None  # of the result; None for that of the last operand
    fold: Callable[..., Any]  # computes it on constants
    template: str
    commutes: bool = False


def signed(value: int) -> int:
    return (int(value) + 2**31) % 2**32 - 2**31


def unsigned(value: int) -> int:
    return int(value) % 2**32


def _to_integer(instruction: str, low: int, high: int) -> Op:
    """A saturating cast that maps NaN to 0. LLVM's own is not vectorised on x86."""

    def fold(x: float) -> int:
        return 0 if math.isnan(x) else int(min(max(float(x), low), high))

    lines = (
        f"{{r}}.cast = {instruction} {{F}} {{0}} to {{I}}",
        f"{{r}}.under = fcmp ole {{F}} {{0}}, splat (float {low}.0)",
        f"{{r}}.over = fcmp oge {{F}} {{0}}, splat (float {high + 1}.0)",
        "{r}.nan = fcmp uno {F} {0}, {0}",
        f"{{r}}.raised = select {{B}} {{r}}.under, {{I}} splat (i32 {low}), {{I}} {{r}}.cast",
        f"{{r}}.held = select {{B}} {{r}}.over, {{I}} splat (i32 {high}), {{I}} {{r}}.raised",
        "{r} = select {B} {r}.nan, {I} zeroinitializer, {I} {r}.held",
    )
    return Op("i", fold, "\n".join(lines))


def _float(name: str, fold: Callable[..., Any], commutes: bool = False) -> Op:
    return Op("f", fold, f"{{r}} = {name} contract {{F}} {{0}}, {{1}}", commutes)


def _intrinsic(name: str, fold: Callable[..., Any], arity: int = 1) -> Op:
    operands = ", ".join(f"{{F}} {{{n}}}" for n in range(arity))
    return Op("f", fold, f"{{r}} = call {{F}} @llvm.{name}.{{f}}({operands})")


def _extreme(predicate: str, fold: Callable[..., Any]) -> Op:
    """A maximum or minimum that propagates NaN. Of two zeros, it gives the first.

    `predicate` tests whether the second operand wins. On x86 this is one instruction if that
    operand is a constant, and otherwise three.
    """
    lines = (
        f"{{r}}.loses = fcmp {predicate} {{F}} {{0}}, {{1}}",
        "{r}.best = select {B} {r}.loses, {F} {1}, {F} {0}",
        "{r}.nan = fcmp uno {F} {1}, {1}",
        "{r} = select {B} {r}.nan, {F} {1}, {F} {r}.best",
    )
    return Op("f", fold, "\n".join(lines))


def _integer(name: str, fold: Callable[..., Any], commutes: bool = False) -> Op:
    return Op(None, fold, f"{{r}} = {name} {{T}} {{0}}, {{1}}", commutes)


def _compare(instruction: str, fold: Callable[..., Any], commutes: bool = False) -> Op:
    operand = "{F}" if instruction.startswith("f") else "{I}"
    return Op("b", fold, f"{{r}} = {instruction} {operand} {{0}}, {{1}}", commutes)


def _as_unsigned(fold: Callable[[int, int], Any]) -> Callable[[int, int], Any]:
    return lambda a, b: fold(unsigned(a), unsigned(b))


OPS: dict[str, Op] = {
    "add": _float("fadd", operator.add, commutes=True),
    "sub": _float("fsub", operator.sub),
    "mul": _float("fmul", operator.mul, commutes=True),
    "div": _float("fdiv", operator.truediv),
    "rem": _float("frem", np.fmod),  # a call of the C library for each lane
    "neg": Op("f", operator.neg, "{r} = fneg {F} {0}"),
    "abs": _intrinsic("fabs", abs),
    "sqrt": _intrinsic("sqrt", np.sqrt),
    "floor": _intrinsic("floor", np.floor),
    "ceil": _intrinsic("ceil", np.ceil),
    "trunc": _intrinsic("trunc", np.trunc),
    "rint": _intrinsic("roundeven", np.rint),
    "copysign": _intrinsic("copysign", np.copysign, 2),
    "fma": _intrinsic("fma", lambda a, b, c: float(a) * float(b) + float(c), 3),
    "max": _extreme("olt", np.maximum),
    "min": _extreme("ogt", np.minimum),
    "small_angle": Op(  # an equivalent angle, small enough for the range reduction of sin and cos
        "f",
        lambda x: x if abs(x) < 8192 else np.arctan2(np.sin(float(x)), np.cos(float(x))),
        "{r} = call {F} @small_angle({F} {0})",
    ),
    "lt": _compare("fcmp olt", operator.lt),
    "le": _compare("fcmp ole", operator.le),
    "eq": _compare("fcmp oeq", operator.eq, commutes=True),
    "ne": _compare("fcmp une", operator.ne, commutes=True),
    "iadd": _integer("add", operator.add, commutes=True),
    "isub": _integer("sub", operator.sub),
    "imul": _integer("mul", operator.mul, commutes=True),
    # LLVM leaves division by 0 and shifts of 32 or more undefined, so `arithmetic` avoids them.
    "sdiv": _integer("sdiv", lambda a, b: int(a / b)),
    "udiv": _integer("udiv", _as_unsigned(operator.floordiv)),
    "shl": _integer("shl", operator.lshift),
    "lshr": _integer("lshr", _as_unsigned(operator.rshift)),
    "ashr": _integer("ashr", operator.rshift),
    "and": _integer("and", operator.and_, commutes=True),
    "or": _integer("or", operator.or_, commutes=True),
    "xor": _integer("xor", operator.xor, commutes=True),
    "not": Op("b", operator.not_, "{r} = xor {B} {0}, splat (i1 true)"),
    "popcount": Op(
        "i", lambda x: unsigned(x).bit_count(), "{r} = call {I} @llvm.ctpop.{i}({I} {0})"
    ),
    "leading_zeros": Op(
        "i",
        lambda x: 32 - unsigned(x).bit_length(),
        "{r} = call {I} @llvm.ctlz.{i}({I} {0}, i1 false)",
    ),
    "ilt": _compare("icmp slt", operator.lt),
    "ult": _compare("icmp ult", _as_unsigned(operator.lt)),
    "ieq": _compare("icmp eq", operator.eq, commutes=True),
    "from_signed": Op("f", float, "{r} = sitofp {I} {0} to {F}"),
    "from_unsigned": Op("f", unsigned, "{r} = uitofp {I} {0} to {F}"),
    "to_signed": _to_integer("fptosi", -(2**31), 2**31 - 1),
    "to_unsigned": _to_integer("fptoui", 0, 2**32 - 1),
    "to_bits": Op("i", lambda x: x.view(np.int32), "{r} = bitcast {F} {0} to {I}"),
    "from_bits": Op("f", lambda x: np.int32(x).view(np.float32), "{r} = bitcast {I} {0} to {F}"),
    "select": Op(None, lambda p, a, b: a if p else b, "{r} = select {B} {0}, {T} {1}, {T} {2}"),
}
