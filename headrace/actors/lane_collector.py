"""The collector of an actor on lanes."""

from typing import Any

import numpy as np

from headrace.actors.array_pool import ArrayPool
from headrace.actors.collectors import Chore, Chunk, Packed, SteppingCollector, bad_step
from headrace.actors.lane_policy import LanePolicy
from headrace.actors.native_loop import Buffers, NativeLoop
from headrace.config.settings import Settings
from headrace.core.specs import observation, trajectory_layout, transition_layout
from headrace.envs.api import StepResult
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.lanes import frames
from headrace.policies.exploring import Exploration, draw_noise


class LaneCollector(SteppingCollector):
    """Collects in a native loop, straight into rows of the layout that replay stores.

    The loop is compiled for the first weights that it is given, which takes a fraction of a second.
    """

    _envs: LaneEnvs
    _behave: Exploration

    def __init__(self, envs: LaneEnvs, exploration: Exploration, settings: Settings) -> None:
        super().__init__(envs, envs.spec, envs.count, exploration)
        self._make_layout = trajectory_layout if settings.on_policy else transition_layout
        self._lead = 0 if settings.on_policy else settings.n_step - 1
        self._memory = ArrayPool()
        self.loop: NativeLoop | None = None

    def restart(self, rng: np.random.Generator) -> None:
        super().restart(rng)
        if self.loop is not None:
            self.loop.forget_endings()

    def _compile(self, params: Any) -> NativeLoop:
        self._policy = LanePolicy(self._behave, params, self._spec.action_size, self._envs.target)
        self._layout = self._make_layout(self._spec, self._policy.extra_fields)
        return NativeLoop(self._envs, self._policy, self._behave.policy_spec.obs_key, self._layout)

    def _collect(self, params: Any, steps: int, meanwhile: Chore) -> Chunk:
        if self.loop is None:
            self.loop = self._compile(params)
        self._policy.set_weights(params)
        buffers = self._new_buffers(steps, self.loop.outcome_slots)
        run, groups = self.loop.bind(buffers), len(buffers.even)
        turn, turns = 0, groups * steps
        while turn < turns:
            meanwhile()
            self._envs.starts.refill_if_empty(self._rng)
            reached = run(turn, min(turn + groups, turns), self.first_bad_step is None)
            if self.first_bad_step is None and reached > turn:
                self._keep_if_bad(buffers, *divmod(reached - 1, steps))
            turn = reached
        if steps % 2:
            self._envs.swap_frames()
        return self._as_chunk(buffers)

    def _new_buffers(self, steps: int, outcome_slots: int) -> Buffers:
        even, odd = self._envs.frame_pair
        lanes = len(even) * even.shape[2]
        noise = draw_noise(self._spec, self._rng, steps, self._count)
        if lanes > self._count:
            noise = np.pad(noise, ((0, 0), (0, lanes - self._count), (0, 0)))
        rows = self._memory.empty(self._lead + steps, lanes, self._layout.width)
        outcomes = frames.allocate(steps, outcome_slots, lanes)
        return Buffers(even, odd, noise, rows, outcomes)

    def _as_chunk(self, buffers: Buffers) -> Chunk:
        rows = np.ascontiguousarray(buffers.rows[:, : self._count])
        columns = self._layout.unpack(rows[self._lead :])
        words = buffers.outcomes[..., : self._count]
        floats = words.view(np.float32)
        terminated, truncated, bad = (words[:, slot] != 0 for slot in (1, 2, 3))
        return Chunk(
            obs=observation(columns),
            action=columns["action"],
            extra_fields={field.name: columns[field.name] for field in self._policy.extra_fields},
            outcome=StepResult(
                floats[:, 0], terminated, truncated, bad, floats[:, 4:].swapaxes(1, 2)
            ),
            next_obs=observation(self._layout.unpack(rows[: len(words)]), "next_obs"),
            packed=Packed(self._layout, rows),
        )

    def _keep_if_bad(self, buffers: Buffers, group: int, step: int) -> None:
        """Look at the turn just taken, while the episodes from before it are still in a frame."""
        width = buffers.even.shape[2]
        bad = buffers.outcomes[step, 3, : self._count][group * width : (group + 1) * width]
        if np.count_nonzero(bad):
            lane = int(np.flatnonzero(bad)[0])
            before = buffers.odd if step % 2 else buffers.even
            episode = self._envs.episode_arrays(before[group, :, lane])
            place = step, group * width + lane
            self.first_bad_step = bad_step(self._as_chunk(buffers), place, episode)
