"""The collector of an actor on lanes."""

from collections.abc import Callable

import numpy as np

from headrace.actors.array_pool import ArrayPool
from headrace.actors.collectors import (
    Chunk,
    Collector,
    PackedRows,
    SteppingCollector,
    bad_step,
    do_nothing,
)
from headrace.actors.lane_graph import why_not_on_lanes
from headrace.actors.lane_policy import LanePolicy
from headrace.actors.native_loop import Buffers, NativeLoop
from headrace.core.messages import BadStep
from headrace.core.specs import RowFormat, observation
from headrace.envs.api import StepResult
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.lanes import frames
from headrace.policies.curriculum import Stage
from headrace.policies.exploring import Behaviour, Exploration, draw_noise
from headrace.policies.graph import Arrays

# The slots of `Buffers.results`. The metrics take the rest.
_REWARD, _TERMINATED, _TRUNCATED, _BAD, _FIRST_METRIC = range(5)


def collector_on_lanes(
    envs: LaneEnvs, behaviour: Behaviour, row_format: RowFormat | None = None
) -> Collector:
    """A native loop for an `Exploration` that compiles, and a Python loop for any other behaviour.

    `row_format` says how the chunks will be turned into rows, which saves copying them.
    """
    if isinstance(behaviour, Exploration) and not why_not_on_lanes(behaviour.graph):
        return LaneCollector(envs, behaviour, row_format or RowFormat())
    return SteppingCollector(envs, envs.spec, envs.count, behaviour)


class LaneCollector:
    """Collects in a native loop, straight into rows of the layout that replay stores.

    The loop is compiled for the first weights that it is given, which takes a fraction of a second.
    """

    def __init__(self, envs: LaneEnvs, exploration: Exploration, row_format: RowFormat) -> None:
        self._envs = envs
        self._exploration = exploration
        self._row_format = row_format
        self._row_memory = ArrayPool()
        self.loop: NativeLoop | None = None
        self.first_bad_step: BadStep | None = None

    def restart(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._envs.reset(np.arange(self._envs.count), rng)
        if self.loop is not None:
            self.loop.forget_episodes()

    def set_curriculum(self, stage: Stage) -> None:
        self._envs.set_curriculum(stage)

    def collect(self, arrays: Arrays, steps: int, poll: Callable[[], None] = do_nothing) -> Chunk:
        if self.loop is None:
            self.loop = self._compile(arrays)
        loop = self.loop
        loop.policy.set_weights(arrays)
        buffers = self._new_buffers(loop, steps)
        run = loop.bind(buffers)
        groups = len(buffers.even)
        turns = groups * steps
        turn = 0
        while turn < turns:
            poll()
            self._envs.starts.refill_if_empty(self._rng)
            stop_if_bad = self.first_bad_step is None
            reached = run(turn, min(turn + groups, turns), stop_if_bad)
            if stop_if_bad and reached > turn:
                self.first_bad_step = self._bad_step_in(loop, buffers, reached - 1)
            turn = reached
        if steps % 2:
            self._envs.swap_frames()
        return self._as_chunk(loop, buffers)

    def _compile(self, arrays: Arrays) -> NativeLoop:
        envs = self._envs
        policy = LanePolicy(self._exploration, arrays, envs.spec.action_size, envs.target)
        layout = self._row_format.make_layout(envs.spec, policy.extra_fields)
        return NativeLoop(envs, policy, layout)

    def _new_buffers(self, loop: NativeLoop, steps: int) -> Buffers:
        even, odd = self._envs.frame_pair
        groups, _, width = even.shape
        lanes = groups * width
        count = self._envs.count
        noise = draw_noise(self._envs.spec, self._rng, steps, count)
        if lanes > count:
            noise = np.pad(noise, ((0, 0), (0, lanes - count), (0, 0)))
        rows = self._row_memory.empty(
            self._row_format.prefix_steps + steps, lanes, loop.layout.width
        )
        results = frames.allocate(steps, loop.result_slots, lanes)
        return Buffers(even, odd, noise, rows, results)

    def _as_chunk(self, loop: NativeLoop, buffers: Buffers) -> Chunk:
        """Views of the buffers, without the spare lanes."""
        count = self._envs.count
        steps = len(buffers.results)
        rows = np.ascontiguousarray(buffers.rows[:, :count])
        columns = loop.layout.unpack(rows[self._row_format.prefix_steps :])
        words = buffers.results[..., :count]
        floats = words.view(np.float32)
        result = StepResult(
            reward=floats[:, _REWARD],
            terminated=words[:, _TERMINATED] != 0,
            truncated=words[:, _TRUNCATED] != 0,
            bad=words[:, _BAD] != 0,
            metrics=floats[:, _FIRST_METRIC:].swapaxes(1, 2),
        )
        extra_fields = {field.name: columns[field.name] for field in loop.policy.extra_fields}
        next_obs = observation(loop.layout.unpack(rows[:steps]), "next_obs")
        packed = PackedRows(loop.layout, rows)
        return Chunk(
            observation(columns), columns["action"], extra_fields, result, next_obs, packed
        )

    def _bad_step_in(self, loop: NativeLoop, buffers: Buffers, turn: int) -> BadStep | None:
        """Looks at the turn just taken, while the episodes from before it are still in a frame."""
        group, step = divmod(turn, len(buffers.results))
        width = buffers.even.shape[2]
        first_env = group * width
        bad = buffers.results[step, _BAD, : self._envs.count][first_env : first_env + width]
        if not np.count_nonzero(bad):
            return None
        lane = int(np.flatnonzero(bad)[0])
        before = buffers.odd if step % 2 else buffers.even
        episode = self._envs.episode_arrays(before[group, :, lane])
        return bad_step(self._as_chunk(loop, buffers), (step, first_env + lane), episode)
