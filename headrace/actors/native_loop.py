"""The actor's inner loop as machine code: act, step, write the row, and reset what has ended."""

import ctypes
import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from headrace.actors.lane_policy import LanePolicy
from headrace.core.specs import RowLayout
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.lanes import frames, machine
from headrace.lanes.codegen.routine import Pointer, Routine
from headrace.lanes.frames import Words
from headrace.policies.exploring import env_ranks

_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * 6, *[ctypes.c_int64] * 4)

# A turn is one step of one group of envs. It begins by resetting the envs whose episodes ended in
# the group's last turn. So the loop can return for more starts, or with a bad step intact, and
# later go on from the same turn. `{I}` is a vector with a word for each lane.
_LOOP = """
define i64 @kernel(ptr %even, ptr %odd, ptr %noises, ptr %all_earlier, ptr %results, ptr %all_rows,
                   i64 %steps, i64 %first, i64 %end, i64 %stop_if_bad) nounwind {{
entry:
  br label %begin
begin:
  %turn = phi i64 [%first, %entry], [%turn.next, %advance]
  %group = udiv i64 %turn, %steps
  %t = urem i64 %turn, %steps
  %is_odd = trunc i64 %t to i1
  %befores = select i1 %is_odd, ptr %odd, ptr %even
  %afters = select i1 %is_odd, ptr %even, ptr %odd
  %before = getelementptr [{frame_slots} x {I}], ptr %befores, i64 %group
  %after = getelementptr [{frame_slots} x {I}], ptr %afters, i64 %group
  %carry = getelementptr [{carry_slots} x {I}], ptr {carries}, i64 %group
  %pending.at = getelementptr i32, ptr {pending_resets}, i64 %group
  br label %any_pending
any_pending:
  %pending = load i32, ptr %pending.at
  %none_pending = icmp eq i32 %pending, 0
  br i1 %none_pending, label %step, label %any_start
any_start:
  %used = load i64, ptr {used}
  %is_empty = icmp eq i64 %used, {capacity}
  br i1 %is_empty, label %out_of_starts, label %reset
out_of_starts:
  ret i64 %turn
reset:
  %lane = call i32 @llvm.cttz.i32(i32 %pending, i1 true)
  %env = getelementptr i32, ptr %before, i32 %lane
  %env.carry = getelementptr i32, ptr %carry, i32 %lane
  %start.group = udiv i64 %used, {width}
  %start.lane = urem i64 %used, {width}
  %start.frame = getelementptr [{episode_slots} x {I}], ptr {starts}, i64 %start.group
  %start = getelementptr i32, ptr %start.frame, i64 %start.lane
  {reset}
  %used.next = add i64 %used, 1
  store i64 %used.next, ptr {used}
  %lane.bit = shl i32 1, %lane
  %pending.next = xor i32 %pending, %lane.bit
  store i32 %pending.next, ptr %pending.at
  br label %any_pending
step:
  %ranks = getelementptr {I}, ptr {ranks}, i64 %group
  %noise = getelementptr [{groups} x [{action_slots} x {I}]], ptr %noises, i64 %t, i64 %group
  %rows = getelementptr [{groups} x [{row_words} x {I}]], ptr %all_rows, i64 %t, i64 %group
  %earlier = getelementptr [{groups} x [{row_words} x {I}]], ptr %all_earlier, i64 %t, i64 %group
  %result = getelementptr [{result_slots} x [{groups} x {I}]], ptr %results,
                          i64 %t, i64 0, i64 %group
  store {I} zeroinitializer, ptr {stuck}, align 4
  {step}
  %stuck = load {I}, ptr {stuck}, align 4
  %terminated.at = getelementptr [{groups} x {I}], ptr %result, i64 1
  %truncated.at = getelementptr [{groups} x {I}], ptr %result, i64 2
  %bad.at = getelementptr [{groups} x {I}], ptr %result, i64 3
  %terminated = load {I}, ptr %terminated.at, align 4
  %truncated = load {I}, ptr %truncated.at, align 4
  %unusable = load {I}, ptr %bad.at, align 4
  %bad = or {I} %unusable, %stuck
  store {I} %bad, ptr %bad.at, align 4
  %done = or {I} %terminated, %truncated
  %ended = or {I} %done, %bad
  %ended.lanes = icmp ne {I} %ended, zeroinitializer
  %ended.bits = bitcast <{width} x i1> %ended.lanes to i{width}
  %ended.word = zext i{width} %ended.bits to i32
  store i32 %ended.word, ptr %pending.at
  br label %advance
advance:
  %turn.next = add i64 %turn, 1
  %any_bad = call i32 @llvm.vector.reduce.or.v{width}i32({I} %bad)
  %is_bad = icmp ne i32 %any_bad, 0
  %is_watched = icmp ne i64 %stop_if_bad, 0
  %is_caught = and i1 %is_bad, %is_watched
  %is_over = icmp uge i64 %turn.next, %end
  %must_stop = or i1 %is_caught, %is_over
  br i1 %must_stop, label %exit, label %begin
exit:
  ret i64 %turn.next
}}
"""


class Buffers(NamedTuple):
    """What the loop reads and writes for one chunk. N counts the spare lanes too."""

    even: Words  # the frames that even steps read and odd steps write
    odd: Words
    noise: NDArray[np.float32]  # [T, N, action]
    rows: NDArray[np.float32]  # [prefix_steps + T, N, width], as in `PackedRows`
    results: Words  # [T, slot, N], in the order of `StepResult`


class NativeLoop:
    """Takes each group of envs through all of a chunk's steps in turn, so that it stays in cache.

    Turn `group * T + t` is step `t` of that group. Spare lanes play episodes of their own.
    """

    def __init__(self, envs: LaneEnvs, policy: LanePolicy, layout: RowLayout) -> None:
        groups, frame_slots, width = envs.frame_pair[0].shape
        self.policy = policy
        self.layout = layout
        self._envs = envs
        self._episode_slots = envs.starts.starts.shape[1]
        self.result_slots = frames.slot_count(envs.kernel.outputs) - self._episode_slots
        self._pending_resets = np.zeros(groups, np.int32)  # a bit for each lane
        self._carries = frames.allocate(groups, policy.carry_size, width)
        routine = Routine(width)
        self._routine = routine  # it keeps alive the arrays and kernels that the code refers to

        self._emit_reset(routine)
        reset = routine.take_instructions()
        self._emit_step(routine)
        step = routine.take_instructions()

        ranks = frames.to_lanes(env_ranks(envs.count).view(np.int32), width)
        self.ir = routine.definitions() + _LOOP.format(
            I=f"<{width} x i32>",
            width=width,
            groups=groups,
            frame_slots=frame_slots,
            episode_slots=self._episode_slots,
            action_slots=envs.spec.action_size,
            result_slots=self.result_slots,
            row_words=layout.width,
            carry_slots=policy.carry_size,
            carries=routine.address(self._carries),
            pending_resets=routine.address(self._pending_resets),
            starts=routine.address(envs.starts.starts),
            used=routine.address(envs.starts.used),
            capacity=envs.starts.capacity,
            ranks=routine.address(ranks),
            stuck=routine.stuck,
            reset=reset,
            step=step,
        )
        self._function = machine.load(machine.assemble(self.ir, envs.target), _SIGNATURE)

    def _emit_reset(self, routine: Routine) -> None:
        """Copies a start over one env's episode, but for the kept slots, and zeroes its carry."""
        carry_size = self.policy.carry_size
        routine.copy_lane(routine.new_frame(carry_size), "%env.carry", carry_size)
        first = 0
        for is_kept, run in itertools.groupby(self._envs.is_slot_kept.tolist()):
            slots = len(list(run))
            if not is_kept:
                routine.copy_lane(routine.slot("%start", first), routine.slot("%env", first), slots)
            first += slots

    def _emit_step(self, routine: Routine) -> None:
        """Writes the body of a turn: act, write the row, step, and write what the step gave."""
        envs = self._envs
        offsets = self.layout.offsets
        groups, _, width = envs.frame_pair[0].shape
        action_slots = envs.spec.action_size
        obs_slots = sum(math.prod(shape) for shape in envs.spec.obs.values())
        first_key = next(iter(envs.spec.obs))  # a row and a frame list the keys in the same order

        def write_fields(frame: Pointer, slots: int, first_field: str, rows: Pointer) -> None:
            start = routine.word(rows, offsets[first_field])
            routine.to_rows(frame, start, slots, self.layout.width)

        policy_obs = self._emit_policy_obs(routine, offsets[f"obs/{first_key}"])
        # The stores alone would overlap only a few cache misses at a time.
        routine.prefetch("%rows", width * self.layout.width)
        acted = self.policy.emit(routine, policy_obs, "%noise", "%ranks", "%carry")
        routine.copy(acted, routine.slot("%before", self._episode_slots), action_slots)

        write_fields("%before", obs_slots, f"obs/{first_key}", "%rows")
        write_fields(acted, action_slots, "action", "%rows")
        if extra_fields := self.policy.extra_fields:
            extra_slots = RowLayout(extra_fields).width
            extra_frame = routine.slot(acted, action_slots)
            write_fields(extra_frame, extra_slots, extra_fields[0].name, "%rows")

        routine.call(envs.kernel, "%before", "%after")
        write_fields("%after", obs_slots, f"next_obs/{first_key}", "%earlier")
        result = routine.slot("%after", self._episode_slots)
        routine.copy(result, "%result", self.result_slots, stride=groups * width)

    def _emit_policy_obs(self, routine: Routine, first_offset: int) -> Pointer:
        """Gives the frame that the policy reads. Several keys are first copied side by side.

        `first_offset` is the word of a row at which its observation starts.
        """
        sizes = {key: math.prod(shape) for key, shape in self.policy.obs_shapes.items()}
        sources = [
            (routine.slot("%before", self.layout.offsets[f"obs/{key}"] - first_offset), size)
            for key, size in sizes.items()
            if size
        ]
        if len(sources) == 1:
            return sources[0][0]
        frame = routine.new_frame(sum(sizes.values()))
        routine.join(sources, frame)
        return frame

    def forget_episodes(self) -> None:
        """Call this when every env has been reset from outside."""
        self._pending_resets.fill(0)
        self._carries.fill(0)

    def bind(self, buffers: Buffers) -> Callable[[int, int, bool], int]:
        """Gives `run(first, end, stop_if_bad)`, which takes those turns and returns the next one.

        It stops early if it needs a start and the pool is empty, or, if asked, after a bad step.
        """
        steps = len(buffers.noise)
        rows_after_lead = buffers.rows[len(buffers.rows) - steps :]
        arrays = (*buffers, rows_after_lead)
        # Each pointer keeps its array alive.
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in arrays]
        return partial(self._function, *pointers, steps)
