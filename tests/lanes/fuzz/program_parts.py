"""What the programs of `program_writer` call: tables, small helpers, and the kinds of block.

A block takes `body(x, y, i) -> (x, y)`, its first `x` and `y`, and integers `i` to steer it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_rng = np.random.default_rng(0)
SMALL = np.float32([0, 1, -0.5, 1, 0, 2.25])
MEDIUM = _rng.integers(-9, 9, (40, 3), np.int32)
LARGE = _rng.integers(-32, 32, (48, 50)).astype(np.float32) / 4
FLAGS = _rng.random(1500) < 0.5
BYTES = _rng.integers(-128, 128, 1100, np.int8)
TRIPS = 4


def exact(x):
    """A multiple of 1/4 from -8 to 8. Sums and products of a few of these need no rounding."""
    x = jnp.floor(4 * x) / 4
    return x - 16 * jnp.round(x / 16)


def finite(x):
    return jnp.where(jnp.isfinite(x), x, 1.5)


def bounded(x):
    """As `exact`, but it lets infinities through."""
    return jnp.where(jnp.isinf(x), x, exact(x))


def pattern(like):
    """Constants in the shape of `like`, with the zeros and ones that the compiler folds away."""
    return np.resize(np.int32([0, 1, -1, 0, 2, 0, 1]), like.shape).astype(like.dtype)


def positive_definite(x, band):
    """A well-conditioned matrix that is a constant 0 outside a band, or an arrow if `band` is 0."""
    rows, columns = np.indices((len(x), len(x)))
    kept = abs(rows - columns) <= band if band else np.minimum(rows, columns) == 0
    return jnp.outer(x, x) * kept / (4 * len(x)) + 2 * jnp.eye(len(x))


def gram(matrix, weights):
    """The form of a solver's Hessian."""
    return (matrix.T * weights) @ matrix


def tall(m):
    """Exact floats from integers, in a matrix that is large enough for a product to be a loop."""
    return jnp.resize(m % 5 - 2, (9, 7)).astype(float)


def projected(matrix, x):
    """Exact floats in the shape of `x`, from a matrix that is larger."""
    product = matrix @ jnp.resize(x, matrix.shape[1])
    return exact(product[: len(x)] - product[-len(x) :])


def _slices(x, count=TRIPS):
    """`count` different rearrangements of `x`."""
    return jnp.stack([jnp.roll(x, shift, 0) for shift in range(count)])


def _merged(stack):
    """One value of the slices' kind, to which each of them gives some elements."""
    owners = np.arange(stack[0].size).reshape(stack.shape[1:]) % len(stack)
    return lax.select_n(owners.astype(np.int32), *stack)


def counted(body, x, y, i):
    return lax.fori_loop(0, TRIPS, lambda trip, pair: body(*pair, i + trip), (x, y))


def data_dependent(body, x, y, i):
    return lax.fori_loop(0, i[0] % TRIPS, lambda trip, pair: body(*pair, i * trip), (x, y))


def scanned(body, x, y, i, reverse=False):
    last, stack = lax.scan(
        lambda carry, xs: body(carry, *xs), x, (_slices(y), _slices(i)), reverse=reverse
    )
    return last, _merged(stack)


def scanned_backwards(body, x, y, i):
    return scanned(body, x, y, i, reverse=True)


def scanned_over_table(body, x, y, i):
    """Reads a constant a trip, and afterwards picks one trip's result by a computed index."""

    def trip(carry, row):
        return body(carry, y, row[: len(i)].astype(int))

    last, stack = lax.scan(trip, x, LARGE.reshape(TRIPS, -1))
    return last, stack[i[0] % TRIPS]


def branched(body, x, y, i):
    return lax.cond(i[0] > i[1], body, lambda x, y, i: (x, y), x, y, i)


def switched(body, x, y, i):
    branches = [lambda: (x, y), lambda: body(x, y, i), lambda: (x[::-1], y[::-1])]
    return lax.switch(i[1] % 5 - 1, branches)


def seldom_wanted(body, x, y, i):
    """Work that most rows throw away, as they do the forces of a contact that is not active."""
    new_x, new_y = body(x, y, i)
    is_wanted = i[0] % 16 == 0
    return jnp.where(is_wanted, new_x, x), jnp.where(is_wanted, new_y, jnp.zeros_like(y))


def mapped(body, x, y, i):
    return tuple(map(_merged, jax.vmap(body)(_slices(x), _slices(y), _slices(i))))


def mapped_on_last_axis(body, x, y, i):
    """The mapped axis is as long as the others, and `y` is shared."""
    xs = jnp.moveaxis(_slices(x, len(x)), 0, -1)
    results = jax.vmap(body, (-1, None, 0), -1)(xs, y, _slices(i, len(x)))
    return tuple(_merged(jnp.moveaxis(result, -1, 0)) for result in results)


def called(body, x, y, i):
    return jax.jit(body)(x, y, i)
