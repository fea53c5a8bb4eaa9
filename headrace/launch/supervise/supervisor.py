"""Sees a run through to a saved result, or to a message and a checkpoint."""

import time
from collections.abc import Callable
from contextlib import closing, suppress

from headrace.config.kinds import short
from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, kind_of
from headrace.launch import deadlines
from headrace.launch.plan import Plan
from headrace.launch.prepare import advice
from headrace.launch.runtime.base import Runtime
from headrace.launch.supervise import stall
from headrace.launch.supervise.bad_steps import FirstBadStep
from headrace.launch.supervise.membership import Membership
from headrace.launch.supervise.meter import Meter
from headrace.launch.supervise.checkpointing import Milestones
from headrace.launch.supervise.replay_snapshots import ReplayKeeper
from headrace.launch.supervise.scaling import Scaler
from headrace.monitor.display import Display, labelled
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.system.signals import Signals

_SAVING_SECONDS = 45.0  # a stopped job is given 60


class Supervisor:
    """`trusted` says whether the engine has passed its check, and raises if it has failed.

    `initial_state` is a checkpoint of this run, or with no totals, the networks of another.
    """

    def __init__(
        self,
        plan: Plan,
        runtime: Runtime,
        recorder: Recorder,
        display: Display,
        signals: Signals,
        trusted: Callable[[], bool],
        initial_state: Checkpoint | None,
    ) -> None:
        self._plan, self._settings, self._runtime = plan, plan.settings, runtime
        self._recorder, self._display, self._signals = recorder, display, signals
        self._trusted = trusted
        self._replay = ReplayKeeper(plan, runtime.peers, recorder)
        self._membership = membership = Membership(
            plan, runtime, self._replay, lambda: self._milestones.latest or initial_state, self
        )
        resumed = initial_state if initial_state and initial_state.totals else None
        self.meter = Meter(plan, membership, recorder, display, resumed)
        self._milestones: Milestones = Milestones(
            plan.settings, membership, recorder, display, resumed, self.meter.now
        )
        self._bad_step = FirstBadStep(plan.env_info.episode_names, membership, recorder)
        self._scaler = Scaler(plan.settings, plan.placement) if plan.placement.most_actors else None

    def run(self) -> None:
        with closing(self._replay):
            try:
                self._until(self._built, "starting")
                self._until(self._trained, "training")
                self._wind_down()
                self._display.phase("roles", "evaluating the final policy")
                self._until(self._milestones.is_final_scored, "the final evaluation")
                self._until(self._trusted, "the kernel's check")
                self._display.phase("roles", "saving")
                self._recorder.flush(self._settings.stuck_seconds, self._signals.raise_if_noted)
                self._until(self._replay.settle, "saving replay")
                self._replay.save()
                self._until(self._replay.settle, "saving replay")
            except (Exception, KeyboardInterrupt) as error:
                if self._recorder.is_released and not self._signals.is_urgent:
                    self._rescue(error)
                raise
            finally:
                self._display.phase("roles", None)

    def _until(self, done: Callable[[], bool], doing: str) -> None:
        position, moved_at = None, self._membership.watch.now
        limit = deadlines.outside_training(self._settings)
        if doing == "training":
            limit = self._settings.stuck_seconds
        while True:
            self._signals.raise_if_noted()
            self._membership.poll()
            self._trusted()
            self._recorder.poll()
            if done():
                return
            if position != (position := self._position(doing)):
                moved_at = self._membership.watch.now
            may_pause = self._settings.in_process  # in a debugger
            if self._membership.watch.now > moved_at + limit and not may_pause:
                cause = (
                    stall.in_training(self._membership, bool(self._settings.ratio))
                    if doing in ("starting", "training")
                    else None
                )
                raise deadlines.stalled(limit, cause or f"{doing} is stuck")
            self._runtime.advance(hurried=doing != "training" or self._milestones.may_end_the_run)

    def _position(self, doing: str) -> object:
        if doing == "training":
            env_steps, updates = self.meter.position
            # With no ratio, a learner can go on for ever after its actors have stopped.
            return env_steps, self._settings.ratio and updates, self._replay.restored
        evaluator = self._membership.status(EVALUATOR)
        return self._replay.restored, self._replay.saved, evaluator and evaluator.pace.done

    def _built(self) -> bool:
        self._scale()
        absent, learner = self._membership.absent, self._membership.status(LEARNER)
        what = "starting the actors"
        if LEARNER in absent:
            what = (
                "loading replay"
                if LEARNER in self._membership.watch.statuses
                else "compiling the learner"
            )
        if learner is None or not self._membership.joined(ACTOR):
            self._display.phase("roles", what)
            return False
        self._display.phase("roles", "filling replay")
        for line in advice.splitting(
            self._settings.batch_size, learner.devices, learner.idle_devices
        ):
            self._display.say(line)
        self.meter.begin()
        return True

    def _trained(self) -> bool:
        milestones, learner = self._milestones, self._membership.status(LEARNER)
        self.meter.poll()
        milestones.poll()
        self._replay.poll()
        self._bad_step.poll()
        self._scale()
        if learner is None:
            return False
        if learner.first_update_at:
            self._display.phase("roles", None)
        if learner.finished:
            return milestones.is_on_target or milestones.is_current
        seconds = self._settings.seconds
        if milestones.is_on_target or (seconds and self.meter.now()["wall_seconds"] >= seconds):
            self._membership.peers.learner.finish()
        return False

    def _scale(self) -> None:
        membership, scaler = self._membership, self._scaler
        if scaler is None:
            return
        reading = (
            membership.reading(self.meter.now()["wall_seconds"])
            if membership.is_at_full_speed
            else None
        )
        decision = scaler.decide(reading)
        membership.want(self._plan.placement.roles_with(scaler.actors))
        if not membership.peers.names(ACTOR):
            self._runtime.request(len(membership.unplaced))
        elif decision:
            self._runtime.request(decision.is_starved * len(membership.unplaced))
            if decision.words:
                self._display.say(labelled("actors", decision.words))

    def _wind_down(self) -> None:
        """From here on, the loss of the learner or of an actor costs nothing."""
        if self._bad_step.is_known:
            self._bad_step.look_once_more()
        self._runtime.request(0)
        finished = self._membership.reading(0)
        assert finished is not None
        self._membership.want(
            [name for name in self._membership.wanted if kind_of(name) in (SHARD, EVALUATOR)]
        )
        self._membership.watch.refresh()
        self._until(lambda: self._membership.watch.is_fresh, "asking the shards")
        self.meter.end(finished, self._membership.replay_rows)

    def _rescue(self, error: BaseException) -> None:
        """The learner first. Whoever sent a signal decides how much time there is for the rest."""
        is_signal = isinstance(error, KeyboardInterrupt)
        if is_signal:
            self._display.say("Stopping: saving the learner, then replay. Ctrl-C exits at once.")
        self._display.phase("roles", "saving")
        with suppress(Exception):
            self._milestones.rescue()
        with suppress(Exception):
            self._bad_step.look_once_more()
        with suppress(RunFailed):  # a run that another process has taken over is theirs to save
            self._recorder.note(status="interrupted" if is_signal else "failed", error=str(error))
            self._recorder.note(**self.meter.totals(self._milestones.latest))
            deadline = time.monotonic() + _SAVING_SECONDS
            if self._recorder.flush(_SAVING_SECONDS) or self._recorder.flush(
                deadline - time.monotonic()
            ):
                self._membership.want(self._membership.joined(SHARD))
                if self._replay_settles_by(deadline):
                    self._replay.save()
                    self._replay_settles_by(deadline)

    def _replay_settles_by(self, deadline: float) -> bool:
        while not (has_settled := self._replay.settle()) and time.monotonic() < deadline:
            time.sleep(0.05)
        return has_settled

    def lost(self, name: str, cause: str) -> None:
        self._milestones.lost(name)
        if name == LEARNER:
            latest = self._milestones.latest
            self.meter.go_back_to(latest)
            self._recorder.rewind(latest)
        self._recorder.restart(name, cause, self.meter.now())

    def joined(self, name: str, is_replacement: bool) -> None:
        node = self._runtime.where(name)
        if name == LEARNER and is_replacement:
            steps = short(self.meter.now()["env_steps"])
            where = f" on {node}" if node else ""
            self._display.say(f"{name} is at work again{where}, from {steps} steps")
        elif is_replacement or node:
            where = f" on {node}" if node else " again"
            (self._display.say if is_replacement else self._display.log)(
                f"{name} is at work{where}"
            )
