"""The CPU learner: fed through Ray beside a resident block, and its matrix work beside the peak.

python benchmarks/learner.py [fed] [matmul] [pace]
"""

import math
from contextlib import closing
from dataclasses import replace

import jax
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs
from jax.interpreters.partial_eval import dce_jaxpr

from common.arguments import run_parts
from common.pace import machine_pace, peak_flops
from common.processes import one_core, one_jax_thread
from common.tables import print_header, print_row, spread
from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.fused.mlp import FusedMlp
from headrace.tools.bench import synthetic_rows
from headrace.tools.bench.learner import Trial, local_shard, preset
from headrace.tools.bench.replay import shards_on_ray

TURNS = 5


def fed() -> None:
    """Prints the speed on blocks from a shard on Ray, and on one that stays on the device."""
    settings = preset("cpu")
    with (
        shards_on_ray(settings) as shards,
        closing(Trial(settings, shards.peers, shards.stats, FusedMlp(thread_count=1))) as trial,
    ):
        seconds = np.array([(trial.fed(2), trial.resident(2)) for _ in range(TURNS)])
    fed_rates, resident_rates = settings.block_samples / seconds.T
    print(f"fed: {spread(fed_rates, ',.0f')} samples/s")
    print(f"resident: {spread(resident_rates, ',.0f')} samples/s")
    print("share:", spread(fed_rates / resident_rates, ".0%"))


def matrix_flops(jaxpr: Jaxpr) -> int:
    """The floating-point operations in a jaxpr's matrix products."""
    flops = sum(map(matrix_flops, subjaxprs(jaxpr)))
    for eqn in jaxpr.eqns:
        if eqn.primitive.name == "dot_general":
            (contracted, _), _ = eqn.params["dimension_numbers"]
            inner = math.prod(eqn.invars[0].aval.shape[axis] for axis in contracted)
            flops += 2 * inner * eqn.outvars[0].aval.size
    return flops


def flops_per_update(settings: Settings) -> int:
    """Counts the matrix products that an update's results depend on."""
    agent = make_agent(settings, synthetic_rows.SPEC)
    key = np.zeros(2, np.uint32)
    state = jax.eval_shape(agent.init, key)
    batch = synthetic_rows.LAYOUT.unpack(synthetic_rows.rows(settings.batch_size))
    jaxpr = jax.make_jaxpr(agent.update)(state, batch, key, 0.0)
    live, _ = dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return matrix_flops(live)


def matmul() -> None:
    """Prints the share of one core's peak that the updates reach, by the networks' width."""
    print_header("Width", "Samples/s", "Over XLA's", "GFLOP/s", "Peak", "Share")
    for width in (64, 128, 256):
        layers = (width, width)
        settings = replace(
            preset("cpu"), policy_layers=layers, critic_layers=layers, updates_per_call=8
        )
        with (
            closing(Trial(settings, *local_shard(10**5), FusedMlp(thread_count=1))) as fused,
            closing(Trial(settings, *local_shard(10**5))) as plain,
            one_core(),
        ):
            turns = [(fused.resident(1), plain.resident(1), peak_flops()) for _ in range(TURNS)]
        block_seconds, plain_seconds, peaks = np.array(turns).T
        update_rates = settings.updates_per_call / block_seconds
        flops = update_rates * flops_per_update(settings)
        print_row(
            width,
            spread(update_rates * settings.batch_size, ",.0f"),
            spread(plain_seconds / block_seconds, ".2f"),
            spread(flops / 1e9, ".0f"),
            spread(peaks / 1e9, ".0f"),
            spread(flops / peaks, ".0%"),
        )


def pace() -> None:
    print(f"pace: {machine_pace():.2f}")


if __name__ == "__main__":
    one_jax_thread()
    run_parts(fed, matmul, pace)
