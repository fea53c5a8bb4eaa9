"""Takes the learner's state when a checkpoint or an evaluation is due, and has it scored."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from headrace.config.settings import Settings
from headrace.core.clients import succeeded
from headrace.core.messages import Checkpoint, Evaluation
from headrace.core.roles import EVALUATOR, LEARNER
from headrace.launch.supervise.membership import Membership
from headrace.monitor.display import Display
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.runs.logs import Line

_RESCUE_SECONDS = 5.0


class Milestones:
    """Nothing here waits for a role, but `rescue`. `now` gives the start of a line of metrics."""

    def __init__(
        self,
        settings: Settings,
        membership: Membership,
        recorder: Recorder,
        display: Display,
        resumed: Checkpoint | None,
        now: Callable[[], Line],
    ) -> None:
        self._settings, self._membership, self._now = settings, membership, now
        self._recorder, self._display = recorder, display
        self.latest = resumed
        self.is_on_target = False
        self._asked: tuple[Future[Any], bool] | None = None  # and whether it is to be scored
        self._scoring: Checkpoint | None = None
        self._is_submitted, self._scoring_since = False, 0.0
        self._taken_at = time.monotonic()
        self._scores: dict[int, float | None] = {}  # the newest, by its gradient steps
        self._next_evaluation = 0
        if resumed and (final := recorder.checkpoints.final):
            self._scores[resumed.gradient_steps] = final["eval_return"]
            self._plan_evaluation(resumed.env_steps)
            self.is_on_target = self._reaches_target(final["eval_return"])

    def _plan_evaluation(self, env_steps: int) -> None:
        every = self._settings.eval_every
        self._next_evaluation = (env_steps // every + 1) * every

    def _reaches_target(self, score: float | None) -> bool:
        target = self._settings.target_return
        return target is not None and score is not None and score >= target

    def poll(self) -> None:
        self._take_score()
        learner = self._membership.status(LEARNER)
        if learner and not (self._asked or self.is_on_target):
            to_score = self._scoring is None and learner.totals.env_steps >= self._next_evaluation
            is_due = time.monotonic() >= self._taken_at + self._settings.checkpoint_seconds
            if to_score or ((is_due or learner.finished) and not self.is_current):
                self._asked = self._membership.peers.learner.snapshot(), to_score
        if self._asked and self._asked[0].done():
            (reply, to_score), self._asked = self._asked, None
            if succeeded(reply) and not self.is_on_target:
                self._take(candidate := reply.result())
                if to_score:
                    self._plan_evaluation(candidate.env_steps)
                    self._score(candidate)
        self._submit()

    @property
    def may_end_the_run(self) -> bool:
        """Whether a score is awaited that may reach the target, or one has."""
        is_awaited = self._scoring is not None or bool(self._asked and self._asked[1])
        return self.is_on_target or (is_awaited and self._settings.target_return is not None)

    @property
    def is_current(self) -> bool:
        """Whether the learner has done nothing since the latest checkpoint."""
        learner, latest = self._membership.status(LEARNER), self.latest
        names = ("env_steps", "gradient_steps")
        return bool(
            learner
            and latest
            and all(getattr(latest, n) >= (vars(learner) | vars(learner.totals))[n] for n in names)
        )

    def _take(self, candidate: Checkpoint) -> None:
        if candidate.gradient_steps > (self.latest.gradient_steps if self.latest else 0):
            self._membership.credit(LEARNER)
        self.latest, self._taken_at = candidate, time.monotonic()
        self._recorder.checkpoint(candidate, self._scores.get(candidate.gradient_steps))

    def _score(self, candidate: Checkpoint) -> None:
        self._scoring, self._is_submitted = candidate, False
        self._scoring_since = self._now()["wall_seconds"]

    def _submit(self) -> None:
        if not self._membership.status(EVALUATOR):
            return
        if self._scoring is None:
            self._membership.credit(EVALUATOR)
        elif not self._is_submitted:
            ticket, self._is_submitted = self._scoring.gradient_steps, True
            self._membership.peers.evaluator.submit(ticket, self._scoring.policy)

    def _take_score(self) -> None:
        result = self._membership.status(EVALUATOR)
        if self._scoring and result and result.ticket == self._scoring.gradient_steps:
            self._record(self._scoring, result.evaluation)
            self._scoring = None

    def _record(self, candidate: Checkpoint, score: Evaluation) -> None:
        mean = float(score.returns.mean())
        self._scores = {candidate.gradient_steps: mean}
        if self._reaches_target(mean):  # it is the final one: a later one might fall short
            self.is_on_target, self.latest = True, candidate
        self._recorder.checkpoint(candidate, mean, is_last=self.is_on_target)
        if self.latest and self.latest.gradient_steps == candidate.gradient_steps:
            self._recorder.checkpoint(self.latest, mean)
        figures = {
            "eval_env_steps": candidate.env_steps,
            "eval_wall_seconds": self._scoring_since,
            "eval_return": mean,
            "eval_return_std": float(score.returns.std()),
            "eval_episode_length": float(score.lengths.mean()),
        }
        now = self._now()
        now["env_steps"] = max(now["env_steps"], candidate.env_steps)
        self._display.note(figures)
        self._recorder.line(now | figures)

    def lost(self, name: str) -> None:
        if name == LEARNER:
            self._asked = None
        elif name == EVALUATOR and self._scoring and self._is_submitted:
            self._scoring = None
            self._recorder.counts["evaluations_lost"] += 1

    def is_final_scored(self) -> bool:
        """Once training is over. It asks until it has the score."""
        assert self.latest is not None
        self._take_score()
        steps = self.latest.gradient_steps
        if self._scores.get(steps) is not None:
            return True
        if self._scoring is None or self._scoring.gradient_steps != steps:
            self._score(self.latest)
        self._submit()
        return False

    def rescue(self) -> None:
        """Take the newest state, if the learner can still be reached."""
        if self._membership.status(LEARNER) and not self.is_on_target:
            self._membership.peers.learner.finish()
            self._take(self._membership.peers.learner.snapshot().result(_RESCUE_SECONDS))
