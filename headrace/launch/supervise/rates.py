"""Turns two readings of the roles' running totals into rates, and names the bottleneck."""

from collections import Counter
from dataclasses import dataclass

from headrace.config.settings import RunSettings
from headrace.core.events import BUSY_SHARE, NOT_FINITE_PREFIX, MetricsLine, Progressed
from headrace.core.roles import ACTOR, LEARNER, SHARD
from headrace.core.status import Activity, LearnerStatus, Totals

Seconds = Counter[Activity]


@dataclass(frozen=True)
class Reading:
    """The roles' running totals at one time."""

    wall_seconds: float
    learner: LearnerStatus
    seconds: dict[str, Seconds]  # by kind of role, including roles that have ended
    replay_rows: int
    actors: int


def seconds_spent(before: Reading, after: Reading, kind: str) -> Seconds:
    """How the roles of one kind spent the time between two readings, once they had started."""
    seconds = after.seconds[kind] - before.seconds[kind]
    del seconds[Activity.STARTING]
    del seconds[Activity.FINISHED]
    return seconds


def _divide(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _share(seconds: Seconds, activity: Activity) -> float | None:
    return _divide(seconds[activity], seconds.total())


def metrics_between(before: Reading, after: Reading, in_process: bool) -> MetricsLine:
    """A line of metrics: the totals at `after`, and the rates since `before`."""
    now = after.learner.totals
    then = before.learner.totals
    elapsed = after.wall_seconds - before.wall_seconds
    env_steps = now.env_steps - then.env_steps
    learner = seconds_spent(before, after, LEARNER)
    actors = seconds_spent(before, after, ACTOR)
    shards = seconds_spent(before, after, SHARD)
    line = {
        "wall_seconds": round(after.wall_seconds, 2),
        "env_steps": now.env_steps,
        "gradient_steps": after.learner.gradient_steps,
        "train_return": _divide(now.return_sum - then.return_sum, now.episodes - then.episodes),
        "env_steps_per_second": _divide(env_steps, elapsed),
        "samples_per_second": _divide(now.samples - then.samples, elapsed),
        "samples_per_insert": _divide(now.samples, now.rows_stored),
        "policy_lag": _divide(now.lag_sum - then.lag_sum, now.chunks - then.chunks),
        "replay_rows": after.replay_rows,
        "actors": after.actors,
        "learner_busy": _share(learner, Activity.WORK),
        "learner_wait_actors": _share(learner, Activity.WAITING_FOR_ACTORS),
        "learner_wait_replay": _share(learner, Activity.WAITING_FOR_REPLAY),
        "actors_busy": _share(actors, Activity.WORK),
        "actors_wait_learner": _share(actors, Activity.WAITING_FOR_LEARNER),
        "actors_wait_replay": _share(actors, Activity.WAITING_FOR_REPLAY),
        "replay_busy": _share(shards, Activity.WORK),
        "bottleneck": bottleneck(learner, actors, shards, in_process),
        **after.learner.metrics,
    }
    for name, value in after.learner.curriculum.items():
        line[f"curriculum/{name}"] = value
    return line | env_metrics(then, now)


def env_metrics(then: Totals, now: Totals) -> MetricsLine:
    """The mean of each env metric's finite values, and a count of the others if it has had any."""
    good_steps = (now.env_steps - then.env_steps) - (now.bad_steps - then.bad_steps)
    line: MetricsLine = {}
    for name, total in now.metric_sums.items():
        left_out = now.metrics_not_finite.get(name, 0) - then.metrics_not_finite.get(name, 0)
        line[f"env/{name}"] = _divide(total - then.metric_sums.get(name, 0), good_steps - left_out)
        if name in now.metrics_not_finite:
            line[NOT_FINITE_PREFIX + name] = left_out
    return line


def bottleneck(learner: Seconds, actors: Seconds, shards: Seconds, in_process: bool) -> str | None:
    """The part of the pipeline that holds the others back."""
    if not learner.total():
        return None
    if in_process:  # the roles take turns and none waits, so it is the one that works longest
        work = {
            "learner": learner[Activity.WORK],
            "actors": actors[Activity.WORK],
            "replay": shards[Activity.WORK],
        }
        return max(work, key=work.__getitem__)
    if learner[Activity.WORK] >= BUSY_SHARE * learner.total():
        return "learner"
    if (
        learner[Activity.WAITING_FOR_REPLAY] > learner[Activity.WAITING_FOR_ACTORS]
        or actors[Activity.WAITING_FOR_REPLAY] > actors[Activity.WORK]
    ):
        return "replay"
    return "actors"


def forecast(settings: RunSettings, line: MetricsLine) -> Progressed:
    """How far the run is, and how long it has left, by whichever limit is nearer."""
    shares = []
    seconds_left = []
    if settings.steps:
        shares.append(line["env_steps"] / settings.steps)
        if speed := line["env_steps_per_second"]:
            seconds_left.append((settings.steps - line["env_steps"]) / speed)
    if settings.seconds:
        shares.append(line["wall_seconds"] / settings.seconds)
        seconds_left.append(settings.seconds - line["wall_seconds"])
    soonest = max(0.0, min(seconds_left)) if seconds_left else None
    return Progressed(line, min(1.0, max(shares)), soonest)
