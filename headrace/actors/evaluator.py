"""The evaluator role: scores the deterministic policy, as it would be saved, while a run trains."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from headrace.actors.collectors import Chunk, Collector
from headrace.config.settings import RunSettings
from headrace.core import seeds
from headrace.core.messages import Evaluation
from headrace.core.roles import EVALUATOR, EvaluatorRole
from headrace.core.status import EvaluatorStatus
from headrace.envs.api import StepResult, ended
from headrace.policies.exploring import Behaviour, deterministic
from headrace.policies.policy import OBS_MEAN, OBS_STD, Policy, PolicySpec

_CHUNK_STEPS = 50  # env steps in one `step` of the role

# Is shown each chunk, with a [T, N] mask of the steps that belong to the evaluation's episodes.
Observer = Callable[[Chunk, NDArray[np.bool_]], None]


@dataclass
class _Job:
    """One policy to be scored, and its episodes so far."""

    ticket: int
    policy: Policy
    evaluation: Evaluation
    playing: NDArray[np.bool_]  # the envs whose episode has not ended
    has_started: bool = False

    @classmethod
    def new(cls, ticket: int, policy: Policy, count: int) -> "_Job":
        evaluation = Evaluation(np.zeros(count), np.zeros(count, np.int64), np.zeros(count, bool))
        return cls(ticket, policy, evaluation, playing=np.ones(count, bool))

    def add(self, results: StepResult) -> NDArray[np.bool_]:
        """Counts [T, N] steps, up to the end of each env's episode. Returns which it counted."""
        counted = []
        steps = zip(results.reward, results.bad, ended(results), strict=True)
        for reward, bad, episode_ended in steps:
            counted.append(self.playing.copy())
            self.evaluation.returns[:] += np.where(self.playing & ~bad, reward, 0)
            self.evaluation.lengths[:] += self.playing
            self.evaluation.bad[:] |= self.playing & bad
            self.playing &= ~episode_ended
        return np.array(counted)


def doing_nothing(policy: Policy) -> Policy:
    """A policy whose every action is the middle of its range, as an MLP with no weights gives.

    It keeps the form of a plain MLP, so that the collector of one can play it.
    """
    spec = policy.spec
    zeros = {name: np.zeros_like(array) for name, array in policy.arrays.items()}
    if spec.graph is not None:
        spec = replace(spec, graph=None, hidden_layers=(), activation="relu")
        _, kernel, bias = map(str, spec.network.nodes[0].operands)
        shape = len(zeros[OBS_MEAN]), len(spec.action_low)
        zeros = {
            OBS_MEAN: zeros[OBS_MEAN],
            kernel: np.zeros(shape, np.float32),
            bias: np.zeros(shape[1], np.float32),
        }
    return Policy(spec, zeros | {OBS_STD: np.ones_like(zeros[OBS_MEAN])})


class Evaluator(EvaluatorRole):
    """Plays one episode in each of `eval_episodes` envs, from the same starts every time.

    Taking the first episodes to end instead would favour short ones.

    `submit` and `status` may be called from another thread than `step`. Only `submit` replaces
    `_job`. The thread of `step` owns the job's contents and the collectors, and replaces `_status`.
    """

    def __init__(
        self,
        settings: RunSettings,
        open_collector: Callable[[Behaviour], Collector],
        observer: Observer = lambda chunk, counted: None,
        with_baseline: bool = False,
    ) -> None:
        """`with_baseline` has it score doing nothing too, once, before its first policy."""
        self._wants_baseline = with_baseline
        self._baseline: _Job | None = None
        self._seed = settings.seed
        self._episodes = settings.eval_episodes
        self._open_collector = open_collector
        self._observer = observer
        self._collectors: dict[PolicySpec, Collector] = {}
        self._job: _Job | None = None
        self._status = EvaluatorStatus(ticket=None, evaluation=None)
        self.work_count = 0

    def submit(self, ticket: int, policy: Policy) -> None:
        """Drops what is being played, and scores this. `status` gives the score with its ticket."""
        if self._job is not None and self._job.ticket == ticket:
            return  # it is being played, or has been scored
        self._job = _Job.new(ticket, policy, self._episodes)

    def step(self) -> bool:
        job = self._job
        if job is None or job.ticket == self._status.ticket:
            return False
        if self._wants_baseline:
            self._play_baseline(job.policy)
        elif self._play(job):
            self._status = replace(self._status, ticket=job.ticket, evaluation=job.evaluation)
        self.work_count += 1
        return True

    def _play_baseline(self, policy: Policy) -> None:
        if policy.spec.choices:  # no choice stands for doing nothing
            self._wants_baseline = False
            return
        if self._baseline is None:
            self._baseline = _Job.new(-1, doing_nothing(policy), self._episodes)
        if self._play(self._baseline):
            score = self._baseline.evaluation.score
            self._status = replace(self._status, baseline_return=score.eval_return)
            self._wants_baseline = False

    def _play(self, job: _Job) -> bool:
        """Plays one chunk, and says whether the job is done."""
        collector = self._collector_for(job.policy.spec)
        if not job.has_started:
            collector.restart(seeds.stream(self._seed, 0, EVALUATOR))
            job.has_started = True
        chunk = collector.collect(job.policy.arrays, _CHUNK_STEPS)
        counted = job.add(chunk.result)
        self._observer(chunk, counted)
        return not job.playing.any()

    def _collector_for(self, policy_spec: PolicySpec) -> Collector:
        if policy_spec not in self._collectors:
            self._collectors[policy_spec] = self._open_collector(deterministic(policy_spec))
        return self._collectors[policy_spec]

    def status(self) -> EvaluatorStatus:
        return self._status
