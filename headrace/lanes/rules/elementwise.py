"""Primitives that work element by element, with XLA's results in the corner cases."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.ir import exponential, special
from headrace.lanes.ir.scalar import Scalar
from headrace.lanes.rules.context import NARROW, Nodes, Rule, Site, is_key, kind_of


def less(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "b":
        return ~a & b
    return a.op("ult", b) if dtype == np.uint32 else a < b


def _at_most(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    return a.op("le", b) if a.kind == "f" else ~less(dtype, b, a)


def _extreme(largest: bool, dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    uniform = a.graph.uniform
    if a.known is not None or (uniform[a.node] and b.known is None):
        a, b = b, a  # a limit goes second
    if a.kind != "f":
        return (less(dtype, a, b) if largest else less(dtype, b, a)).pick(b, a)
    if not largest:
        return a.op("min", b)
    # A lower limit of 0 turns -0 into 0, as in XLA. The result may next be a divisor.
    if b.known is None:
        return b.op("max", a)
    if b.known == 0 and not np.signbit(b.known):
        return a.op("le", b).pick(b, a)
    return a.op("max", b)


maximum = partial(_extreme, True)
minimum = partial(_extreme, False)


def add(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    return a | b if a.kind == "b" else a + b


def _masked(mask: Scalar, x: Scalar) -> Scalar | None:
    """`mask * x` as a select, if `mask` is a boolean that was converted to 0 or 1.

    A tunable number in place of the 1 counts too, since `flag * 1.0` makes one.
    """
    graph = mask.graph
    if graph.ops[mask.node] != "select":
        return None
    test, yes, no = (Scalar(graph, node) for node in graph.args[mask.node])
    if no.known == 0 and (yes.known == 1 or yes.node in graph.numbers):
        return test.pick(yes * x, 0)
    if yes.known == 0 and (no.known == 1 or no.node in graph.numbers):
        return test.pick(0, no * x)
    return None


def multiply(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    """A product. As in XLA, a mask that is off gives 0 even against NaN or infinity."""
    if a.kind == "b":
        return a & b
    for mask, x in ((a, b), (b, a)):
        product = _masked(mask, x)
        if product is not None:
            return product
    return a * b


def _divide(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    if a.kind == "f":
        return a / b
    if dtype == np.uint32:
        return b.equals(0).pick(-1, a.op("udiv", b.equals(0).pick(1, b)))
    traps = b.equals(0) | (a.equals(-(2**31)) & b.equals(-1))
    return b.equals(0).pick(-1, a.op("sdiv", traps.pick(1, b)))


def _remainder(dtype: Any, a: Scalar, b: Scalar) -> Scalar:
    return a.op("rem", b) if a.kind == "f" else a - _divide(dtype, a, b) * b


def _sign(dtype: Any, x: Scalar) -> Scalar:
    zero = x.like(0)
    return less(dtype, zero, x).pick(1, less(dtype, x, zero).pick(-1, x))


def wrap(dtype: Any, x: Scalar) -> Scalar:
    """The low bits that a narrow integer keeps."""
    spare = 32 - 8 * dtype.itemsize
    return (x << spare).op("ashr" if dtype.kind == "i" else "lshr", spare)


def _shift(op: str, dtype: Any, x: Scalar, by: Scalar) -> Scalar:
    x = wrap(np.dtype(f"{'i' if op == 'ashr' else 'u'}{dtype.itemsize}"), x)
    fits = by.op("ult", 32)
    return x.op(op, fits.pick(by, 31)) if op == "ashr" else fits.pick(x.op(op, by & 31), 0)


def _whole_power(x: Scalar, exponent: int) -> Scalar:
    if exponent < 0:
        return 1 / _whole_power(x, -exponent)
    if exponent == 0:
        return x.like(1)
    half = _whole_power(x, exponent // 2)
    return half * half * x if exponent % 2 else half * half


def _power(x: Scalar, y: Scalar) -> Scalar:
    y = y if y.kind == "f" else y.op("from_signed")
    if y.known is not None and y.known in range(-4, 5):
        return _whole_power(x, int(y.known))
    if x.known is not None and y.known is not None:
        return x.like(np.power(x.known, y.known))
    return exponential.pow(x, y)


def _polynomial(x: Scalar, *coefficients: Scalar) -> Scalar:
    """Horner's rule. The constant term comes first."""
    return reduce(lambda total, coefficient: total * x + coefficient, reversed(coefficients))


def _round(site: Site, x: Nodes) -> Nodes:
    def away_from_zero(value: Scalar) -> Scalar:
        whole = value.op("trunc")
        return (abs(value - whole) < 0.5).pick(whole, whole + value.like(1).op("copysign", value))

    to_even = site["rounding_method"].name == "TO_NEAREST_EVEN"
    return site.each((lambda value: value.op("rint")) if to_even else away_from_zero, x)


def convert(source: Any, target: Any, x: Scalar) -> Scalar:
    kind = kind_of(target)
    if x.kind == kind:
        return x
    if kind == "b":
        return ~x.equals(0)
    if x.kind == "b":
        return x.pick(1, 0, kind)
    if kind == "f":
        return x.op("from_unsigned" if source == np.uint32 else "from_signed")
    if target.name in NARROW:
        x = x.clip(np.iinfo(target).min, np.iinfo(target).max)
    return x.op("to_unsigned" if target == np.uint32 else "to_signed")


def _bitcast(site: Site, x: Nodes) -> Nodes:
    kind = kind_of(site.out.dtype)
    if site.out.dtype.itemsize != site.in_dtype.itemsize:
        raise UnsupportedOperation("a cast between types of different sizes")
    if kind == kind_of(site.in_dtype):
        return x
    return site.each(lambda value: value.op("from_bits" if kind == "f" else "to_bits"), x)


def select_n(site: Site, which: Nodes, *cases: Nodes) -> Nodes:
    def choose(index: Scalar, *options: Scalar) -> Scalar:
        if index.kind == "b":
            return index.pick(options[-1], options[0])
        chosen = options[0]
        for number, option in enumerate(options[1:], 1):
            chosen = (index < number).pick(chosen, option)
        return chosen

    return site.each(
        choose, which.reshape(which.shape + (1,) * (cases[0].ndim - which.ndim)), *cases
    )


def _equal(site: Site, a: Nodes, b: Nodes) -> Nodes:
    same = site.each(Scalar.equals, a, b)
    if is_key(site.in_dtype):
        return site.each(operator.and_, same[..., 0], same[..., 1])
    return same


def typed(formula: Callable[..., Scalar]) -> Rule:
    """A rule for a formula that takes the operands' dtype first."""

    def rule(site: Site, *operands: Nodes) -> Nodes:
        if is_key(site.in_dtype):
            raise UnsupportedOperation("operands that are PRNG keys")
        return site.each(partial(formula, site.in_dtype), *operands)

    return rule


def plain(formula: Callable[..., Scalar]) -> Rule:
    """A rule for a formula that is the same for every dtype."""
    return typed(lambda dtype, *operands: formula(*operands))


_ELEMENTARY = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
    *("exp", "expm1", "log", "log1p", "logistic", "cbrt"),
)
_SPECIAL = ("erf", "erfc", "erf_inv", "lgamma", "digamma", "bessel_i0e", "bessel_i1e")

RULES: dict[str, Rule] = {
    "add": typed(add),
    "add_any": typed(add),
    "sub": plain(operator.sub),
    "mul": typed(multiply),
    "div": typed(_divide),
    "rem": typed(_remainder),
    "neg": plain(operator.neg),
    "abs": plain(abs),
    "sign": typed(_sign),
    "max": typed(maximum),
    "min": typed(minimum),
    "clamp": typed(lambda dtype, low, x, high: minimum(dtype, maximum(dtype, x, low), high)),
    "square": plain(lambda x: x * x),
    "rsqrt": plain(lambda x: 1 / x.op("sqrt")),
    "exp2": plain(lambda x: exponential.exp(x * math.log(2))),
    "pow": plain(_power),
    "integer_pow": lambda site, x: site.each(lambda value: _whole_power(value, site["y"]), x),
    "round": _round,
    "is_finite": plain(lambda x: abs(x) < math.inf),
    "eq": _equal,
    "ne": lambda site, a, b: site.each(operator.invert, _equal(site, a, b)),
    "lt": typed(less),
    "gt": typed(lambda dtype, a, b: less(dtype, b, a)),
    "le": typed(_at_most),
    "ge": typed(lambda dtype, a, b: _at_most(dtype, b, a)),
    "and": plain(operator.and_),
    "or": plain(operator.or_),
    "xor": plain(operator.xor),
    "not": plain(operator.invert),
    "shift_left": typed(partial(_shift, "shl")),
    "shift_right_logical": typed(partial(_shift, "lshr")),
    "shift_right_arithmetic": typed(partial(_shift, "ashr")),
    "select_n": select_n,
    "convert_element_type": lambda site, x: site.each(
        partial(convert, site.in_dtype, site.out.dtype), x
    ),
    "bitcast_convert_type": _bitcast,
    **{name: plain(partial(Scalar.op, name=name)) for name in ("sqrt", "floor", "ceil")},
    **{name: plain(getattr(special, name)) for name in _SPECIAL},
    **{name: plain(getattr(exponential, name)) for name in _ELEMENTARY},
    # Primitives that JAX 0.10 does not have.
    "fma": plain(lambda a, b, c: a.op("fma", b, c)),
    "fmuladd": plain(lambda a, b, c: a * b + c),
    "polynomial": plain(_polynomial),
    "one_minus_square": plain(lambda x: (1 - x) * (1 + x)),
    "log2": plain(partial(exponential.log, base=2)),
    "log2p1": plain(lambda x: exponential.log1p(x) / math.log(2)),
    "exp2m1": plain(lambda x: exponential.expm1(x * math.log(2))),
    "sinpi": plain(exponential.sinpi),
    "cospi": plain(exponential.cospi),
    "tanpi": plain(lambda x: exponential.sinpi(x) / exponential.cospi(x)),
    "asinpi": plain(lambda x: exponential.asin(x) / math.pi),
    "acospi": plain(lambda x: exponential.acos(x) / math.pi),
    "atanpi": plain(lambda x: exponential.atan(x) / math.pi),
    "atan2pi": plain(lambda y, x: exponential.atan2(y, x) / math.pi),
}
