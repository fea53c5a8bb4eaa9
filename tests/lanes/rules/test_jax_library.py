"""What a reward or a reset may call in JAX's libraries compiles, and gives what XLA gives."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, nn, random
from jax.scipy import linalg, ndimage, signal, special, stats
from jax.scipy.spatial.transform import Rotation, Slerp

from headrace.lanes.program import Program
from tests.lanes.harness import assert_matches_jax, floats

KNOTS = np.float32([-1, -0.25, 0, 0.5, 2])
ROWS = 19


def slow(*functions):
    return [pytest.param(function, marks=pytest.mark.slow) for function in functions]


def weighted_and_truncated(key, x):
    return (
        random.choice(key, x, (2,), p=nn.softmax(x)),
        random.truncated_normal(key, -1, 1 + abs(x[0]), (2,)),
        random.categorical(key, x),
    )


def gamma(key, x):
    return random.gamma(key, abs(x[:2]) + 0.1)


def from_gamma(key, x):
    shapes = abs(x[:2]) + 0.3
    return random.beta(key, *shapes), random.dirichlet(key, shapes), random.t(key, 3 + shapes[0])


def counts(key, x):
    # With rates on both sides of 10 in one call, which draw JAX keeps can turn on a rounding.
    return (
        random.poisson(key, 2 * abs(x[:2])),
        random.poisson(key, 10 + 9 * abs(x[:2])),
        random.binomial(key, 60, nn.sigmoid(x[0])),
        random.geometric(key, 0.2),
    )


def by_inversion(key, x):
    plain = (random.exponential, random.laplace, random.logistic, random.gumbel, random.maxwell)
    scaled = (random.rayleigh, random.lognormal, random.pareto, random.wald)
    return (
        [draw(key) for draw in plain],
        [draw(key, 1 + abs(x[0])) for draw in scaled],
        (random.triangular(key, -1.0, 0.0, 2.0), random.weibull_min(key, 1.0, 1.5)),
        random.rademacher(key, (3,)),
    )


def directions(key, x):
    covariance = jnp.eye(4) + jnp.outer(x, x)
    return (
        random.orthogonal(key, 3),
        random.ball(key, 2),
        random.multivariate_normal(key, x, covariance),
    )


@pytest.mark.parametrize(
    "fn", [weighted_and_truncated, gamma, *slow(from_gamma, counts, by_inversion, directions)]
)
def test_random_draws(fn):
    assert_matches_jax(fn, random.split(random.key(3), ROWS), floats(ROWS, 4), rtol=1e-4)


def lookups(x):
    awkward = jnp.append(x, jnp.array([0.5, -0.0, np.inf, np.nan]) * jnp.sign(x[0]))
    return (
        [jnp.searchsorted(KNOTS, awkward, side) for side in ("left", "right")],
        jnp.searchsorted(jnp.sort(x), KNOTS, method="compare_all"),
        jnp.searchsorted(jnp.arange(5), (3 * x).astype(int)),
        (jnp.interp(x, KNOTS, KNOTS**2), jnp.digitize(x, KNOTS), jnp.histogram(x, KNOTS)),
    )


def statistics(x):
    gappy = jnp.where(x > 1, np.nan, x)
    whole = (2 * abs(x)).astype(int)
    return (
        (jnp.median(x), jnp.percentile(x, 30), jnp.nanmean(gappy), jnp.nanmax(gappy), x.std()),
        (jnp.bincount(whole, length=3), jnp.unique(whole, size=3), jnp.nonzero(x > 0, size=2)),
        (jnp.corrcoef(x, x**2), jnp.partition(x, 2), jnp.isin(whole, jnp.arange(2))),
    )


def signals(x):
    image = jnp.outer(x, KNOTS)
    return (
        (jnp.unwrap(4 * x), jnp.gradient(x), jnp.trapezoid(x), jnp.polyval(x, x), jnp.sinc(x)),
        (jnp.correlate(x, x, "same"), signal.convolve2d(image, image[:2, :2], "valid")),
        ndimage.map_coordinates(image, [x[:2] + 1, x[2:] + 2], order=1, mode="nearest"),
    )


def arithmetic(x):
    size = abs(x)
    return (
        (jnp.log2(size), jnp.log10(size), jnp.exp2(x), jnp.logaddexp(x, 1), jnp.hypot(x, 2)),
        (jnp.frexp(x), jnp.ldexp(x, 3), jnp.modf(x), jnp.divmod(x, 0.3), jnp.heaviside(x, 0)),
        (jnp.i0(x), jnp.gcd((9 * size).astype(int), 12), jnp.packbits(x > 0), jnp.round(x, 1)),
    )


def activations(x):
    names = "celu elu gelu hard_swish log_sigmoid log_softmax logsumexp mish selu silu softplus"
    return [getattr(nn, name)(x) for name in names.split()], nn.gelu(x, approximate=False)


def densities(x):
    size, share = abs(x) + 0.1, nn.sigmoid(x)
    return (
        (special.ndtr(x), special.log_ndtr(x), special.ndtri(share), special.logit(share)),
        (special.gamma(size), special.betaln(size, 2.0), special.entr(size)),
        (stats.vonmises.logpdf(x, 2.0), stats.t.logpdf(x, 3.0), stats.truncnorm.pdf(x, -1, 1)),
    )


def cumulative_distributions(x):
    size = abs(x[:2]) + 0.1
    return (
        (stats.gamma.cdf(*size), stats.gamma.sf(*size)),
        stats.beta.cdf(nn.sigmoid(x[2]), *size),
    )


def rotations(x):
    turn = Rotation.from_quat(x) * Rotation.from_euler("xyz", x[:3])
    ends = Rotation.concatenate([Rotation.from_rotvec(x[None, 1:]), Rotation.from_quat(x[None])])
    return (
        (turn.as_euler("zyx"), turn.as_rotvec(), turn.inv().apply(x[:3])),
        Rotation.from_matrix(turn.as_matrix()).magnitude(),
        Slerp.init(jnp.arange(2.0), ends)(nn.sigmoid(x[0])).as_matrix(),
    )


def matrices(x):
    matrix = x.reshape(2, 2)
    return linalg.expm(matrix), jnp.linalg.slogdet(matrix), linalg.toeplitz(x)


@pytest.mark.parametrize(
    "fn",
    [
        lookups,
        *slow(statistics, signals, arithmetic, activations, densities, cumulative_distributions),
        *slow(rotations, matrices),
    ],
)
def test_array_functions(fn):
    assert_matches_jax(fn, floats(ROWS, 4), rtol=1e-4)


def test_the_side_of_a_search_is_part_of_the_cache_key():
    searches = [partial(jnp.searchsorted, KNOTS, side=side) for side in ("left", "right", "left")]
    left, right, left_again = (Program(search, KNOTS).code_digest for search in searches)
    assert left == left_again != right


def test_half_turns_base_two_and_fused_arithmetic():
    def fn(x):
        names = "sinpi cospi tanpi asinpi acospi atanpi log2 log2p1 exp2m1"
        return (
            [getattr(lax, name)(x) for name in names.split()],
            (lax.atan2pi(x, x - 1), lax.fma(x, x, x), lax.fmuladd(x, x, x)),
            (lax.polynomial(x, [1.0, x, 3.0]), jax.grad(jnp.arcsin)(x)),
        )

    corners = np.float32([0, 0.5, -0.5, 1, 1.5, -2, 3e9, np.inf, np.nan])
    assert_matches_jax(fn, np.concatenate([corners, 2 * floats(40)]))
