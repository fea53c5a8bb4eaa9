"""`headrace bench env`: env steps a second on one core, with random actions and real resets."""

import statistics
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headrace.config.settings import Settings
from headrace.envs.api import Envs, StepResult, ended
from headrace.envs.loading import open_envs
from headrace.policies.spaces import Obs
from headrace.tools.bench.timing import calls_per_second
from headrace.tools.simulator import prepare

_REPEATS = 3


class RandomPlay:
    """Plays random actions in a batch of envs. Each call takes one step in every env."""

    obs: Obs  # what the last step led to, before any reset
    actions: NDArray[np.float32]  # that the last step took

    def __init__(self, envs: Envs, count: int, action_size: int) -> None:
        self._envs = envs
        self._count = count
        self._action_shape = (count, action_size)
        self._rng = np.random.default_rng(0)
        envs.reset(np.arange(count), self._rng)

    def __call__(self) -> StepResult:
        self.actions = self._rng.random(self._action_shape, np.float32) * 2 - 1
        result = self._envs.step(self.actions)
        self.obs = self._envs.observe()
        over = np.flatnonzero(ended(result))
        if over.size:
            self._envs.reset(over, self._rng, keep_info=True)
        return result

    def steps_per_second(self, seconds: float = 1.0) -> float:
        """The median of a few timings, each of which takes `seconds`."""
        self()  # XLA compiles here
        rates = [calls_per_second(self, seconds) for _ in range(_REPEATS)]
        return self._count * statistics.median(rates)


@dataclass(frozen=True)
class EnvSpeed:
    """An env's speed on one core. The fields are the keys of `headrace bench env --json`."""

    env: str
    backend: str | None
    engine: str
    envs: int
    steps_per_second: float


def bench_env(settings: Settings) -> EnvSpeed:
    task, engine = prepare(settings)
    count = settings.envs_per_actor
    play = RandomPlay(open_envs(task, engine, count), count, task.spec.action_size)
    return EnvSpeed(
        env=settings.env,
        backend=task.spec.backend,
        engine=engine.name,
        envs=count,
        steps_per_second=play.steps_per_second(),
    )
