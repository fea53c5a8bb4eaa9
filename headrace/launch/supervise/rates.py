"""From the roles' running totals to rates, and to the stage that holds the others back."""

from collections import Counter
from typing import Any, NamedTuple

from headrace.config.settings import Settings
from headrace.core.roles import ACTOR, LEARNER, SHARD


class Reading(NamedTuple):
    wall_seconds: float
    learner: dict[str, Any]  # its status
    seconds: dict[str, Counter[str]]  # by kind of role and activity, with those since replaced
    replay_rows: int
    actors: int


def spent(before: Reading, after: Reading, kind: str) -> Counter[str]:
    seconds = after.seconds[kind] - before.seconds[kind]
    del seconds["starting"], seconds["finished"]
    return seconds


def _quotient(above: float, below: float) -> float | None:
    return above / below if below else None


def between(before: Reading, after: Reading, in_turn: bool) -> dict[str, Any]:
    """A line of metrics: the totals at `after`, and the rates since `before`."""
    now, then = after.learner, before.learner
    elapsed = after.wall_seconds - before.wall_seconds

    def gain(name: str) -> float:
        return now[name] - then[name]

    good_steps = gain("env_steps") - gain("bad_steps")
    learner, actors, shards = (spent(before, after, kind) for kind in (LEARNER, ACTOR, SHARD))
    return {
        "wall_seconds": round(after.wall_seconds, 2),
        "env_steps": now["env_steps"],
        "gradient_steps": now["gradient_steps"],
        "train_return": _quotient(gain("return_sum"), gain("episodes")),
        "env_steps_per_second": _quotient(gain("env_steps"), elapsed),
        "samples_per_second": _quotient(gain("samples"), elapsed),
        "samples_per_insert": _quotient(now["samples"], now["rows_stored"]),
        "policy_lag": _quotient(gain("lag_sum"), gain("chunks")),
        "replay_rows": after.replay_rows,
        "actors": after.actors,
        "learner_busy": _quotient(learner["work"], learner.total()),
        "learner_wait_actors": _quotient(learner["actors"], learner.total()),
        "learner_wait_replay": _quotient(learner["replay"], learner.total()),
        "actors_busy": _quotient(actors["work"], actors.total()),
        "actors_wait_learner": _quotient(actors["learner"], actors.total()),
        "actors_wait_replay": _quotient(actors["replay"], actors.total()),
        "replay_busy": _quotient(shards["work"], shards.total()),
        "bottleneck": bottleneck(learner, actors, shards, in_turn),
        **now["metrics"],
        **{
            f"env/{name}": _quotient(total - then["metric_sums"].get(name, 0), good_steps)
            for name, total in now["metric_sums"].items()
        },
    }


def bottleneck(
    learner: Counter[str], actors: Counter[str], shards: Counter[str], in_turn: bool
) -> str | None:
    """Each counter holds seconds of "work", or of waiting for the stage named."""
    if not learner.total():
        return None
    if in_turn:  # nothing waits, so the one that works longest
        work = {"learner": learner["work"], "actors": actors["work"], "replay": shards["work"]}
        return max(work, key=work.__getitem__)
    if learner["work"] >= 0.8 * learner.total():
        return "learner"
    actors_held_up = actors["replay"] > actors["work"]
    return "replay" if learner["replay"] > learner["actors"] or actors_held_up else "actors"


def outlook(settings: Settings, line: dict[str, Any]) -> tuple[float, float | None]:
    """The share of the run that is done, and the seconds left, by the nearer limit."""
    done, left = [], []
    if settings.steps:
        done.append(line["env_steps"] / settings.steps)
        if line["env_steps_per_second"]:
            left.append((settings.steps - line["env_steps"]) / line["env_steps_per_second"])
    if settings.seconds:
        done.append(line["wall_seconds"] / settings.seconds)
        left.append(settings.seconds - line["wall_seconds"])
    return min(1.0, max(done)), max(0.0, min(left)) if left else None
