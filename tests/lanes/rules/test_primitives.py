"""Each family of primitives against JAX, corner cases included."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.core import primitives
from scipy import special

from headrace.lanes import machine
from headrace.lanes.program import Program
from tests.lanes.harness import assert_matches_jax, floats, on_lanes

SPECIAL = np.float32([0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 7, 3e9, -3e9, np.inf, -np.inf, np.nan])
EDGES = np.int32([0, 1, -1, 2, -7, 31, 32, 33, 2**24 + 1, 2**31 - 1, -(2**31)])


def pairs(values):
    return np.array(list(itertools.product(values, values)), values.dtype).T.copy()


def test_floats_treat_nan_and_infinity_as_xla_does():
    def fn(a, b):
        binary = (lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, lax.pow, lax.atan2)
        tests = (lax.lt, lax.le, lax.gt, lax.ge, lax.eq, lax.ne)
        unary = (lax.sign, lax.floor, lax.ceil, lax.round, jnp.round, lax.is_finite, lax.rsqrt)
        return (
            [op(a, b) for op in binary + tests],
            [op(a) for op in unary],
            [a.astype(dtype) for dtype in (jnp.int32, jnp.uint32, jnp.int8, jnp.uint8, bool)],
            (jnp.maximum(a, 1), jnp.minimum(1, a), lax.clamp(-1.0, a, b), a**3, a**-2, a**2.0),
            (jnp.isclose(a, 0), jnp.argmax(jnp.stack([a, b, a])), jnp.argmin(jnp.stack([a, b]))),
        )

    assert_matches_jax(fn, *pairs(SPECIAL))


@pytest.mark.parametrize("width", [4, 8, 16])
def test_casts_to_integers_saturate_at_the_ends_of_their_range(width):
    ends = np.float32([-(2**31), -1, 2**31, 2**32])
    x = np.concatenate([ends, np.nextafter(ends, -np.inf), np.nextafter(ends, np.inf), SPECIAL])
    assert_matches_jax(lambda x: (x.astype(jnp.int32), x.astype(jnp.uint32)), x, width=width)


def test_a_mask_that_is_off_hides_nan_and_infinity():
    def fn(x, height):
        above = height > 0
        both = jnp.stack([x, height])
        return (
            (x * above, above * x, ~above * x, above * jnp.sqrt(height) - 1),
            (x * above.astype(float), x * (above * 1.0), (both * (both < 1)).sum()),
        )

    assert_matches_jax(fn, *pairs(SPECIAL))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int8, np.uint16])
def test_integers_are_exact(dtype):
    def fn(a, b):
        arithmetic = (lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.min, jnp.mod)
        bits = (lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, lax.lt, lax.le, lax.eq)
        shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
        unary = (lax.neg, jnp.abs, lax.sign, lax.bitwise_not, jnp.float32, jnp.bool)
        counts = (lax.population_count(a), lax.clz(a), lax.mulhi(a, b))
        return [op(a, b) for op in arithmetic + bits + shifts], [op(a) for op in unary], counts

    a, b = pairs(EDGES.astype(dtype))
    assert_matches_jax(fn, a, b, rtol=0, atol=0)
    # Constants are folded by other code than runs in the kernel.
    folded = on_lanes(lambda _: fn(jnp.asarray(a), jnp.asarray(b)), floats(1))
    np.testing.assert_equal([x[0] for x in folded], on_lanes(fn, a, b))


@pytest.mark.parametrize(
    ("fn", "exact", "low", "high"),
    [
        (jnp.sin, np.sin, -8000, 8000),
        (jnp.cos, np.cos, -8000, 8000),
        (jnp.tan, np.tan, -10, 10),
        (jnp.arcsin, np.arcsin, -1, 1),
        (jnp.arccos, np.arccos, -1, 1),
        (jnp.arctan, np.arctan, -50, 50),
        (jnp.exp, np.exp, -87, 88),
        (jnp.expm1, np.expm1, -5, 5),
        (jnp.log, np.log, 1e-30, 1e3),
        (jnp.log1p, np.log1p, -0.999, 10),
        (jnp.tanh, np.tanh, -12, 12),
        (jnp.arctanh, np.arctanh, -0.999, 0.999),
        (lax.erf, special.erf, -5, 5),
        (jnp.sinh, np.sinh, -12, 12),
        (jnp.cosh, np.cosh, -89, 89),
        (jnp.arcsinh, np.arcsinh, -50, 50),
        (lambda x: jnp.arccosh(1 + x), lambda x: np.arccosh(np.float32(1 + x), dtype=float), 0, 50),
        (jnp.cbrt, np.cbrt, -1e6, 1e6),
        (lax.erfc, special.erfc, -9, 9),
        (lax.lgamma, special.gammaln, 1e-3, 30),
        (lax.bessel_i0e, special.i0e, -100, 100),
        (lax.bessel_i1e, special.i1e, -100, 100),
        (jax.nn.sigmoid, lambda x: 1 / (1 + np.exp(-x)), -50, 50),
    ],
)
def test_elementary_functions_are_within_a_few_roundings_of_float64(fn, exact, low, high):
    x = np.linspace(low, high, 20_001, dtype=np.float32)
    x = np.concatenate([x, x / 1e3, x / 1e6])
    np.testing.assert_allclose(on_lanes(fn, x)[0], exact(x.astype(float)), rtol=6e-7, atol=1e-11)
    assert_matches_jax(fn, SPECIAL)


def test_gamma_functions_follow_float64_between_their_poles():
    x = np.linspace(-20, 50, 7001, dtype=np.float32) + np.float32(0.003)
    lgamma, digamma = on_lanes(lambda x: (lax.lgamma(x), lax.digamma(x)), x)
    np.testing.assert_allclose(lgamma, special.gammaln(x.astype(float)), rtol=2e-6, atol=2e-6)
    np.testing.assert_allclose(digamma, special.digamma(x.astype(float)), rtol=2e-6, atol=2e-6)
    assert_matches_jax(lax.digamma, SPECIAL[SPECIAL != 0])  # at 0, releases of JAX differ


def test_powers_are_within_a_few_roundings_over_the_whole_range():
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(size=50_000) * rng.choice([0.01, 0.3, 15], 50_000)).astype(np.float32)
    y = (rng.uniform(-87, 88, x.shape) / np.log(x)).astype(np.float32)
    np.testing.assert_allclose(on_lanes(lax.pow, x, y)[0], x.astype(float) ** y, rtol=6e-7)


def test_a_power_that_a_float_can_hold_is_exact():
    x, y = pairs(np.arange(-40, 41, dtype=np.float32))
    fits = (y >= 0) & (abs(x.astype(float)) ** abs(y) <= 2**24)
    x, y = x[fits], y[fits]
    np.testing.assert_array_equal(on_lanes(lax.pow, x, y)[0], x.astype(float) ** y)
    x = floats(10_000)
    np.testing.assert_array_equal(on_lanes(lax.pow, x, np.ones_like(x))[0], x)


def test_a_value_clipped_to_zero_divides_as_in_xla():
    def fn(x):
        clipped = (jnp.clip(-x, 0, 1), jnp.clip(-x, -1, 0), lax.clamp(0.0, -x, 1.0), jax.nn.relu(x))
        return [1 / value for value in clipped], jnp.exp(-1 / clipped[0])

    assert_matches_jax(fn, np.float32([-0.0, *SPECIAL]))


def test_masks_and_limits_of_zero_hold_when_their_numbers_are_tunable():
    def fn(x):
        masked = ((x > 0) * 1.0) * jnp.sqrt(x)
        return masked, 1 / jnp.clip(-x, 0.0, 1.0), 1 / jnp.maximum(0.0, x), 1 / jnp.minimum(0.0, x)

    x = np.float32([-0.0, *SPECIAL])
    program = Program(fn, jax.ShapeDtypeStruct((), x.dtype), folded=())
    assert len(program.tunables.numbers) >= 5
    kernel = program.compile(machine.native_target())
    np.testing.assert_allclose(kernel([x]), jax.jit(jax.vmap(fn))(x), rtol=1e-6)


def test_the_bits_of_floats_are_stepped_rounded_and_ordered_as_in_xla():
    def fn(a, b):
        formats = ((5, 10), (8, 7), (4, 3), (8, 23), (5, 23), (2, 1))
        orders = (primitives.lt_to_p, primitives.le_to_p, primitives.eq_to_p)
        return (
            lax.bitcast_convert_type(jnp.nan_to_num(lax.nextafter(a, b), nan=5), jnp.int32),
            [lax.reduce_precision(a, *bits) for bits in formats],
            [order.bind(a, b) for order in orders],
        )

    awkward = [-0.0, 0.1, 1.0625, 1.1875, 6.1e-5, 6.2e-5, 65519, 65520, 3.4e38]
    assert_matches_jax(fn, *pairs(np.float32([*SPECIAL, *awkward])), rtol=0, atol=0)


def test_huge_angles_keep_their_sine():
    x = np.float32([1, 8191, 8193, 1e6, -1e10, 1e20, 3e38, 2, 3])
    np.testing.assert_allclose(on_lanes(jnp.sin, x)[0], np.sin(x.astype(float)), atol=3e-7)


def test_shapes_reductions_and_products():
    def fn(x, y):
        return (
            (x.T[::-1, 1::2], jnp.tile(y, (2, 2)), jnp.split(x, [1], 1), jnp.stack([y, -y], 1)),
            (lax.pad(x, y[0], [(1, -1, 1), (-1, 2, 0)]), lax.reshape(x, (6, 2), (1, 0))),
            (x.sum(0), x.prod(1), x.max(), x.min(1), (x > 0).all(0), (x > 0).any(), x[:0].sum(0)),
            (jnp.cumsum(x, 1), lax.cummax(x, 0, reverse=True), x @ y, jnp.outer(y, y), jnp.eye(3)),
            (jnp.einsum("ab,cb,b->ca", x, x, y), jnp.einsum("ab,ab->a", x, x), jnp.unstack(x)),
        )

    assert_matches_jax(fn, floats(11, 3, 4), floats(11, 4))


@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_computed_indices_in_and_out_of_range(mode):
    def fn(x, i):
        return (
            x.at[i].get(mode=mode),
            x.at[i[0], i[1]].get(mode=mode),
            x.at[:, i].get(mode=mode),
            x.at[np.array([0, 9])].get(mode=mode),
            jnp.take_along_axis(x, jnp.tile(i, (4, 1)), 1, mode=mode),
            x.at[i[0]].set(7, mode=mode),
            x.at[i].add(x[:2], mode=mode),
            x.at[1, i].max(0.5, mode=mode),
            x.at[i[1], :2].multiply(3, mode=mode),
            x.at[i[1]].apply(jnp.sin, mode=mode),
            lax.dynamic_slice(x, (i[0], i[1]), (2, 2)),
            lax.dynamic_update_slice(x, -x[:2, :1], (i[0], i[1])),
        )

    indices = pairs(np.int32([-9, -1, 0, 2, 3, 4, 9])).T.copy()
    assert_matches_jax(fn, floats(len(indices), 4, 3), indices)


@pytest.mark.parametrize("partitionable", [True, False])
def test_random_is_bit_for_bit(partitionable):
    def fn(key, seed):
        a, b = jax.random.split(jax.random.fold_in(key, seed))
        return (
            (a, jax.random.key(seed), jax.random.bits(a, (3,)), jax.random.uniform(b, (2, 2))),
            (jax.random.randint(a, (3,), -5, 1000), jax.random.bernoulli(b, 0.3, (4,))),
            (jax.random.permutation(a, 6), jax.random.choice(b, 9, (2,), replace=False)),
            jax.vmap(jax.random.uniform)(jax.random.split(b, 3)),
        )

    with jax.threefry_partitionable(partitionable):
        keys = jax.random.split(jax.random.key(1), 19)
        assert_matches_jax(fn, keys, np.arange(19, dtype=np.int32) * 99991, rtol=0, atol=0)


def test_normal_draws_match_far_into_the_tails():
    assert_matches_jax(jax.random.normal, jax.random.split(jax.random.PRNGKey(2), 50_000))
    assert_matches_jax(lax.erf_inv, np.float32([-1, 1, 0, 1e-9, 0.99, -0.999, 2]), atol=0)


@pytest.mark.parametrize("size", [1, 2, 5, 8, 13])
def test_sorting_is_stable_and_puts_nan_last(size):
    def fn(x, tags):
        by_two = lax.sort((tags, x), num_keys=2)
        few = min(size, 3)
        return jnp.sort(x, 0), jnp.argsort(x), by_two, lax.top_k(x, few), lax.top_k(tags, few)

    rng = np.random.default_rng(size)
    x = rng.choice(np.float32([-np.inf, -2, 0, 1, 1.5, np.inf, np.nan]), (60, 2, size))
    assert_matches_jax(fn, x, rng.integers(-2, 3, x.shape, np.int32), rtol=0, atol=0)


def test_small_linear_algebra():
    def fn(m, b):
        positive = m @ m.T + jnp.eye(4)
        skewed = m[::-1] + 4 * jnp.eye(4)[::-1]  # it needs pivoting
        solves = [
            lax.linalg.triangular_solve(
                positive,
                b if left else b.T,
                left_side=left,
                lower=low,
                transpose_a=t,
                unit_diagonal=t,
            )
            for left, low, t in itertools.product([True, False], repeat=3)
        ]
        return (
            (jnp.linalg.cholesky(positive), jax.scipy.linalg.solve(positive, b, assume_a="pos")),
            (jnp.linalg.solve(skewed, b), jnp.linalg.inv(skewed), jnp.linalg.det(skewed)),
            (lax.linalg.lu(m[:3]), jnp.linalg.cholesky(-positive), solves),
        )

    assert_matches_jax(fn, floats(21, 4, 4) / 2, floats(21, 4, 2), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 4), (2, 3, 3)])
def test_qr_has_the_signs_of_lapack(shape):
    def fn(m):
        return jnp.linalg.qr(m), jnp.linalg.qr(m, "complete")

    m = floats(9, *shape)
    m[0], m[1], m[2] = 0, np.triu(m[1]), m[2] * 1e-25
    assert_matches_jax(fn, m)


def test_convolutions_with_strides_dilations_and_groups():
    def fn(x, kernel):
        def convolve(kernel, strides=(1, 1), padding="SAME", **options):
            layout = ("NHWC", "HWIO", "NCWH")
            return lax.conv_general_dilated(
                x, kernel, strides, padding, dimension_numbers=layout, **options
            )

        return (
            convolve(kernel, (2, 1), ((1, -1), (2, 0)), lhs_dilation=(2, 1), rhs_dilation=(1, 2)),
            convolve(kernel[:, :, :1], feature_group_count=2),
            convolve(kernel, padding="VALID", batch_group_count=2),
            convolve(kernel, padding="VALID", rhs_dilation=(5, 1)),  # no window fits
            jnp.convolve(x[0, :, 0, 0], kernel[0, 0, 0]),
        )

    assert_matches_jax(fn, floats(5, 2, 3, 3, 2), floats(5, 2, 2, 2, 4))


def test_pooling_and_reductions_by_any_function():
    def larger(a, b):
        return jax.tree.map(lambda *pair: jnp.where(a[0] > b[0], *pair), a, b)

    def fn(x):
        whole = (x * 10).astype(int)
        window = ((2, 2), (1, 2), ((1, 0), (1, 1)))
        return (
            lax.reduce_window(x, 0.0, lax.add, *window, (2, 1), (1, 2)),
            lax.reduce_window(x, -np.inf, lax.max, *window),
            lax.reduce_window(whole, np.iinfo(np.int32).max, lax.min, *window),
            lax.reduce_window(x, 1.0, lax.mul, *window),
            lax.reduce((x, whole), (-np.inf, 0), larger, (1,)),
            lax.reduce(x, 0.0, jnp.hypot, (1, 0)),
            lax.cumlogsumexp(jnp.where(x > 1, -np.inf, x), 1, reverse=True),
        )

    assert_matches_jax(fn, floats(9, 3, 4))


def test_keys_compare_and_empty_arrays_are_zero():
    def fn(key, n):
        keys = jax.vmap(jax.random.fold_in, (None, 0))(key, jnp.arange(3))
        other = jax.random.fold_in(key, n)
        return keys == other, keys != other, lax.empty((2,), jnp.float32)

    assert_matches_jax(fn, jax.random.split(jax.random.key(0), 5), np.arange(5, dtype=np.int32))
