"""The statistics of episodes that span chunks."""

import math

import numpy as np
import pytest

from headrace.actors.collectors import map_arrays
from headrace.actors.episode_tracker import EpisodeTracker
from headrace.core.messages import EpisodeSums
from headrace.envs.api import StepResult, ended


def random_steps(steps, count):
    rng = np.random.default_rng(0)
    terminated, truncated, bad = rng.random((3, steps, count)) < 0.08
    reward = np.where(bad, np.nan, rng.random((steps, count)))
    return StepResult(
        reward, terminated, truncated & ~terminated, bad, rng.random((steps, count, 1))
    )


def episodes_one_by_one(steps):
    for env in range(steps.reward.shape[1]):
        first = 0
        for last in np.flatnonzero(ended(steps)[:, env]):
            if not steps.bad[last, env]:
                yield {
                    "return": steps.reward[first : last + 1, env].sum(),
                    "length": last + 1 - first,
                    "terminated": steps.terminated[last, env],
                    "mean/x": steps.metrics[first : last + 1, env].mean(),
                    "final/x": steps.metrics[last, env, 0],
                }
            first = last + 1


@pytest.mark.parametrize("chunk_steps", [1, 7, 70])
def test_the_means_are_those_of_the_sound_episodes_however_the_steps_are_cut(chunk_steps):
    steps = random_steps(70, 5)
    tracker = EpisodeTracker(5, ("x",))
    sums = EpisodeSums()
    for start in range(0, 70, chunk_steps):
        part = slice(start, start + chunk_steps)
        sums = sums.plus(tracker.add(map_arrays(lambda x, part=part: x[part], steps)))
    episodes = list(episodes_one_by_one(steps))
    expected = {name: np.mean([episode[name] for episode in episodes]) for name in episodes[0]}
    assert sums.episodes == len(episodes)
    assert sums.means() == pytest.approx(expected)


def test_a_metrics_values_that_are_not_finite_are_left_out():
    never = np.zeros((3, 1), bool)
    at_last = np.array([[False], [False], [True]])
    metrics = np.array([1, 3, np.nan]).reshape(3, 1, 1)
    steps = StepResult(np.ones((3, 1)), at_last, never, never, metrics)
    means = EpisodeTracker(1, ("x",)).add(steps).means()
    assert means["mean/x"] == 2
    assert math.isnan(means["final/x"])
