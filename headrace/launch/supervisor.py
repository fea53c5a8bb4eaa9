"""Sees one start of the roles through to a saved policy."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from headrace.core.errors import RunFailed
from headrace.core.messages import Candidate
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER
from headrace.launch import advice, progress
from headrace.launch.display import Display
from headrace.launch.inheritance import Networks
from headrace.launch.plan import Plan
from headrace.launch.progress import Reading
from headrace.launch.recorder import Recorder
from headrace.launch.signals import Signals
from headrace.launch.stage import Stage
from headrace.launch.watch import Watch, answer

_METRICS_SECONDS = 2.0
_STUCK_SECONDS = 900.0
_RESCUE_SECONDS = 5.0
_SLOW_CHUNKS = ". If a chunk takes minutes, lower envs_per_actor or chunk_steps."


class Supervisor:
    """`trusted` says whether the engine has passed its check, and raises if it has failed."""

    def __init__(
        self,
        plan: Plan,
        stage: Stage,
        recorder: Recorder,
        display: Display,
        signals: Signals,
        trusted: Callable[[], bool],
    ) -> None:
        self._plan, self._settings, self._stage = plan, plan.settings, stage
        self._recorder, self._display, self._signals = recorder, display, signals
        self._trusted = trusted
        self._watch = Watch(stage.peers)
        self._first: Reading | None = None
        self._previous: Reading | None = None
        self._scoring: Candidate | None = None
        self._scored: Candidate | None = None
        self._next_evaluation = 0
        self._on_target = False

    def run(self, networks: Networks | None) -> None:
        """`networks` are another run's, to start from."""
        try:
            self._until(self._built, "starting the roles")
            devices, idle = self._learner["devices"], self._learner["idle_devices"]
            for line in advice.splitting(self._settings.batch_size, devices, idle):
                self._display.say(line)
            if networks:
                self._call(LEARNER, "inherit", networks)
            for actor in self._stage.peers.names(ACTOR):
                self._call(LEARNER, "enlist", actor)
            self._first = self._previous = self._reading()
            self._until(self._trained, "training")
            self._call(LEARNER, "finish")
            self._display.phase("roles", "evaluating the final policy")
            self._until(lambda: self._learner["finished"], "stopping the learner")
            self._watch.refresh()
            self._measure()
            self._until(self._final_scored, "the final evaluation")
            self._until(self._trusted, "the kernel's check")
        except (RunFailed, KeyboardInterrupt):
            self._rescue()
            raise
        finally:
            self._display.phase("roles", None)

    @property
    def _learner(self) -> dict[str, Any]:
        return self._watch.statuses[LEARNER]

    def _call(self, name: str, method: str, *args: Any) -> Any:
        return answer(name, self._stage.peers.call(name, method, *args))

    def _reading(self) -> Reading:
        return Reading(time.time() - self._plan.started, dict(self._watch.statuses))

    def _until(self, done: Callable[[], bool], doing: str) -> None:
        position, deadline = None, 0.0
        while True:
            self._signals.raise_if_noted()
            self._watch.poll()
            self._trusted()
            if done():
                return
            learner = self._watch.statuses.get(LEARNER, {})
            if position != (position := (learner.get("rows_stored"), learner.get("samples"))):
                deadline = time.monotonic() + _STUCK_SECONDS
            may_pause = self._settings.in_process  # in a debugger
            if time.monotonic() > deadline and not may_pause:
                hint = _SLOW_CHUNKS if doing == "training" else ""
                raise RunFailed(f"nothing has moved for {_STUCK_SECONDS:.0f} s in {doing}{hint}")
            self._stage.advance()

    def _built(self) -> bool:
        waiting = self._watch.starting
        what = "compiling the learner" if LEARNER in waiting else "starting the actors"
        self._display.phase("roles", what if waiting else "filling replay")
        return not waiting

    def _trained(self) -> bool:
        if self._learner["gradient_steps"]:
            self._display.phase("roles", None)
        self._take_score()
        if self._scoring is None and self._learner["env_steps"] >= self._next_evaluation:
            every = self._settings.eval_every
            self._next_evaluation = (self._learner["env_steps"] // every + 1) * every
            self._evaluate(self._call(LEARNER, "candidate"))
        assert self._previous is not None
        elapsed = time.time() - self._plan.started
        if elapsed >= self._previous.wall_seconds + _METRICS_SECONDS:
            self._measure()
        out_of_time = self._settings.seconds is not None and elapsed >= self._settings.seconds
        return self._learner["finished"] or out_of_time or self._on_target

    def _measure(self) -> None:
        assert self._previous is not None
        reading = self._reading()
        line = progress.between(self._previous, reading, self._settings.in_process)
        self._previous = reading
        self._recorder.line(line)
        if line["env_steps"]:
            self._display.progress(line, *progress.outlook(self._settings, line))

    def _evaluate(self, candidate: Candidate) -> None:
        self._scoring = candidate
        self._call(EVALUATOR, "submit", candidate.gradient_steps, candidate.policy)

    def _take_score(self) -> None:
        result: Any = self._watch.statuses[EVALUATOR]["result"] or (None, None)
        ticket, score = result
        if self._scoring is None or ticket != self._scoring.gradient_steps or self._on_target:
            return
        at = {
            "wall_seconds": round(time.time() - self._plan.started, 2),
            "env_steps": self._learner["env_steps"],
        }
        self._recorder.policy(self._scoring, score, at)
        self._scored, self._scoring = self._scoring, None
        target = self._settings.target_return
        self._on_target = target is not None and score.returns.mean() >= target

    def _final_scored(self) -> bool:
        """The policy that reached the target is the final one: a later one might fall short."""
        self._take_score()
        steps = self._learner["gradient_steps"]
        if self._on_target or (self._scored is not None and self._scored.gradient_steps == steps):
            return True
        if self._scoring is None or self._scoring.gradient_steps != steps:
            self._evaluate(self._call(LEARNER, "candidate"))
        return False

    def _rescue(self) -> None:
        """Save the newest weights, unscored, if the learner can still be reached."""
        if self._first is not None:
            with contextlib.suppress(Exception):
                candidate = self._stage.peers.call(LEARNER, "candidate").result(_RESCUE_SECONDS)
                if self._scored is None or candidate.gradient_steps > self._scored.gradient_steps:
                    self._recorder.policy(candidate, None, {})

    def totals(self) -> dict[str, Any]:
        """The whole run's figures, for its summary. Rates leave out start-up."""
        if self._first is None or self._previous is None:
            return {}
        end = self._previous if self._learner["finished"] else self._reading()
        line = progress.between(self._first, end, self._settings.in_process)
        rates = ("env_steps_per_second", "samples_per_second", "samples_per_insert", "policy_lag")
        first_update = self._learner["first_update_at"]
        return {
            **{name: line[name] for name in ("env_steps", "gradient_steps", *rates, "bottleneck")},
            "first_update_seconds": first_update and round(first_update - self._plan.started, 2),
            "bad_steps": self._learner["bad_steps"],
            "rows_lost": self._learner["rows_lost"],
        }
