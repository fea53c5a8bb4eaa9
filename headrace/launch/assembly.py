"""Builds each role from the plan. Imports are late, so that a shard never loads JAX."""

from collections.abc import Callable
from functools import partial

from headrace.core import seeds
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, SHARD, Peers, Role
from headrace.launch.plan import Plan


def build(name: str, plan: Plan, peers: Peers) -> Role:
    return _BUILDERS[name.partition("-")[0]](name, plan, peers)


def _learner(name: str, plan: Plan, peers: Peers) -> Role:
    import jax

    from headrace.agents import make_agent
    from headrace.learner.learner import Learner

    agent, device = (
        make_agent(plan.settings, plan.survey.spec),
        jax.devices(plan.placement.device)[0],
    )
    return Learner(
        plan.settings, agent, plan.survey.layout, peers, device, plan.epoch, plan.started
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
    from headrace.replay_server.shard import Shard

    index = int(name.partition("-")[2])
    capacity = len(range(index, plan.settings.replay_capacity, plan.placement.shards))
    rng = seeds.stream(plan.settings.seed, plan.epoch, name)
    return Shard(index, capacity, plan.survey.layout.width, rng)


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
