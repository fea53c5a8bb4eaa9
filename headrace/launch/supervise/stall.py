"""What a run says when nothing has moved for too long."""

from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD
from headrace.launch.supervise.membership import Membership


def in_training(membership: Membership, is_held: bool) -> str:
    """`is_held` if a ratio ties the actors to the learner."""
    learner, actors = membership.status(LEARNER), membership.joined(ACTOR)
    if learner is None or not actors or not membership.joined(SHARD):
        absent = [name for name in membership.absent if name != EVALUATOR]
        unplaced = [name for name in absent if name in membership.unplaced]
        names = ", ".join((unplaced or absent)[:4])
        return f"no node has room for {names}" if unplaced else f"{names} could not start"
    if learner.activity == "work" and is_held:
        return "the learner is stuck in an update"
    activities = {membership.watch.statuses[actor].activity for actor in actors}
    if learner.activity == "replay" or activities == {"replay"}:
        return "replay is stuck: the shards answer the driver, and not the learner or the actors"
    return (
        "the actors are stuck in the env's steps. If a chunk takes minutes, lower envs_per_actor "
        "or chunk_steps"
    )
