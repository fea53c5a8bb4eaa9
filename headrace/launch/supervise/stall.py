"""Notices that a run has stopped moving, and names the part that is stuck."""

from headrace.core.roles import ACTOR, EVALUATOR, SHARD
from headrace.core.status import Activity
from headrace.launch.supervise.membership import Membership

_MOST_NAMES = 4


class StallTimer:
    """Measures how long a value has stayed the same."""

    def __init__(self) -> None:
        self._position: object = None
        self._moved_at = 0.0

    def seconds_at(self, position: object, now: float) -> float:
        if position != self._position:
            self._position = position
            self._moved_at = now
        return now - self._moved_at


def diagnose(membership: Membership, has_ratio: bool) -> str:
    """Why training stands still. With a ratio, a stuck learner holds up the actors too."""
    learner = membership.learner
    actors = membership.joined(ACTOR)
    if learner is None or not actors or not membership.joined(SHARD):
        return _missing_roles(membership)
    if learner.activity == Activity.WORK and has_ratio:
        return "the learner is stuck in an update"
    activities = {membership.health.statuses[actor].activity for actor in actors}
    if learner.activity == Activity.WAITING_FOR_REPLAY or activities == {
        Activity.WAITING_FOR_REPLAY
    }:
        return "replay is stuck: the shards answer the driver, and not the learner or the actors"
    return (
        "the actors are stuck in the env's steps. If a chunk takes minutes, lower envs_per_actor "
        "or chunk_steps"
    )


def _missing_roles(membership: Membership) -> str:
    absent = [name for name in membership.absent if name != EVALUATOR]
    not_launched = [name for name in absent if name in membership.not_launched]
    if not_launched:
        return f"no node has room for {', '.join(not_launched[:_MOST_NAMES])}"
    return f"{', '.join(absent[:_MOST_NAMES])} could not start"
