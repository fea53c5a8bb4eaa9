"""Takes a checkpoint from the learner when a save or an evaluation is due, and has it scored."""

import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from headrace.config.settings import Settings
from headrace.core.clients import succeeded
from headrace.core.events import CheckpointTaken, EvaluationLost, Event, Metrics, Moment
from headrace.core.messages import Checkpoint, Evaluation, Score
from headrace.core.roles import EVALUATOR, LEARNER
from headrace.launch.supervise.membership import Membership
from headrace.system.job_control import LONGEST_STOP_SECONDS
from headrace.system.stopwatch import Clock

_LAST_SNAPSHOT_SECONDS = LONGEST_STOP_SECONDS + 5.0  # a stopped raylet is continued in that time


class _Request(NamedTuple):
    """A snapshot that the learner has been asked for."""

    reply: Future[Checkpoint]
    is_for_evaluation: bool


@dataclass
class _Scoring:
    """The evaluation in hand. Its ticket is the checkpoint's count of gradient steps."""

    checkpoint: Checkpoint
    taken_at_seconds: float
    is_submitted: bool = False


class Checkpointing:
    """Holds the latest checkpoint in memory, so a new learner can start even with a full disk.

    Only `take_last` waits for a role. `resumed_score` is the stored score of `resumed`.
    """

    def __init__(
        self,
        settings: Settings,
        membership: Membership,
        resumed: Checkpoint | None,
        resumed_score: Score,
        clock: Clock = time.monotonic,
    ) -> None:
        self._settings = settings
        self._membership = membership
        self._clock = clock
        self.latest = resumed
        self.has_reached_target = False
        self._taken_at = clock()
        self._request: _Request | None = None
        self._scoring: _Scoring | None = None
        self._has_lost_evaluation = False  # since the last score
        self._newest_score: dict[int, Score] = {}  # one entry, by its gradient steps
        self._next_evaluation = 0  # in env steps
        if resumed:
            self._newest_score = {resumed.gradient_steps: resumed_score}
            self._schedule_evaluation(resumed.env_steps)
            self.has_reached_target = self._reaches_target(resumed_score)

    @property
    def may_end_the_run(self) -> bool:
        """Whether a score has reached the target, or one that may reach it is on its way."""
        if self._settings.target_return is None:
            return False
        is_requested = self._request is not None and self._request.is_for_evaluation
        return self.has_reached_target or is_requested or self._scoring is not None

    @property
    def is_latest_up_to_date(self) -> bool:
        """Whether the learner has done nothing since the latest checkpoint."""
        learner = self._membership.learner
        if learner is None or self.latest is None:
            return False
        return (
            self.latest.env_steps >= learner.totals.env_steps
            and self.latest.gradient_steps >= learner.gradient_steps
        )

    @property
    def is_latest_scored(self) -> bool:
        return self.latest is not None and self._score_of(self.latest).is_known

    def poll(self, now: Moment) -> Iterator[Event]:
        """One round while the run trains."""
        yield from self._collect_score(now)
        self._request_snapshot()
        yield from self._collect_snapshot(now)
        self._submit()

    def score_latest(self, now: Moment) -> Iterator[Event]:
        """One round after training. It drops any other evaluation, and retries a lost one."""
        assert self.latest is not None
        yield from self._collect_score(now)
        if self.is_latest_scored:
            return
        scoring = self._scoring
        if scoring is None or scoring.checkpoint.gradient_steps != self.latest.gradient_steps:
            self._scoring = _Scoring(self.latest, now.wall_seconds)
        self._submit()

    def take_last(self) -> Iterator[Event]:
        """Stop the learner and take its state, if it can still be reached."""
        if self._membership.learner and not self.has_reached_target:
            learner = self._membership.peers.learner
            learner.finish()
            yield self._keep(learner.snapshot().result(_LAST_SNAPSHOT_SECONDS))

    def forget_role(self, name: str) -> Iterator[Event]:
        """Drop what a lost role was asked for."""
        if name == LEARNER:
            self._request = None
        elif name == EVALUATOR and self._scoring and self._scoring.is_submitted:
            self._scoring = None
            self._has_lost_evaluation = True
            yield EvaluationLost()

    def _request_snapshot(self) -> None:
        learner = self._membership.learner
        if learner is None or self._request or self.has_reached_target:
            return
        is_evaluation_due = learner.totals.env_steps >= self._next_evaluation
        is_for_evaluation = is_evaluation_due and self._scoring is None
        is_save_due = self._clock() >= self._taken_at + self._settings.checkpoint_seconds
        is_for_saving = (is_save_due or learner.finished) and not self.is_latest_up_to_date
        if is_for_evaluation or is_for_saving:
            self._request = _Request(self._membership.peers.learner.snapshot(), is_for_evaluation)

    def _collect_snapshot(self, now: Moment) -> Iterator[Event]:
        request = self._request
        if request is None or not request.reply.done():
            return
        self._request = None
        if self.has_reached_target or not succeeded(request.reply):
            return
        checkpoint = request.reply.result()
        if request.is_for_evaluation:
            self._schedule_evaluation(checkpoint.env_steps)
            self._scoring = _Scoring(checkpoint, now.wall_seconds)
        yield self._keep(checkpoint)

    def _keep(self, checkpoint: Checkpoint) -> CheckpointTaken:
        steps_before = self.latest.gradient_steps if self.latest else 0
        if checkpoint.gradient_steps > steps_before:
            self._membership.reset_failures(LEARNER)
        self.latest = checkpoint
        self._taken_at = self._clock()
        return _taken(checkpoint, self._score_of(checkpoint))

    def _score_of(self, checkpoint: Checkpoint) -> Score:
        return self._newest_score.get(checkpoint.gradient_steps, Score())

    def _schedule_evaluation(self, env_steps: int) -> None:
        every = self._settings.eval_every
        self._next_evaluation = (env_steps // every + 1) * every

    def _submit(self) -> None:
        if self._membership.evaluator is None:
            return
        if self._scoring is None:
            if not self._has_lost_evaluation:  # it was lost while idle, so being back is enough
                self._membership.reset_failures(EVALUATOR)
        elif not self._scoring.is_submitted:
            self._scoring.is_submitted = True
            checkpoint = self._scoring.checkpoint
            self._membership.peers.evaluator.submit(checkpoint.gradient_steps, checkpoint.policy)

    def _collect_score(self, now: Moment) -> Iterator[Event]:
        scoring = self._scoring
        evaluator = self._membership.evaluator
        if scoring is None or evaluator is None or evaluator.evaluation is None:
            return
        checkpoint = scoring.checkpoint
        if evaluator.ticket != checkpoint.gradient_steps:
            return
        self._scoring = None
        self._has_lost_evaluation = False
        self._membership.reset_failures(EVALUATOR)
        score = evaluator.evaluation.score
        self._newest_score = {checkpoint.gradient_steps: score}
        if self._reaches_target(score):  # this one is final, since a later one might fall short
            self.has_reached_target = True
            self.latest = checkpoint
        yield _taken(checkpoint, score, is_last=self.has_reached_target)
        if self.latest and self.is_latest_scored:  # the same weights, maybe at more env steps
            yield _taken(self.latest, score)
        yield _evaluation_metrics(scoring, evaluator.evaluation, evaluator.baseline_return, now)

    def _reaches_target(self, score: Score) -> bool:
        target = self._settings.target_return
        reached = score.ranked_return
        return target is not None and reached is not None and reached >= target


def _taken(checkpoint: Checkpoint, score: Score, is_last: bool = False) -> CheckpointTaken:
    return CheckpointTaken(checkpoint, score.eval_return, is_last, score.bad_episodes)


def _evaluation_metrics(
    scoring: _Scoring, evaluation: Evaluation, baseline_return: float | None, now: Moment
) -> Metrics:
    env_steps = scoring.checkpoint.env_steps
    return Metrics(
        {
            "wall_seconds": now.wall_seconds,
            "env_steps": max(now.env_steps, env_steps),
            "eval_env_steps": env_steps,
            "eval_wall_seconds": scoring.taken_at_seconds,
            "eval_return": evaluation.score.eval_return,
            "eval_return_std": evaluation.return_std,
            "eval_episode_length": evaluation.mean_length,
            "eval_bad_episodes": evaluation.score.bad_episodes,
            "eval_baseline_return": baseline_return,
        }
    )
