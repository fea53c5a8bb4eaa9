"""The native loop of an actor on lanes, against the plain Python one."""

import subprocess
import sys
from dataclasses import replace
from functools import cache
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from headrace.actors.builders import NStepBuilder, TrajectoryBuilder
from headrace.actors.collectors import SteppingCollector, each_array
from headrace.actors.lane_collector import LaneCollector
from headrace.actors.opening import collector_for
from headrace.config.settings import ALGOS, Settings
from headrace.core.specs import Field, trajectory_layout, transition_layout
from headrace.envs.api import ended
from headrace.envs.engines.engine import Engine
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import Task
from headrace.lanes import machine
from headrace.lanes.cache import Build
from headrace.policies import behaviours
from headrace.policies.policy import PolicySpec
from tests import toys

HIDDEN = (21, 40)  # neither is a whole number of tiles


class Drifting(toys.Toy):
    """Always starts alike. Its actions may end it early, or make its reward NaN."""

    action_size = 3

    def reset(self, key):
        return self.begin(self.observe(jnp.zeros(3)), metrics={"x": 0.0, "y": 0.0})

    def observe(self, place):
        waves = jnp.sin(place.sum() + jnp.arange(18.0)).reshape(2, 9)
        return {"place": place, "state": waves, "twice": 2 * place}

    def step(self, state, action):
        place = state.obs["place"] + action / 2
        return state.replace(
            obs=self.observe(place),
            reward=jnp.where(place[1] < -0.9, jnp.nan, place[0]),
            done=jnp.float32(place[2] > 0.8),
            metrics={"x": place[0], "y": place[1]},
        )


class Calm(Drifting):
    def step(self, state, action):
        return super().step(state, action).replace(reward=action[0], done=0.0)


class Spinning(toys.Counting):
    """At step 3, about half of its episodes enter a loop that never ends."""

    def step(self, state, action):
        state = super().step(state, action)
        spins = (state.obs[0] == 3) & (state.obs[1] < 0.5)
        reward = jax.lax.while_loop(lambda x: spins & (x > 0), lambda x: x + 1, 1.0)
        return state.replace(reward=reward)


@cache
def built(toy, length, width=None):
    task = Task(toy(), length)
    target = replace(machine.host(), width=width or machine.host().width)
    programs = {"reset": task.reset, "step": task.step}
    kernels = {name: p.compile(target, lambda phase: None) for name, p in programs.items()}
    return task, Build("", target, kernels)


def random_policy(spec, algo, hidden=HIDDEN, seed=0):
    """An exploration, and weights for it."""
    rng, actions, shape = np.random.default_rng(seed), spec.action_size, spec.obs["state"]
    activation, bounds = "tanh" if algo == "ppo" else "relu", ((-1,) * actions, (1,) * actions)
    policy_spec = PolicySpec("state", shape, 1.5, hidden, activation, "tanh", *bounds, None)
    sizes = np.prod(shape), *hidden, 2 * actions if algo == "sac" else actions
    arrays = {"obs_mean": rng.normal(size=sizes[0]), "obs_std": rng.uniform(0.5, 2, sizes[0])}
    for n, (inputs, outputs) in enumerate(pairwise(sizes)):
        arrays[f"kernel_{n}"] = rng.normal(size=(inputs, outputs)) / inputs
        arrays[f"bias_{n}"] = rng.normal(size=outputs) / 5
    if algo == "ppo":
        arrays["log_std"] = rng.uniform(-1, 0, actions)
    weights = {name: x.astype(np.float32) for name, x in arrays.items()}
    return behaviours.behaviour(Settings(algo=algo), policy_spec), weights


def native(task, build, count, algo, hidden=HIDDEN):
    explore, weights = random_policy(task.spec, algo, hidden)
    collector = collector_for(task, Engine("lanes", build), count, explore, Settings(algo=algo))
    assert isinstance(collector, LaneCollector)
    collector.restart(np.random.default_rng(1))
    return collector, weights


def plain(task, build, count, algo, hidden=HIDDEN):
    explore, _ = random_policy(task.spec, algo, hidden)
    collector = SteppingCollector(LaneEnvs(build, task.spec, count), task.spec, count, explore)
    collector.restart(np.random.default_rng(1))
    return collector


def assert_close(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, strict=True)


def folded(spec, algo, chunk):
    if algo != "ppo":
        layout = transition_layout(spec)
        return layout.unpack(NStepBuilder(layout, 3, 0.9).fold(chunk))
    layout = trajectory_layout(spec, (Field("draw", (spec.action_size,)), Field("log_prob")))
    return layout.unpack(TrajectoryBuilder(layout, 0.9).fold(chunk, 7))


@pytest.mark.parametrize(
    ("algo", "width", "count"),
    [*((algo, None, 35) for algo in ALGOS), ("ppo", 4, 1), ("td3", 8, 16), ("ppo", 16, 32)],
)
def test_it_gives_the_rows_of_the_python_loop(algo, width, count):
    task, build = built(Drifting, 12, width)
    collector, weights = native(task, build, count, algo)
    got = collector.collect(weights, 301 if count == 1 else 41)
    want = plain(task, build, count, algo).collect(weights, len(got.action))
    assert (want.outcome.terminated | want.outcome.bad).any()
    assert want.outcome.truncated.any()
    each_array(assert_close, got, want)
    each_array(assert_close, folded(task.spec, algo, got), folded(task.spec, algo, want))


@pytest.mark.parametrize("n", [1, 3, 5], ids=["a shorter lead", "its lead", "a longer lead"])
def test_folding_in_place_gives_the_rows_of_folding_a_copy(n):
    task, build = built(Drifting, 12, None)
    collector, weights = native(task, build, 35, "sac")
    in_place, on_copies = (NStepBuilder(transition_layout(task.spec), n, 0.9) for _ in range(2))
    for steps in (1, 2, 9, 1, 16):
        chunk = collector.collect(weights, steps)
        want = on_copies.fold(each_array(np.copy, chunk))
        np.testing.assert_array_equal(in_place.fold(chunk), want, strict=True)


@pytest.mark.parametrize("hidden", [(), HIDDEN])
def test_episodes_go_on_from_chunk_to_chunk_with_each_chunks_weights(hidden):
    task, build = built(Calm, 100)
    collector, _ = native(task, build, 19, "ppo", hidden)
    reference = plain(task, build, 19, "ppo", hidden)
    for seed, steps in enumerate([3, 1, 4, 5]):
        _, weights = random_policy(task.spec, "ppo", hidden, seed)
        got, want = (each.collect(weights, steps) for each in (collector, reference))
        each_array(assert_close, got, want)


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
    each_array(np.testing.assert_array_equal, collector.collect(weights, 9), first)


@pytest.mark.parametrize("steps_before", [1, 2])
def test_the_first_bad_step_is_kept_with_the_episode_before_it(steps_before):
    collector, weights = native(*built(toys.Blowing, 8), 35, "sac")
    collector.collect(weights, steps_before)
    assert collector.first_bad_step is None
    chunk = collector.collect(weights, 20)
    kept = collector.first_bad_step
    step, env = np.argwhere(chunk.outcome.bad)[0]
    assert kept.obs["state"].tolist() == [4, chunk.obs["state"][step, env, 1]]
    assert kept.action == chunk.action[step, env]
    assert np.isnan(kept.next_obs["state"]).all()
    assert [x.tolist() for x in kept.episode[:2]] == [kept.obs["state"].tolist(), 4]


def test_a_bad_step_in_a_spare_lane_is_no_bad_step():
    task, build = built(toys.Blowing, 8, 16)
    collector, weights = native(task, build, 1, "sac")
    chunk = collector.collect(weights, 8)
    assert chunk.obs["state"][0, 0, 1] >= 0.25  # this one does not blow
    assert not chunk.outcome.bad.any()
    assert collector.first_bad_step is None


def test_a_loop_that_never_ends_is_a_bad_step_of_that_env_alone():
    collector, weights = native(*built(Spinning, 8), 19, "sac")
    chunk = collector.collect(weights, 4)
    spins = chunk.obs["state"][0, :, 1] < 0.5
    assert 0 < spins.sum() < 19
    assert chunk.outcome.bad[2].tolist() == spins.tolist()
    assert chunk.outcome.bad.sum() == spins.sum()
    assert chunk.obs["state"][3, :, 0].tolist() == np.where(spins, 0, 3).tolist()


def test_the_chore_is_done_at_least_once_for_each_step():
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
    folder, chunks, rows = NStepBuilder(layout, n, 0.9), [], []
    for steps in (1, 1, 2, 9, 1, 3, 16, 2):
        chunk = collector.collect(weights, steps)
        chunks.append(each_array(np.copy, chunk))
        rows.append(folder.fold(chunk))
    whole = each_array(lambda *parts: np.concatenate(parts), *chunks)
    over, wanted = ended(whole.outcome), []
    for step, env in np.argwhere(~whole.outcome.bad[: len(over) - n + 1]):
        last = step
        while last < step + n - 1 and not (over[last, env] or whole.outcome.bad[last + 1, env]):
            last += 1
        wanted.append([whole.obs["twice"][step, env], whole.next_obs["twice"][last, env]])
    columns = layout.unpack(np.concatenate(rows))
    got = np.stack([columns["obs/twice"], columns["next_obs/twice"]], axis=1)
    np.testing.assert_array_equal(got, wanted)
