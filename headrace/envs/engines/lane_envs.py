"""Many envs stepped by kernels. Their state stays in lane layout from step to step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.core.specs import EnvSpec, Obs
from headrace.envs.api import StepResult
from headrace.envs.engines.start_pool import StartPool
from headrace.lanes import frames
from headrace.lanes.cache import Build
from headrace.lanes.frames import Words


class _Frames(NamedTuple):
    """Each holds an episode, then the action or the outcome. Views are [group, lane, slot]."""

    block: Words  # all of them, in lane layout
    episode: Words
    obs: list[tuple[str, NDArray[np.float32], tuple[int, ...]]]  # key, view, shape of a batch
    action: NDArray[np.float32]
    outcome: Words
    step: Callable[[], Words]  # into the other frames


class LaneEnvs:
    """Two sets of frames take turns. An episode's first slots are its observation.

    A kernel leaves the caches cold, so each NumPy call between two steps costs several times what
    it would alone. All that can be is therefore prepared once.
    """

    def __init__(self, build: Build, spec: EnvSpec, count: int) -> None:
        self._reset, step = build.kernels["reset"], build.kernels["step"]
        self.spec = spec
        self.count = count
        self.kernel = step
        self.target = build.target
        self._width = step.width
        episode_end = frames.slot_count(self._reset.outputs)
        action_end, outcome_end = frames.slot_count(step.inputs), frames.slot_count(step.outputs)

        def prepared(own: Words, other: Words) -> _Frames:
            words, obs, start = own.transpose(0, 2, 1), [], 0
            floats, lanes = words.view(np.float32), len(own) * self._width
            for key, leaf in zip(spec.obs, self._reset.outputs, strict=False):
                obs.append((key, floats[..., start : start + leaf.size], (lanes, *leaf.shape)))
                start += leaf.size
            action, outcome = (
                floats[..., episode_end:action_end],
                words[..., episode_end:outcome_end],
            )
            episode = words[..., :episode_end]
            return _Frames(own, episode, obs, action, outcome, step.bind(own, other))

        groups = -(-count // self._width)
        pair = [frames.allocate(groups, max(action_end, outcome_end), self._width) for _ in "ab"]
        self._now, self._next = prepared(*pair), prepared(*reversed(pair))
        # Spare lanes follow the last env, so that they loop no longer than it.
        self._envs = np.minimum(np.arange(groups * self._width), count - 1).reshape(groups, -1)

        self.starts = StartPool(self._reset, groups)

    @property
    def frame_pair(self) -> tuple[Words, Words]:
        """For a loop that steps the envs itself: the frames that hold them, and the spare ones."""
        return self._now.block, self._next.block

    def swap_frames(self) -> None:
        """The envs have been stepped into the spare frames."""
        self._now, self._next = self._next, self._now

    def observe(self) -> Obs:
        return {k: view.copy().reshape(shape)[: self.count] for k, view, shape in self._now.obs}

    def episodes(self) -> Words:
        """Every env's whole episode, [env, slot]."""
        return self._now.episode.copy().reshape(self._envs.size, -1)[: self.count]

    def before_step(self, env: int) -> list[Any]:
        return self.episode_arrays(self._next.episode[divmod(env, self._width)])

    def episode_arrays(self, words: Words) -> list[Any]:
        """Copies of an episode's arrays, from one lane of a frame."""
        return frames.from_words(self._reset.outputs, words.copy())

    def reset(self, which: NDArray[np.intp], rng: np.random.Generator) -> None:
        """A reset of every env depends on `rng` alone, and so do all the resets that follow it."""
        if len(which) == self.count:
            self.starts.clear()
        episode = self._now.episode
        while len(which):
            starts = self.starts.take(len(which), rng)
            episode[np.divmod(which[: len(starts)], self._width)] = starts
            which = which[len(starts) :]
        if used := self.count % self._width:
            episode[-1, used:] = episode[-1, used - 1]

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        now, count = self._now, self.count
        now.action[...] = np.asarray(actions).take(self._envs, 0)
        stuck = now.step()
        self.swap_frames()
        words = self._now.outcome.copy().reshape(len(stuck), -1)
        words[:, 3] |= stuck
        floats, flags = words[:count].view(np.float32), words[:count, 1:4] != 0
        return StepResult(floats[:, 0], flags[:, 0], flags[:, 1], flags[:, 2], floats[:, 4:])
