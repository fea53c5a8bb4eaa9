"""A batch of envs stepped by lane kernels. Their state stays in lane layout from step to step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.envs.api import StepResult
from headrace.envs.engines.start_pool import StartPool
from headrace.lanes import frames
from headrace.lanes.cache import Build
from headrace.lanes.frames import Words
from headrace.policies.curriculum import Stage
from headrace.policies.spaces import EnvSpec, Obs


class _ObsView(NamedTuple):
    key: str
    view: NDArray[np.float32]
    shape: tuple[int, ...]  # of the batch, with its spare lanes


class _Frames(NamedTuple):
    """One frame for each vector of envs, with views of their parts as [group, lane, slot].

    A frame holds an episode, whose first slots are its observation. The slots after it hold the
    action before a step, and the `StepResult` after one.
    """

    block: Words  # the frames themselves, in lane layout
    episode: Words
    obs: list[_ObsView]
    action: NDArray[np.float32]
    result: Words
    step: Callable[[], Words]  # into the other frames; flags the lanes whose loop did not end


class LaneEnvs:
    """Implements `Envs` with two sets of frames: a step reads one set and writes the other.

    A kernel leaves the CPU's caches cold, so each NumPy call between two steps costs several times
    what it would alone. Views and indices are therefore made once, here.
    """

    def __init__(self, build: Build, spec: EnvSpec, count: int) -> None:
        self.spec = spec
        self.count = count
        self.kernel = build.kernels["step"]
        self.target = build.target
        self._width = self.kernel.width
        self._episode_leaves = build.kernels["reset"].outputs

        groups = -(-count // self._width)
        slots = max(frames.slot_count(self.kernel.inputs), frames.slot_count(self.kernel.outputs))
        first = frames.allocate(groups, slots, self._width)
        second = frames.allocate(groups, slots, self._width)
        self._current = self._with_views(first, second)
        self._spare = self._with_views(second, first)
        # Spare lanes copy the last env, so that they loop no longer than it does.
        lanes = np.arange(groups * self._width)
        self._env_of_lane = np.minimum(lanes, count - 1).reshape(groups, -1)
        self.starts = StartPool(build.kernels["reset"], groups)
        if spec.curriculum:
            self.set_curriculum(spec.curriculum.initial_stage)
        is_kept = [index in spec.kept_arrays for index in range(len(self._episode_leaves))]
        # For each slot of an episode, whether it passes to the env's next episode.
        self.is_slot_kept = np.repeat(is_kept, [leaf.size for leaf in self._episode_leaves])

    def _with_views(self, block: Words, other_block: Words) -> _Frames:
        words = block.transpose(0, 2, 1)
        floats = words.view(np.float32)
        lane_count = len(block) * self._width
        obs = []
        start = 0
        for key, leaf in zip(self.spec.obs, self._episode_leaves, strict=False):
            view = floats[..., start : start + leaf.size]
            obs.append(_ObsView(key, view, (lane_count, *leaf.shape)))
            start += leaf.size
        episode_end = frames.slot_count(self._episode_leaves)
        return _Frames(
            block=block,
            episode=words[..., :episode_end],
            obs=obs,
            action=floats[..., episode_end : frames.slot_count(self.kernel.inputs)],
            result=words[..., episode_end : frames.slot_count(self.kernel.outputs)],
            step=self.kernel.bind(block, other_block),
        )

    @property
    def frame_pair(self) -> tuple[Words, Words]:
        """The frames that hold the envs and the spare ones, for a loop that steps them itself."""
        return self._current.block, self._spare.block

    def swap_frames(self) -> None:
        """Make the spare frames current, once the envs have been stepped into them."""
        self._current, self._spare = self._spare, self._current

    def observe(self) -> Obs:
        views = self._current.obs
        return {key: view.copy().reshape(shape)[: self.count] for key, view, shape in views}

    def episodes(self) -> Words:
        """A copy of every env's whole episode, as [env, slot]."""
        return self._current.episode.copy().reshape(self._env_of_lane.size, -1)[: self.count]

    def state_arrays(self) -> list[NDArray[Any]]:
        return frames.from_words(self._episode_leaves, self.episodes())

    def before_step(self, env: int) -> list[NDArray[Any]]:
        return self.episode_arrays(self._spare.episode[divmod(env, self._width)])

    def episode_arrays(self, words: Words) -> list[NDArray[Any]]:
        """Copies of an episode's arrays, from one lane of a frame."""
        return frames.from_words(self._episode_leaves, words.copy())

    def set_curriculum(self, stage: Stage) -> None:
        self.starts.set_curriculum(stage)

    def reset(
        self, which: NDArray[np.intp], rng: np.random.Generator, keep_info: bool = False
    ) -> None:
        """A reset of every env depends on `rng` alone, and so do all the resets that follow it."""
        if len(which) == self.count:
            self.starts.clear()
        episode = self._current.episode
        while len(which):
            starts = self.starts.take(len(which), rng)
            lanes = np.divmod(which[: len(starts)], self._width)
            if keep_info and self.spec.kept_arrays:
                starts = np.where(self.is_slot_kept, episode[lanes], starts)
            episode[lanes] = starts
            which = which[len(starts) :]
        self._fill_spare_lanes()

    def reset_with_keys(self, which: NDArray[np.intp], keys: NDArray[np.uint32]) -> None:
        """Starts an episode in each env of `which`, from its own PRNG key."""
        self._current.episode[np.divmod(which, self._width)] = self.starts.from_keys(keys)
        self._fill_spare_lanes()

    def _fill_spare_lanes(self) -> None:
        episode = self._current.episode
        if used_lanes := self.count % self._width:
            episode[-1, used_lanes:] = episode[-1, used_lanes - 1]

    def step(self, actions: NDArray[np.float32]) -> StepResult:
        self._current.action[...] = np.asarray(actions).take(self._env_of_lane, 0)
        stuck = self._current.step()
        self.swap_frames()
        # The columns are the fields of `StepResult`: the reward, three flags, and the metrics.
        words = self._current.result.copy().reshape(len(stuck), -1)
        words[:, 3] |= stuck  # a loop that did not end makes a bad step
        floats = words[: self.count].view(np.float32)
        flags = words[: self.count, 1:4] != 0
        return StepResult(floats[:, 0], flags[:, 0], flags[:, 1], flags[:, 2], floats[:, 4:])

    def close(self) -> None:
        pass
