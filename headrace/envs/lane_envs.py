"""Many envs stepped by kernels. Their state stays in lane layout from step to step."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from headrace.core import seeds
from headrace.core.specs import EnvSpec, Obs
from headrace.envs.outcome import Outcome
from headrace.lanes import frames
from headrace.lanes.cache import Build


class LaneEnvs:
    """Two frames take turns. Each holds an episode, then the action or the outcome.

    An episode's first slots are its observation.
    """

    def __init__(self, build: Build, spec: EnvSpec, count: int) -> None:
        self._reset, self._step = build.kernels["reset"], build.kernels["step"]
        self._count, self._width = count, self._step.width
        self._obs_keys, self._obs_leaves = list(spec.obs), self._reset.outputs[: len(spec.obs)]
        self._obs_slots = frames.slot_count(self._obs_leaves)
        self._episode_slots = frames.slot_count(self._reset.outputs)
        self._outcome_leaves = self._step.outputs[len(self._reset.outputs) :]
        self._outcome_end = frames.slot_count(self._step.outputs)
        self._action_end = frames.slot_count(self._step.inputs)
        shape = (-(-count // self._width), max(self._outcome_end, self._action_end), self._width)
        self._now, self._next = frames.allocate(*shape), frames.allocate(*shape)

    def observe(self) -> Obs:
        words = frames.from_lanes(self._now[:, : self._obs_slots], self._count)
        return dict(zip(self._obs_keys, frames.from_words(self._obs_leaves, words), strict=True))

    def episodes(self) -> frames.Words:
        """Every env's whole episode, [env, slot]."""
        return frames.from_lanes(self._now[:, : self._episode_slots], self._count)

    def before_step(self, env: int) -> list[Any]:
        words = self._next[env // self._width, : self._episode_slots, env % self._width]
        return frames.from_words(self._reset.outputs, words.copy())

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        fresh, stuck = self._reset.run_rows(seeds.keys(rng, len(which)).view(np.int32))
        if stuck.any():
            raise RuntimeError("a while loop in the env's reset did not end")
        self._now[which // self._width, : self._episode_slots, which % self._width] = fresh
        if used := self._count % self._width:  # spare lanes follow the last env
            self._now[-1, :, used:] = self._now[-1, :, used - 1 : used]

    def step(self, actions: NDArray[np.float32]) -> Outcome:
        words = np.asarray(actions, np.float32).view(np.int32)
        self._now[:, self._episode_slots : self._action_end] = frames.to_lanes(words, self._width)
        stuck = self._step.run(self._now, self._next)
        self._now, self._next = self._next, self._now
        words = frames.from_lanes(
            self._now[:, self._episode_slots : self._outcome_end], self._count
        )
        outcome = Outcome(*frames.from_words(self._outcome_leaves, words))
        return outcome._replace(bad=outcome.bad | stuck[: self._count])
