"""The CPU learner: fed through Ray beside a resident block, and its matrix work beside the peak.

python benchmarks/learner.py [fed] [matmul]
"""

import math
from contextlib import closing
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr
from measures import one_core, one_jax_thread, run_parts, spread

from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.learner import Trial, local_shard, preset
from headrace.tools.bench.replay import shards_on_ray
from headrace.tools.bench.timing import calls_per_second

TURNS = 5


def fed() -> None:
    s = preset("cpu")
    with shards_on_ray(s) as shards, closing(Trial(s, shards.peers, shards.stats)) as trial:
        turns = [(trial.fed(2), trial.resident(2)) for _ in range(TURNS)]
    for name, seconds in zip(("fed", "resident"), zip(*turns, strict=True), strict=True):
        print(f"{name}: {spread([s.block_samples / t for t in seconds], ',.0f')} samples/s")
    print("share:", spread([resident / fed for fed, resident in turns], ".0%"))


def _matrix_flops(jaxpr: Any) -> int:
    flops = sum(map(_matrix_flops, jax.extend.core.subjaxprs(jaxpr)))
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "dot_general":
            (contracted, _), _ = eqn.params["dimension_numbers"]
            inner = math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
            flops += 2 * inner * eqn.outvars[0].aval.size
    return flops


def flops_an_update(s: Settings) -> int:
    """In the matrix products that its results depend on."""
    agent, key = make_agent(s, synthetic_rows.SPEC), np.zeros(2, np.uint32)
    batch = synthetic_rows.LAYOUT.unpack(synthetic_rows.rows(s.batch_size))
    jaxpr = jax.make_jaxpr(agent.update)(jax.eval_shape(agent.init, key), batch, key, 0.0).jaxpr
    return _matrix_flops(dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[0])


def peak(size: int = 768) -> float:
    """The faster of OpenBLAS and XLA."""
    square, product = np.ones((size, size), np.float32), jax.jit(jax.numpy.matmul)
    resident = jax.block_until_ready(product(square, square))
    ways = lambda: square @ square, lambda: product(resident, resident).block_until_ready()
    return 2 * size**3 * max(calls_per_second(way, 0.3) for way in ways)


def matmul() -> None:
    print("| Width | Samples/s | GFLOP/s | Peak | Share |\n" + "| --- " * 5 + "|")
    replay = local_shard(10**5)
    for width in (64, 128, 256):
        layers = {"policy_layers": (width, width), "critic_layers": (width, width)}
        s = replace(preset("cpu"), **layers, updates_per_call=8)
        with closing(Trial(s, *replay)) as trial, one_core():
            turns = [(s.updates_per_call / trial.resident(1), peak()) for _ in range(TURNS)]
        updates, peaks = np.array(turns).T
        flops = updates * flops_an_update(s)
        cells = [spread(updates * s.batch_size, ",.0f")]
        cells += [spread(x / 1e9, ".0f") for x in (flops, peaks)] + [spread(flops / peaks, ".0%")]
        print(f"| {width} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    one_jax_thread()
    run_parts(fed, matmul)
