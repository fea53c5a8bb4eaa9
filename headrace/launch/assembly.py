"""Builds each role from the plan. Imports are late, so that a shard never loads JAX."""

from collections.abc import Callable
from functools import partial

from headrace.core import seeds
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, Peers, Role
from headrace.launch.plan import Plan
from headrace.replay_server.prioritised import PrioritisedShard
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.shard import Shard


def build(name: str, plan: Plan, peers: Peers) -> Role:
    return _BUILDERS[name.partition("-")[0]](name, plan, peers)


def _learner(name: str, plan: Plan, peers: Peers) -> Role:
    import jax

    from headrace.agents import make_agent
    from headrace.learner.learner import Learner

    agent = make_agent(plan.settings, plan.survey.spec)
    devices = jax.local_devices(backend=plan.placement.device)
    return Learner(
        plan.settings, agent, plan.survey.layout, peers, devices, plan.epoch, plan.started
    )


def _actor(name: str, plan: Plan, peers: Peers) -> Role:
    from headrace.actors.actor import Actor
    from headrace.actors.opening import open_collector
    from headrace.agents import make_agent

    settings, spec = plan.settings, plan.survey.spec
    explore = make_agent(settings, spec).explore
    collector = open_collector(settings, spec, plan.engine, settings.envs_per_actor, explore)
    rng = seeds.stream(settings.seed, plan.epoch, name)
    return Actor(name, settings, collector, plan.survey.layout, spec.metrics, peers, rng)


def _shard(name: str, plan: Plan, peers: Peers) -> Role:
    s, index, width = plan.settings, int(name.partition("-")[2]), plan.survey.layout.width
    if s.on_policy:
        return QueueShard()
    capacity = len(range(index, s.replay_capacity, plan.placement.shards))
    rng = seeds.stream(s.seed, plan.epoch, name)
    if s.prioritised:
        return PrioritisedShard(index, capacity, width, rng, s.priority_exponent)
    return Shard(index, capacity, width, rng)


def _evaluator(name: str, plan: Plan, peers: Peers) -> Role:
    from headrace.actors.evaluator import Evaluator
    from headrace.actors.opening import open_collector

    settings = plan.settings
    opener = partial(
        open_collector, settings, plan.survey.spec, plan.engine, settings.eval_episodes
    )
    return Evaluator(settings, opener)


_BUILDERS: dict[str, Callable[[str, Plan, Peers], Role]] = {
    LEARNER: _learner,
    ACTOR: _actor,
    SHARD: _shard,
    EVALUATOR: _evaluator,
}
