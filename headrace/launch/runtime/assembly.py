"""Builds each role from the plan. Imports are late, so that only a role that needs JAX loads it."""

from collections.abc import Callable
from functools import partial

from headrace.agents import make_exploration
from headrace.core import seeds
from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, Role, index_of, kind_of
from headrace.launch.plan import Plan
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.shard import Shard
from headrace.runs.replay import shard_capacity


def build(
    name: str, start: int, plan: Plan, peers: Peers, initial_state: Checkpoint | None
) -> Role:
    if name == LEARNER:
        return _learner(start, plan, peers, initial_state)
    return _BUILDERS[kind_of(name)](name, start, plan, peers)


def _learner(incarnation: int, plan: Plan, peers: Peers, initial_state: Checkpoint | None) -> Role:
    import jax

    from headrace.agents import make_agent
    from headrace.learner.learner import Learner

    agent = make_agent(plan.settings, plan.env_info.spec)
    devices = jax.local_devices(backend=plan.placement.device)
    layout, shards = plan.env_info.layout, plan.placement.shards
    learner = Learner(
        plan.settings, agent, layout, peers, devices, incarnation, plan.started, shards
    )
    if initial_state:
        learner.restore(initial_state)
    return learner


def _actor(name: str, start: int, plan: Plan, peers: Peers) -> Role:
    from headrace.actors.actor import Actor
    from headrace.actors.opening import open_collector

    settings, spec = plan.settings, plan.env_info.spec
    assert plan.env_info.policy_spec is not None
    explore = make_exploration(settings, plan.env_info.policy_spec)
    collector = open_collector(settings, spec, plan.engine, settings.envs_per_actor, explore)
    rng = seeds.stream(settings.seed, start, name)
    return Actor(name, settings, collector, plan.env_info.layout, spec.metrics, peers, rng)


def _shard(name: str, start: int, plan: Plan, peers: Peers) -> Role:
    s, index, width = plan.settings, index_of(name), plan.env_info.layout.width
    if s.on_policy:
        return QueueShard()
    capacity = shard_capacity(s.replay_capacity, plan.placement.shards, index)
    rng = seeds.stream(s.seed, start, name)
    if s.prioritised:
        return PrioritisedShard(index, capacity, width, rng, s.priority_exponent)
    return Shard(index, capacity, width, rng)


def _evaluator(name: str, start: int, plan: Plan, peers: Peers) -> Role:
    from headrace.actors.evaluator import Evaluator
    from headrace.actors.opening import open_collector

    settings = plan.settings
    opener = partial(
        open_collector, settings, plan.env_info.spec, plan.engine, settings.eval_episodes
    )
    return Evaluator(settings, opener)


_BUILDERS: dict[str, Callable[[str, int, Plan, Peers], Role]] = {
    ACTOR: _actor,
    SHARD: _shard,
    EVALUATOR: _evaluator,
}
