"""A core's float32 matmul peak, by which times on different machines are compared."""

import jax
import numpy as np

from common.processes import one_core
from headrace.tools.bench.timing import calls_per_second

REFERENCE_FLOPS = 180e9  # a Zen 5's


def peak_flops(size: int = 768) -> float:
    """The rate of a large matrix product, in the faster of OpenBLAS and XLA."""
    square = np.ones((size, size), np.float32)
    product = jax.jit(jax.numpy.matmul)
    resident = jax.block_until_ready(product(square, square))
    in_openblas = calls_per_second(lambda: square @ square, 0.3)
    in_xla = calls_per_second(lambda: product(resident, resident).block_until_ready(), 0.3)
    return 2 * size**3 * max(in_openblas, in_xla)


def machine_pace() -> float:
    """How many times as long as on the reference core a run may take here."""
    with one_core():
        return REFERENCE_FLOPS / max(peak_flops() for _ in range(5))
