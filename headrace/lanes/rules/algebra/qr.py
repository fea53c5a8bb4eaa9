"""The lowering rule for QR, by Householder reflections, with LAPACK's choice of signs."""

import jax.numpy as jnp
from jax import Array

from headrace.core.errors import UnsupportedOperation
from headrace.lanes.rules.context import Context, Rule
from headrace.lanes.rules.tracing import traced


def _reflection(column: Array) -> tuple[Array, Array]:
    """`v` and `tau` such that `I - tau v v'` clears `column` [..., N] below its first entry."""
    head = column[..., :1]
    tail = column[..., 1:]
    is_clear = (tail == 0).all(-1, keepdims=True)
    scale = abs(column).max(-1, keepdims=True)  # keeps the squares in range
    length = scale * jnp.linalg.norm(column / scale, axis=-1, keepdims=True)
    diagonal = -jnp.copysign(length, head)
    tail = jnp.where(is_clear, 0, tail / (head - diagonal))
    tau = jnp.where(is_clear, 0, (diagonal - head) / diagonal)
    return jnp.concatenate([jnp.ones_like(head), tail], -1), tau


def _reflect(v: Array, tau: Array, matrix: Array) -> Array:
    """`matrix` with the reflection applied to its last rows."""
    kept, rows = jnp.split(matrix, [matrix.shape[-2] - v.shape[-1]], -2)
    weights = tau * jnp.einsum("...i,...ij->...j", v, rows)
    return jnp.concatenate([kept, rows - v[..., :, None] * weights[..., None, :]], -2)


def _qr(ctx: Context, matrix: Array) -> tuple[Array, Array]:
    if ctx.params["pivoting"]:
        raise UnsupportedOperation("a QR decomposition with pivoting")
    rows, columns = matrix.shape[-2:]
    reflections = []
    for k in range(min(rows - 1, columns)):
        v, tau = _reflection(matrix[..., k:, k])
        matrix = _reflect(v, tau, matrix)
        reflections.append((v, tau))
    identity = jnp.eye(rows, ctx.out_aval.shape[-1], dtype=matrix.dtype)
    q = jnp.broadcast_to(identity, ctx.out_aval.shape)
    for v, tau in reversed(reflections):
        q = _reflect(v, tau, q)
    return q, jnp.triu(matrix[..., : q.shape[-1], :])


RULES: dict[str, Rule] = {"qr": traced(_qr)}
