"""Whole runs in one process: they repeat, they learn, and they cope with bad numbers."""

import itertools
import time
from functools import partial

import numpy as np
import pytest
from safetensors.numpy import load_file

import headrace
from headrace.actors.opening import open_collector
from headrace.data_mode import Transitions
from headrace.launch.runtime.assembly import Factories
from headrace.learner.updates import Updates
from headrace.replay_server.shard import Shard
from headrace.runs import checkpoints
from tests import gym_toys, running, toys
from tests.launch import hooks
from tests.running import PPO, summary

train = partial(running.train, steps=3000)
train_on = partial(hooks.train_on, steps=3000)


def with_shards(shard_class):
    """A data mode whose shards are of this class."""

    class Mode(Transitions):
        def shard(self, index, capacity, width, rng, clock):
            return shard_class(index, capacity, width, rng, clock)

    return Mode


@pytest.mark.slow
def test_the_same_seed_and_the_stored_config_give_the_same_weights(tmp_path):
    first = train(tmp_path / "a", actors=2, shards=2)
    again = headrace.train(config=tmp_path / "a/config.toml", out=tmp_path / "b")
    other = train(tmp_path / "c", actors=2, shards=2, seed=1)
    np.testing.assert_equal(again.policy.arrays, first.policy.arrays)
    assert (other.policy.arrays["kernel_0"] != first.policy.arrays["kernel_0"]).any()
    assert first.summary == summary(tmp_path / "a")
    assert first.metrics[-1]["eval_return"] == first.summary["eval_return"]


@pytest.mark.slow
@pytest.mark.parametrize("priority_exponent", [0, 0.6])
def test_a_run_learns_as_well_from_its_mirror_and_holds_the_ratio(tmp_path, priority_exponent):
    given = {"steps": 12_000, "shards": 2, "priority_exponent": priority_exponent}
    host = train(tmp_path / "host", **given).summary
    mirror = train(tmp_path / "mirror", **given, device_replay="on").summary
    assert "mirrored on the learner's device" in (tmp_path / "mirror/train.log").read_text()
    assert min(host["eval_return"], mirror["eval_return"]) > 9
    assert mirror["eval_return"] == pytest.approx(host["eval_return"], abs=0.2)
    assert mirror["gradient_steps"] == 4 * mirror["env_steps"] // 64


@pytest.mark.slow
def test_xla_learns_to_the_target_and_says_why_it_is_used(tmp_path, capsys):
    result = train(tmp_path, env=toys.named("OffLanes"), steps="1M", target_return=9.3)
    assert result.summary["engine"] == "xla"
    assert result.summary["eval_return"] >= 9.3
    assert result.summary["env_steps"] < 50_000
    assert capsys.readouterr().out.count("xla, because of `") == 1


@pytest.mark.slow
def test_a_gymnasium_policy_acts_in_the_envs_own_bounds(tmp_path):
    result = train(tmp_path, env=gym_toys.Echo, steps=15_000, discount=0.5)
    assert result.summary["engine"] == "host"
    assert result.policy([3, 16, 0.5]) == pytest.approx(16, abs=0.3)


@pytest.mark.slow
def test_the_saved_policy_takes_only_the_policys_part_of_a_dict(tmp_path):
    policy = train(tmp_path, env=toys.Asymmetric, steps=500).policy
    assert policy.arrays["kernel_0"].shape[0] == 3
    assert policy({"state": [99] * 3}) == policy([99] * 3)


@pytest.mark.slow
def test_seconds_end_a_free_running_run(tmp_path):
    result = train(tmp_path, steps=None, seconds=3, samples_per_insert="off")
    assert result.summary["status"] == "done"
    assert result.summary["wall_seconds"] >= 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "steps"),
    [({}, 256), ({"n_step": 9, "samples_per_insert": "off"}, 512), (PPO, 512)],
    ids=["sac", "a window longer than a chunk, and no ratio", "ppo"],
)
def test_a_run_shorter_than_a_chunk_still_learns_something(tmp_path, settings, steps):
    result = train(tmp_path, **settings | {"steps": 1, "warmup_steps": None})
    assert result.summary["env_steps"] == steps
    assert result.policy.arrays["bias_2"].all(), "biases start at zero"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["lanes", "xla"])
def test_bad_steps_are_counted_and_never_reach_the_weights_and_the_first_is_saved(tmp_path, engine):
    result = train(tmp_path, env=toys.named("Blowing"), engine=engine)
    step = load_file(tmp_path / "first-bad-step.safetensors")
    assert step["obs/state"][0] == step["state/obs"][0] == step["steps"] == 4
    assert step["obs/state"][1] < 0.25
    assert abs(step["action"]) <= 1
    assert np.isnan(step["next_obs/state"]).all()
    assert np.isfinite(running.saved_rows(tmp_path)).all()
    assert result.summary["bad_steps"] > 0
    assert all(np.isfinite(array).all() for array in result.policy.arrays.values())


@pytest.mark.slow
def test_an_env_that_is_always_nan_fails_and_names_the_field(tmp_path):
    with pytest.raises(headrace.RunFailed, match="NaN or huge numbers in reward"):
        train(tmp_path, env=toys.named("AlwaysNan"))
    assert summary(tmp_path)["status"] == "failed"
    assert np.isnan(load_file(tmp_path / "first-bad-step.safetensors")["reward"])


@pytest.mark.slow
@pytest.mark.parametrize("poisoned", [{5}, range(5, 10**6)], ids=["once", "for good"])
def test_an_update_that_is_not_finite_is_skipped_and_many_end_the_run(tmp_path, poisoned):
    calls = itertools.count()

    class SometimesNan(Shard):
        def sample(self, count):
            block = super().sample(count)
            call = next(calls)
            if call in poisoned:
                block.rows[: 1 if call == 5 else None] = np.nan
            return block

    factories = Factories(data_mode=with_shards(SometimesNan))
    if len(poisoned) == 1:
        assert train_on(factories, tmp_path)["skipped_updates"] == 1
    else:
        with pytest.raises(headrace.RunFailed, match="diverged: 112 updates in a row"):
            train_on(factories, tmp_path, steps=5000)
    saved = checkpoints.load(tmp_path, whole=True)
    assert saved.gradient_steps >= 5 * 16
    assert all(np.isfinite(x).all() for x in (saved.networks | saved.optimisers).values())


class SkippingClock:
    """The real clock, plus the hours that have been skipped."""

    def __init__(self):
        self._hours = 0

    def __call__(self):
        return time.monotonic() + 3600 * self._hours

    def skip_an_hour(self):
        self._hours += 1


def slow_actors(clock):
    def open_slow_collector(*args):
        collector = open_collector(*args)
        collect = collector.collect

        def collect_slowly(*args):
            clock.skip_an_hour()
            return collect(*args)

        collector.collect = collect_slowly
        return collector

    return Factories(open_collector=open_slow_collector, clock=clock)


def slow_replay(clock):
    class SlowShard(Shard):
        def __len__(self):
            clock.skip_an_hour()
            return super().__len__()

    return Factories(data_mode=with_shards(SlowShard), clock=clock)


def slow_learner(clock):
    class SlowUpdates(Updates):
        def start(self, device_batch, progress):
            clock.skip_an_hour()
            return super().start(device_batch, progress)

    return Factories(make_updates=SlowUpdates, clock=clock)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "slowed"),
    [("actors", slow_actors), ("replay", slow_replay), ("learner", slow_learner)],
    ids=["actors", "replay", "learner"],
)
def test_the_part_that_is_slowed_is_named(tmp_path, part, slowed):
    assert train_on(slowed(SkippingClock()), tmp_path)["bottleneck"] == part
