"""The parts that one data mode supplies fit one another."""

import numpy as np
import pytest

from headrace.actors.collectors import Chunk
from headrace.config.settings import Settings
from headrace.core.peers import LocalPeer, Peers
from headrace.data_mode import data_mode
from headrace.envs.api import StepResult
from headrace.policies.spaces import EnvSpec
from tests.learner.fakes import stored_chunk

SPEC = EnvSpec({"state": (3,)}, True, 2, None, None)
SIZES = {"chunk_steps": 4, "envs_per_actor": 6, "batch_size": 8, "updates_per_call": 3}
MODES = {
    "uniform": {"algo": "sac", "warmup_steps": 1},
    "prioritised": {"algo": "sac", "warmup_steps": 1, "priority_exponent": 0.5},
    "trajectories": {"algo": "ppo", "samples_per_insert": 2},
}


def chunk_of_zeros(steps, envs):
    obs = {"state": np.zeros((steps, envs, 3))}
    never = np.zeros((steps, envs), bool)
    result = StepResult(np.zeros((steps, envs)), never, never, never, np.zeros((steps, envs, 0)))
    return Chunk(obs, np.zeros((steps, envs, 2)), {}, result, obs)


@pytest.mark.parametrize("name", MODES)
def test_a_chunk_comes_through_its_parts_in_the_shapes_that_the_update_is_compiled_for(name):
    settings = Settings(**SIZES, **MODES[name])
    mode = data_mode(settings)
    layout = mode.layout(SPEC)
    rng = np.random.default_rng(0)
    shard = mode.shard(0, 100, layout.width, rng, clock=lambda: 0.0)
    ledger, reader = mode.ledger_and_reader(0, None, Peers({"shard-0": LocalPeer(shard)}), 1, rng)
    ledger.add_shard("shard-0", 0)
    ledger.add_actor("actor-0")

    actor, lease = ledger.grant(0, now=0)[0]
    chunk = chunk_of_zeros(settings.chunk_steps, settings.envs_per_actor)
    stats = shard.insert(lease, mode.chunk_builder(layout, 0.9).build_rows(chunk, 0))
    assert (stats is not None) == mode.saves_replay
    reader.add_shard("shard-0", stats)
    ledger.record(stored_chunk(actor, lease, len(shard)), 0)
    assert ledger.try_draw(settings.block_samples)
    [(block, _)] = reader.assemble(reader.request())

    spec = mode.block_spec
    batches = (spec.block_updates, spec.batch_size)
    assert block.rows.shape == (*spec.row_axes, layout.width)
    assert np.shape(block.weights) == (batches if spec.has_weights else ())
    assert np.shape(block.order) == (batches if spec.has_order else ())
