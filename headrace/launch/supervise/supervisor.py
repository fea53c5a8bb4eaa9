"""The driver's loop."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from enum import Enum

from headrace.core.errors import RunFailed
from headrace.core.events import (
    ActorsScaled,
    Awaited,
    Event,
    RoleJoined,
    RoleLost,
    RolledBack,
    Sink,
    Stopping,
    TrainingBegan,
    Waiting,
)
from headrace.core.messages import Checkpoint, Score
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, kind_of
from headrace.launch import deadlines
from headrace.launch.plan import Plan
from headrace.launch.runtime.base import Runtime
from headrace.launch.supervise import stall
from headrace.launch.supervise.bad_steps import FirstBadStep
from headrace.launch.supervise.checkpoint_writer import CheckpointWriter
from headrace.launch.supervise.checkpointing import Checkpointing
from headrace.launch.supervise.kernel_check import KernelCheck
from headrace.launch.supervise.membership import MAX_FAILURES, Arrival, Membership
from headrace.launch.supervise.meter import Meter
from headrace.launch.supervise.replay_snapshots import ReplaySnapshots
from headrace.launch.supervise.scaling import Scaler
from headrace.runs.replay import SavedReplay
from headrace.system.signals import Signals
from headrace.system.stopwatch import Clock

_EMERGENCY_SECONDS = 45.0  # a scheduler gives a stopped job 60


class Phase(Enum):
    """The phases of a run, in order. A value names the phase in the message of a stall."""

    STARTING = "starting"
    TRAINING = "training"
    FINAL_STATUS = "reading the shards' row counts"
    EVALUATING = "the final evaluation"
    CHECKING_KERNELS = "the kernel's check"
    SAVING = "saving replay"
    DONE = "done"


class Supervisor:
    """Runs the driver's loop: polls the roles, replaces lost ones, and decides when the run ends.

    It prints nothing. All that happens goes to `sink` as events, and `writer` must be among those
    that `sink` serves. `initial_state` is a checkpoint of this run, or, if it has no totals, the
    networks of another.
    """

    def __init__(
        self,
        plan: Plan,
        runtime: Runtime,
        initial_state: Checkpoint | None,
        kernel_check: KernelCheck,
        writer: CheckpointWriter,
        saved_replay: SavedReplay,
        sink: Sink,
        signals: Signals,
        clock: Clock = time.monotonic,
        max_failures: int = MAX_FAILURES,
    ) -> None:
        self._plan = plan
        self._settings = plan.settings
        self._runtime = runtime
        self._initial_state = initial_state
        self._kernel_check = kernel_check
        self._writer = writer
        self._sink = sink
        self._signals = signals
        resumed = initial_state if initial_state and initial_state.totals else None
        resumed_score = writer.saved.score if writer.saved else Score()
        self._replay = ReplaySnapshots(plan, runtime.peers, saved_replay, clock)
        self._roles = Membership(plan, runtime, self._replay, clock, max_failures)
        self._meter = Meter(plan, self._roles, resumed)
        self._checkpoints = Checkpointing(plan.settings, self._roles, resumed, resumed_score, clock)
        self._bad_step = FirstBadStep(writer.path, plan.env_info.episode_names, self._roles)
        self._scaler = (
            Scaler(plan.settings, plan.placement) if plan.placement.auto_actor_cap else None
        )
        self._stall_timer = stall.StallTimer()
        self._phase = Phase.STARTING

    def run(self) -> None:
        """Tick until the run is done. On an error or a signal, save what can be saved and raise."""
        with closing(self._replay):
            try:
                while self._phase is not Phase.DONE:
                    self._tick()
            except (Exception, KeyboardInterrupt) as error:
                if self._kernel_check.has_passed and not self._signals.is_urgent:
                    self._save_before_stopping(error)
                raise
            finally:
                self._sink(Waiting(None))

    def _tick(self) -> None:
        self._signals.raise_if_noted()

        # In every phase: keep the roles running, and the work in the background moving.
        self._emit(self._poll_roles())
        self._emit(self._kernel_check.poll())
        self._emit(self._writer.poll())
        self._emit(self._replay.poll())

        # The work of this phase.
        if self._phase is Phase.STARTING:
            self._emit(self._scale_actors())
            self._sink(Waiting(self._start_up_wait()))
        elif self._phase is Phase.TRAINING:
            self._emit(self._meter.poll())
            self._emit(self._checkpoints.poll(self._meter.now()))
            self._emit(self._bad_step.poll())
            self._emit(self._scale_actors())
            if self._kernel_check.has_passed:  # rows from unchecked kernels are never saved
                self._replay.request_save_if_due()
            if self._roles.learner and self._roles.learner.first_update_at:
                self._sink(Waiting(None))
            if self._has_reached_a_limit():
                self._roles.peers.learner.finish()
        elif self._phase is Phase.EVALUATING:
            self._emit(self._checkpoints.score_latest(self._meter.now()))

        # Go on to the next phase, or let the roles work.
        if next_phase := self._next_phase():
            self._enter(next_phase)
        else:
            self._raise_if_stalled()
            is_awaited = self._phase is not Phase.TRAINING or self._checkpoints.may_end_the_run
            self._runtime.advance(hurried=is_awaited)

    def _emit(self, events: Iterable[Event]) -> None:
        for event in events:
            self._sink(event)

    def _next_phase(self) -> Phase | None:
        """None until this phase is over."""
        learner = self._roles.learner
        match self._phase:
            case Phase.STARTING if learner and self._roles.joined(ACTOR):
                return Phase.TRAINING
            case Phase.TRAINING if learner and learner.finished:
                if self._checkpoints.has_reached_target or self._checkpoints.is_latest_up_to_date:
                    return Phase.FINAL_STATUS
            case Phase.FINAL_STATUS if self._roles.health.is_fresh:
                return Phase.EVALUATING
            case Phase.EVALUATING if self._checkpoints.is_latest_scored:
                return Phase.CHECKING_KERNELS
            case Phase.CHECKING_KERNELS if self._kernel_check.has_passed:
                return Phase.SAVING
            case Phase.SAVING if self._replay.is_idle:
                return Phase.DONE
        return None

    def _enter(self, phase: Phase) -> None:
        self._phase = phase
        if phase is Phase.TRAINING:
            learner = self._roles.learner
            assert learner is not None
            batch_size = self._settings.batch_size
            self._sink(TrainingBegan(batch_size, learner.devices, learner.idle_devices))
            self._meter.begin()
        elif phase is Phase.FINAL_STATUS:
            if self._bad_step.has_happened:
                self._emit(self._bad_step.ask_and_wait())
            self._runtime.request_cores(0)
            self._meter.end()
            wanted = self._roles.wanted
            self._roles.set_wanted([name for name in wanted if kind_of(name) in (SHARD, EVALUATOR)])
            self._roles.health.refresh()
        elif phase is Phase.EVALUATING:
            self._emit(self._meter.last_line())
            self._sink(Waiting(Awaited.FINAL_EVALUATION))
        elif phase is Phase.SAVING:
            self._sink(Waiting(Awaited.SAVE))
            self._writer.flush(self._settings.stuck_seconds, self._signals.raise_if_noted)
            self._replay.request_save()

    def _poll_roles(self) -> Iterator[Event]:
        """Replace lost roles. A lost learner takes the run back to the latest checkpoint."""
        for change in self._roles.poll(self._checkpoints.latest or self._initial_state):
            name = change.name
            if isinstance(change, Arrival):
                node = self._runtime.where(name)
                yield RoleJoined(name, node, change.is_replacement, self._meter.now())
                continue
            yield from self._checkpoints.forget_role(name)
            if name == LEARNER:
                self._meter.roll_back(self._checkpoints.latest)
                yield RolledBack.to(self._checkpoints.latest)
            yield RoleLost(name, change.cause, self._meter.now())

    def _start_up_wait(self) -> Awaited:
        if LEARNER not in self._roles.health.statuses:
            return Awaited.LEARNER_COMPILE
        if self._roles.learner is None:
            return Awaited.REPLAY_LOAD
        return Awaited.WARM_UP if self._roles.joined(ACTOR) else Awaited.ACTORS

    def _has_reached_a_limit(self) -> bool:
        """Whether the target return or the time is reached. The learner counts the steps itself."""
        if self._roles.learner is None or self._roles.learner.finished:
            return False
        seconds = self._settings.seconds
        is_out_of_time = seconds is not None and self._meter.wall_seconds >= seconds
        return is_out_of_time or self._checkpoints.has_reached_target

    def _scale_actors(self) -> Iterator[Event]:
        """With `--actors auto`, revise the number of actors, and ask a cluster for their cores."""
        if self._scaler is None:
            return
        reading = self._meter.read() if self._roles.is_at_full_speed else None
        decision = self._scaler.decide(reading)
        if self._scaler.actors != sum(kind_of(name) == ACTOR for name in self._roles.wanted):
            self._roles.set_wanted(self._plan.placement.roles_with(self._scaler.actors))
        if not self._roles.peers.names(ACTOR):
            self._runtime.request_cores(len(self._roles.not_launched))
        elif decision:
            self._runtime.request_cores(len(self._roles.not_launched) if decision.is_starved else 0)
            if decision.explanation:
                yield ActorsScaled(decision.explanation)

    def _raise_if_stalled(self) -> None:
        if self._settings.in_process:  # it may be paused in a debugger
            return
        has_ratio = self._settings.ratio is not None
        if self._phase is Phase.TRAINING:
            limit = self._settings.stuck_seconds
            # With no ratio, a learner can go on for ever after its actors have stopped.
            work = self._meter.env_steps, self._meter.gradient_steps if has_ratio else 0
        else:
            limit = deadlines.outside_training(self._settings)
            work = self._replay.pieces_saved, self._roles.work_done(EVALUATOR)
        position = self._phase, work, self._replay.pieces_restored
        if self._stall_timer.seconds_at(position, self._roles.health.now) <= limit:
            return
        if self._phase in (Phase.STARTING, Phase.TRAINING):
            raise deadlines.stalled(limit, stall.diagnose(self._roles, has_ratio))
        raise deadlines.stalled(limit, f"{self._phase.value} is stuck")

    def _save_before_stopping(self, error: BaseException) -> None:
        """Save the learner first and then replay, since the process may be killed at any time."""
        self._sink(Stopping(error))
        self._sink(Waiting(Awaited.SAVE))
        with suppress(Exception):
            self._emit(self._checkpoints.take_last())
        with suppress(Exception):
            self._emit(self._bad_step.ask_and_wait())
        with suppress(RunFailed):  # another process has taken the run over, and will save it
            self._sink(self._meter.totals_at_stop(self._checkpoints.latest))
            deadline = time.monotonic() + _EMERGENCY_SECONDS
            is_saved = self._writer.flush(_EMERGENCY_SECONDS)
            if not is_saved:  # that may have been a write from before the stop
                is_saved = self._writer.flush(deadline - time.monotonic())
            if is_saved:
                self._save_replay_by(deadline)

    def _save_replay_by(self, deadline: float) -> None:
        self._roles.set_wanted(self._roles.joined(SHARD))
        self._replay.request_save()
        while not self._replay.is_idle and time.monotonic() < deadline:
            self._emit(self._replay.poll())
            time.sleep(0.05)
