"""`check` warns of a time limit that a Gymnasium env keeps to itself."""

import pytest
from gymnasium.wrappers import TimeLimit

from headrace.config import loader
from headrace.envs.tasks.gymnasium_length import length_warnings
from headrace.tools.check import check
from tests.envs.helpers import load
from tests.gym_toys import Echo


class Timed(Echo):
    """Truncates its episode at step `limit`, or else at a random one."""

    def __init__(self, limit=None):
        super().__init__()
        self.limit = limit

    def step(self, action):
        obs, reward, terminated, _, info = super().step(action)
        limit = self.limit or 100 * obs[2]
        return obs, reward, terminated, obs[0] >= limit, info


def test_check_says_that_an_envs_own_longer_episodes_are_cut():
    result = check(loader.resolve({"env": lambda: Timed(1500)}), timing_seconds=0.01)
    (warning,) = result.warnings
    assert "cut at 1,000" in warning
    assert "--episode-length 1500" in warning


def test_a_length_that_the_env_never_reaches_is_warned_of():
    (warning,) = length_warnings(load(lambda: Timed(20), episode_length=50), is_length_given=True)
    assert "after 20 steps, so none lasts 50" in warning


@pytest.mark.parametrize(
    ("make", "given"),
    [
        (lambda: TimeLimit(Echo(), 20), None),
        (lambda: TimeLimit(Echo(), 20), 50),
        (lambda: Timed(20), 10),
        (lambda: Echo(last=20), None),
        (lambda: Echo(crash_at=1001), None),
        (Timed, None),
    ],
)
def test_episodes_that_last_as_stated_or_end_for_a_reason_get_no_warning(make, given):
    assert length_warnings(load(make, episode_length=given), is_length_given=bool(given)) == []
