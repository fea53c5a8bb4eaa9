"""The native loop of an actor on lanes, against the plain Python one."""

import subprocess
import sys
from functools import cache

import jax
import numpy as np
import pytest

from headrace.actors.builders import NStepBuilder, TrajectoryBuilder
from headrace.actors.collectors import SteppingCollector, map_arrays
from headrace.actors.lane_collector import LaneCollector, collector_on_lanes
from headrace.agents import make_agent
from headrace.config.settings import Settings
from headrace.core.specs import Field, trajectory_layout, transition_layout
from headrace.data_mode import data_mode
from headrace.envs.api import ended
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.lanes import machine
from tests import toys
from tests.actors.on_lanes import Calm, Drifting, Spinning, built

HIDDEN = (21, 40)  # neither is a whole number of tiles
MEMORIES = ("gru", "lstm")


@cache
def _agent(task, algo, hidden):
    """Any algorithm, or PPO with a memory that is named in its place."""
    given = {"algo": "ppo", "memory": algo} if algo in MEMORIES else {"algo": algo}
    agent = make_agent(Settings(policy_layers=hidden, critic_layers=(), **given), task.spec)
    return agent, jax.eval_shape(agent.params, agent.abstract_state).exploring


def random_policy(task, algo, hidden=HIDDEN, seed=0):
    """An exploration, and weights for it."""
    rng = np.random.default_rng(seed)
    agent, shapes = _agent(task, algo, hidden)
    weights = {}
    for name, array in shapes.items():
        if name.startswith("kernel"):
            weights[name] = rng.normal(size=array.shape) / array.shape[0]
        elif name.startswith("bias"):
            weights[name] = rng.normal(size=array.shape) / 5
        else:  # the normaliser's, and any spread
            weights[name] = rng.uniform(0.5, 1, array.shape)
    return agent.exploration, {name: x.astype(np.float32) for name, x in weights.items()}


def native(task, build, count, algo, hidden=HIDDEN):
    """A started collector with a native loop, and weights for it."""
    exploration, weights = random_policy(task, algo, hidden)
    row_format = data_mode(Settings(algo="ppo" if algo in MEMORIES else algo)).row_format
    collector = collector_on_lanes(LaneEnvs(build, task.spec, count), exploration, row_format)
    assert isinstance(collector, LaneCollector)
    collector.restart(np.random.default_rng(1))
    return collector, weights


def plain(task, build, count, algo, hidden=HIDDEN):
    """A started collector with a Python loop, which draws the same numbers as `native`'s."""
    exploration, _ = random_policy(task, algo, hidden)
    collector = SteppingCollector(LaneEnvs(build, task.spec, count), task.spec, count, exploration)
    collector.restart(np.random.default_rng(1))
    return collector


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def stored_rows(spec, algo, chunk):
    """The fields of the rows that replay would get."""
    if algo in ("sac", "td3", "ddpg"):
        layout = transition_layout(spec)
        return layout.unpack(NStepBuilder(layout, 3, 0.9).build_rows(chunk))
    layout = trajectory_layout(spec, (Field("draw", (spec.action_size,)), Field("log_prob")))
    return layout.unpack(TrajectoryBuilder(layout, 0.9).build_rows(chunk, 7))


@pytest.mark.parametrize(
    ("algo", "width", "count"),
    [
        *((algo, None, 35) for algo in ("sac", "td3", "ppo", *MEMORIES)),
        ("ppo", 4, 1),
        ("td3", 8, 16),
        ("ppo", 16, 32),
    ],
)
def test_it_gives_the_rows_of_the_python_loop(algo, width, count):
    task, build = built(Drifting, 12, width)
    collector, weights = native(task, build, count, algo)
    got = collector.collect(weights, 301 if count == 1 else 41)
    want = plain(task, build, count, algo).collect(weights, len(got.action))
    assert (want.result.terminated | want.result.bad).any()
    assert want.result.truncated.any()
    map_arrays(assert_close, got, want)
    map_arrays(assert_close, stored_rows(task.spec, algo, got), stored_rows(task.spec, algo, want))


@pytest.mark.parametrize("n", [1, 3, 5], ids=["a shorter prefix", "its prefix", "a longer prefix"])
def test_building_rows_in_place_gives_the_rows_built_from_a_copy(n):
    task, build = built(Drifting, 12, None)
    collector, weights = native(task, build, 35, "sac")
    in_place, on_copies = (NStepBuilder(transition_layout(task.spec), n, 0.9) for _ in range(2))
    for steps in (1, 2, 9, 1, 16):
        chunk = collector.collect(weights, steps)
        want = on_copies.build_rows(map_arrays(np.copy, chunk))
        np.testing.assert_array_equal(in_place.build_rows(chunk), want, strict=True)


@pytest.mark.parametrize("hidden", [(), HIDDEN])
def test_episodes_go_on_from_chunk_to_chunk_with_each_chunks_weights(hidden):
    task, build = built(Calm, 100)
    collector, _ = native(task, build, 19, "ppo", hidden)
    reference = plain(task, build, 19, "ppo", hidden)
    for seed, steps in enumerate([3, 1, 4, 5]):
        _, weights = random_policy(task, "ppo", hidden, seed)
        got, want = (each.collect(weights, steps) for each in (collector, reference))
        map_arrays(assert_close, got, want)


def test_every_episode_has_a_start_of_its_own_even_across_chunks():
    collector, weights = native(*built(toys.Counting, 3), 35, "sac")
    obs = np.concatenate([collector.collect(weights, steps).obs["state"] for steps in (3, 7, 20)])
    assert (np.arange(30) % 3 == obs[..., 0].T).all()
    assert len(set(obs[::3, :, 1].flat)) == 350
    assert (obs[::3, :, 1] == obs[2::3, :, 1]).all()


def test_a_restart_repeats_the_chunks():
    collector, weights = native(*built(toys.Counting, 3), 35, "sac")
    first = collector.collect(weights, 9)  # its last step ends every episode
    collector.restart(np.random.default_rng(1))
    map_arrays(np.testing.assert_array_equal, collector.collect(weights, 9), first)


@pytest.mark.parametrize("steps_before", [1, 2])
def test_the_first_bad_step_is_kept_with_the_episode_before_it(steps_before):
    collector, weights = native(*built(toys.Blowing, 8), 35, "sac")
    collector.collect(weights, steps_before)
    assert collector.first_bad_step is None
    chunk = collector.collect(weights, 20)
    kept = collector.first_bad_step
    step, env = np.argwhere(chunk.result.bad)[0]
    assert kept.obs["state"].tolist() == [4, chunk.obs["state"][step, env, 1]]
    assert kept.action == chunk.action[step, env]
    assert np.isnan(kept.next_obs["state"]).all()
    assert [x.tolist() for x in kept.episode[:2]] == [kept.obs["state"].tolist(), 4]


def test_a_bad_step_in_a_spare_lane_is_no_bad_step():
    task, build = built(toys.Blowing, 8, 16)
    collector, weights = native(task, build, 1, "sac")
    chunk = collector.collect(weights, 8)
    assert chunk.obs["state"][0, 0, 1] >= 0.25  # this one does not blow
    assert not chunk.result.bad.any()
    assert collector.first_bad_step is None


def test_a_loop_that_never_ends_is_a_bad_step_of_that_env_alone():
    collector, weights = native(*built(Spinning, 8), 19, "sac")
    chunk = collector.collect(weights, 4)
    spins = chunk.obs["state"][0, :, 1] < 0.5
    assert 0 < spins.sum() < 19
    assert chunk.result.bad[2].tolist() == spins.tolist()
    assert chunk.result.bad.sum() == spins.sum()
    assert chunk.obs["state"][3, :, 0].tolist() == np.where(spins, 0, 3).tolist()


def test_poll_is_called_at_least_once_for_each_step():
    collector, weights = native(*built(Calm, 100), 35, "sac")
    calls = []
    collector.collect(weights, 9, lambda: calls.append(None))
    assert len(calls) >= 9


@pytest.mark.parametrize(
    ("target", "elf_machine"),
    [
        (machine.Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 4), 183),
        (machine.Target("x86_64-unknown-linux-gnu", "x86-64", "", 4), 62),
        (machine.Target("x86_64-unknown-linux-gnu", "haswell", "", 8), 62),
        (machine.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "", 16), 62),
    ],
)
def test_it_compiles_for_other_cpus(target, elf_machine):
    collector, weights = native(*built(Drifting, 12, target.width), 5, "ppo")
    collector.collect(weights, 1)
    code = machine.assemble(collector.loop.ir, target)
    assert int.from_bytes(code[18:20], "little") == elf_machine


def test_an_actor_on_lanes_imports_no_jax():
    script = "import sys, headrace.actors.opening; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_a_row_ends_where_its_window_does_however_the_steps_are_cut_into_chunks(n):
    task, build = built(Drifting, 12, None)
    collector, weights = native(task, build, 35, "sac")
    layout = transition_layout(task.spec)
    builder = NStepBuilder(layout, n, 0.9)
    chunks = []
    rows = []
    for steps in (1, 1, 2, 9, 1, 3, 16, 2):
        chunk = collector.collect(weights, steps)
        chunks.append(map_arrays(np.copy, chunk))
        rows.append(builder.build_rows(chunk))
    whole = map_arrays(lambda *parts: np.concatenate(parts), *chunks)
    over = ended(whole.result)
    wanted = []
    for step, env in np.argwhere(~whole.result.bad[: len(over) - n + 1]):
        last = step
        while last < step + n - 1 and not (over[last, env] or whole.result.bad[last + 1, env]):
            last += 1
        wanted.append([whole.obs["twice"][step, env], whole.next_obs["twice"][last, env]])
    columns = layout.unpack(np.concatenate(rows))
    got = np.stack([columns["obs/twice"], columns["next_obs/twice"]], axis=1)
    np.testing.assert_array_equal(got, wanted)
