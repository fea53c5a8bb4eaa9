"""How episodes begin and end in the rows that reach replay, on both engines."""

import numpy as np
import pytest

from headrace.actors.builders import NStepBuilder, TrajectoryBuilder
from headrace.actors.opening import collector_for
from headrace.agents.parts.critics import td_target
from headrace.core.specs import trajectory_layout, transition_layout
from headrace.envs.engines import selection
from headrace.envs.tasks.jax_task import JaxTask
from headrace.replay_server.shard import Shard
from tests import toys
from tests.actors.scripted import Scripted

AT_RANDOM = Scripted(lambda arrays, obs, noise: (abs(noise) % 1, {}))
WEIGHTS_VERSION = 7


@pytest.fixture(params=["lanes", "xla"])
def play(request):
    def play(env, *, length, steps, envs=1, repeat=1, n=1, chunk=None, discount=0.9):
        """Rows by field, in order of time and then of env. With `n=None`, trajectories."""
        task = JaxTask(env, length, repeat)
        collector = collector_for(task, selection.choose(task, request.param), envs, AT_RANDOM)
        collector.restart(np.random.default_rng(0))
        if n is None:
            layout = trajectory_layout(task.spec)
            builder = TrajectoryBuilder(layout, discount)
        else:
            layout = transition_layout(task.spec)
            builder = NStepBuilder(layout, n, discount)
        chunk_steps = chunk or steps
        rows = [
            builder.build_rows(collector.collect(None, chunk_steps), WEIGHTS_VERSION)
            for _ in range(steps // chunk_steps)
        ]
        return layout.unpack(np.concatenate(rows))

    return play


def test_every_episode_has_a_fresh_start(play):
    obs = play(toys.Counting(), length=3, steps=30, envs=2, chunk=5)["obs/state"]
    starts = obs[obs[:, 0] == 0, 1]
    assert len(starts) == len(set(starts)) == 20


def test_a_time_limit_keeps_the_true_last_observation(play):
    rows = play(toys.Counting(), length=4, steps=6)
    assert rows["obs/state"][:, 0].tolist() == [0, 1, 2, 3, 0, 1]
    assert rows["next_obs/state"][:, 0].tolist() == [1, 2, 3, 4, 1, 2]
    assert rows["truncated"].tolist() == [0, 0, 0, 1, 0, 0]


@pytest.mark.parametrize(
    ("length", "last", "target"),
    [(2, 0, 10), (9, 2, 1), (2, 2, 1)],
    ids=["time limit", "termination", "both"],
)
def test_time_limit_bootstraps_and_termination_does_not(play, length, last, target):
    rows = play(toys.Counting(last), length=length, steps=2)
    assert td_target(rows["reward"], rows["discount"], 10.0)[1] == pytest.approx(target)
    assert rows["truncated"][1] == (target == 10)


def test_info_restarts_each_episode_and_its_steps_are_not_ours(play):
    rows = play(toys.OwnInfo(), length=3, steps=6)
    assert rows["next_obs/state"].tolist() == [[1, 100], [2, 200], [3, 300]] * 2
    assert rows["truncated"].tolist() == [0, 0, 1] * 2


def test_action_repeat_stops_at_the_end_of_the_episode(play):
    rows = play(toys.Counting(last=2), length=100, steps=2, repeat=3)
    assert rows["reward"].tolist() == [2, 2]
    assert rows["discount"].tolist() == [0, 0]
    assert rows["next_obs/state"][:, 0].tolist() == [2, 2]


def test_episode_length_counts_env_steps_under_action_repeat(play):
    rows = play(toys.Counting(), length=7, steps=3, repeat=3)
    assert rows["reward"].tolist() == [3, 3, 1]
    assert rows["truncated"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("chunk", [1, 2, 12])
@pytest.mark.parametrize("last", [0, 5])
def test_n_step_windows_cross_chunks_but_never_episodes(play, chunk, last):
    rows = play(toys.Counting(last), length=5, steps=12, envs=3, n=3, chunk=chunk, discount=0.5)
    first_env = {name: column[::3] for name, column in rows.items()}
    assert first_env["obs/state"][:, 0].tolist() == [0, 1, 2, 3, 4] * 2
    assert first_env["next_obs/state"][:, 0].tolist() == [3, 4, 5, 5, 5] * 2
    assert first_env["reward"].tolist() == [1.75, 1.75, 1.75, 1.5, 1] * 2
    ending = [0, 0, 0] if last else [0.125, 0.25, 0.5]
    assert first_env["discount"].tolist() == [0.125, 0.125, *ending] * 2
    assert (rows["obs/state"][:, 1] == rows["next_obs/state"][:, 1]).all()


def test_after_three_wraps_of_a_ring_every_window_is_consecutive_and_in_one_episode(play):
    rows = play(toys.Counting(), length=7, steps=100, envs=4, n=3, chunk=5, discount=1)
    packed = np.column_stack([rows["obs/state"], rows["next_obs/state"], rows["reward"]])
    shard = Shard(0, 111, 5, np.random.default_rng(0))
    for number, chunk in enumerate(np.array_split(packed, 20)):
        shard.insert(number, chunk)
    time, episode, next_time, next_episode, steps = shard.sample(2000).rows.T
    assert (episode == next_episode).all()
    assert (next_time == np.minimum(time + 3, 7)).all()
    assert (steps == next_time - time).all()


@pytest.mark.parametrize("value", [np.nan, 1e20])
def test_a_step_gone_bad_is_left_out_and_its_env_reset(play, value):
    rows = play(toys.Blowing(value), length=8, steps=40, envs=8, n=3, chunk=4)
    assert all((abs(column) < 10).all() for column in rows.values())
    doomed = rows["obs/state"][:, 1] < 0.25
    assert set(rows["obs/state"][doomed, 0]) == {0, 1, 2, 3}
    assert set(rows["next_obs/state"][doomed, 0]) == {3, 4}
    assert rows["discount"].all()


def one_env(trajectories, env):
    return {name: column[:, env] for name, column in trajectories.items()}


def test_trajectories_keep_every_step_in_place_and_blank_the_bad_ones(play):
    rows = play(toys.Blowing(), length=6, steps=7, envs=40, n=None, discount=0.5)
    blown = rows["obs/state"][0, :, 1] < 0.25
    good = one_env(rows, np.flatnonzero(~blown)[0])
    bad = one_env(rows, np.flatnonzero(blown)[0])
    assert good["next_obs/state"][:, 0].tolist() == [1, 2, 3, 4, 5, 6, 1]
    assert good["truncated"].tolist() == [0, 0, 0, 0, 0, 1, 0]
    assert set(good["discount"]) == {0.5}
    assert set(good["version"]) == {WEIGHTS_VERSION}
    assert set(good["valid"]) == {1}
    assert bad["next_obs/state"][:, 0].tolist() == [1, 2, 3, 4, 0, 1, 2]
    assert bad["valid"].tolist() == [1, 1, 1, 1, 0, 1, 1]
    assert not any(column[4].any() for column in bad.values())
