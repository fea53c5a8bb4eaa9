"""Builds each role from the plan. Imports are late, so that only a role that needs JAX loads it."""

import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from headrace.agents import Supplied, make_agent
from headrace.config import loader
from headrace.config.settings import DataSettings, Settings
from headrace.core import seeds
from headrace.core.agent import Agent
from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, LEARNER, SHARD, Role, index_of, kind_of, shard_capacity
from headrace.core.specs import BlockSpec, RowFormat, RowLayout
from headrace.data_mode import DataMode, data_mode
from headrace.envs.engines.engine import Engine
from headrace.launch import agent_code, deadlines
from headrace.launch.plan import Plan
from headrace.launch.runtime import fusion
from headrace.policies.exploring import Behaviour
from headrace.policies.spaces import EnvSpec
from headrace.system.stopwatch import Clock

if TYPE_CHECKING:
    import jax

    from headrace.actors.collectors import Collector
    from headrace.learner.curriculum import Curriculum
    from headrace.learner.updates import Updates


def _make_updates(
    agent: Agent,
    layout: RowLayout,
    block_spec: BlockSpec,
    devices: "Sequence[jax.Device]",
    key: NDArray[np.uint32],
    repeatable: bool,
) -> "Updates":
    from headrace.learner.updates import Updates

    return Updates(agent, layout, block_spec, devices, key, repeatable)


def _open_collector(
    settings: Settings,
    spec: EnvSpec,
    engine: Engine | None,
    count: int,
    behaviour: Behaviour,
    row_format: RowFormat | None = None,
) -> "Collector":
    from headrace.actors.opening import open_collector

    return open_collector(settings, spec, engine, count, behaviour, row_format)


@dataclass(frozen=True)
class Factories:
    """What roles are built from. A test replaces the costly parts, or simulates time.

    `clock` times the roles' activities and retries. The last-resort deadlines of leases and draws
    never use it, so that a simulation cannot hide a deadlock by outwaiting them.
    """

    data_mode: Callable[[DataSettings], DataMode] = data_mode
    make_agent: Callable[[Settings, EnvSpec, Supplied], Agent] = make_agent
    make_updates: Callable[..., "Updates"] = _make_updates
    open_collector: Callable[..., "Collector"] = _open_collector
    clock: Clock = time.monotonic


REAL_FACTORIES = Factories()


def build(
    name: str,
    incarnation: int,
    plan: Plan,
    peers: Peers,
    initial_state: Checkpoint | None,
    factories: Factories = REAL_FACTORIES,
) -> Role:
    """Build one incarnation of the named role. Only a learner reads `initial_state`."""
    rng = seeds.stream(plan.settings.seed, incarnation, name)
    kind = kind_of(name)
    if kind == LEARNER:
        return _learner(incarnation, plan, peers, rng, initial_state, factories)
    if kind == ACTOR:
        return _actor(name, plan, peers, rng, factories)
    if kind == SHARD:
        return _shard(index_of(name), plan, rng, factories)
    return _evaluator(plan, factories)


def _learner(
    incarnation: int,
    plan: Plan,
    peers: Peers,
    rng: np.random.Generator,
    initial_state: Checkpoint | None,
    factories: Factories,
) -> Role:
    import jax

    from headrace.learner.learner import Learner
    from headrace.learner.mirror import Mirror

    settings = plan.settings
    mode = factories.data_mode(settings)
    curriculum = _curriculum(plan)
    agent = factories.make_agent(settings, plan.env_info.spec, _supplied(plan))
    placement = plan.placement
    layout = plan.env_info.layout
    # In a program that has started JAX by itself, it sees more cards than the run was given.
    devices = jax.local_devices(backend=placement.device)[: placement.gpu_count or None]
    updates = factories.make_updates(
        agent, layout, mode.block_spec, devices, seeds.keys(rng), settings.in_process
    )
    shards = placement.shards
    mirror = None
    if rows := placement.mirror_rows:
        mirror = Mirror(settings, layout.width, rows, shards, updates.mesh, seeds.keys(rng))
    ledger, reader = mode.ledger_and_reader(
        incarnation, settings.steps, peers, shards, rng, deadlines.lease(settings)
    )
    learner = Learner(
        settings,
        agent,
        updates,
        ledger,
        reader,
        peers,
        plan.clock_zero,
        factories.clock,
        mirror,
        curriculum,
    )
    if initial_state is not None:
        learner.restore(initial_state)
    return learner


def _supplied(plan: Plan) -> Supplied:
    with _as_recorded(plan):
        code, _ = agent_code.load(plan.settings)
    runner = fusion.mlp_runner(plan.settings, plan.placement.device, plan.placement.fused_threads)
    return replace(code, symmetry=plan.env_info.symmetry, teacher=plan.teacher, mlp_runner=runner)


def _curriculum(plan: Plan) -> "Curriculum | None":
    """Only for an env with a curriculum does the learner's process make the env."""
    spec = plan.env_info.spec.curriculum
    if spec is None:
        return None
    from headrace.envs.loading import load_curriculum
    from headrace.learner.curriculum import Curriculum

    with _as_recorded(plan):
        return Curriculum(spec, load_curriculum(plan.settings).update)


def _actor(
    name: str, plan: Plan, peers: Peers, rng: np.random.Generator, factories: Factories
) -> Role:
    from headrace.actors.actor import Actor

    settings = plan.settings
    spec = plan.env_info.spec
    mode = factories.data_mode(settings)
    exploration = plan.env_info.exploration
    assert exploration is not None
    collector = _collector(plan, factories, settings.envs_per_actor, exploration, mode.row_format)
    builder = mode.chunk_builder(plan.env_info.layout, settings.discount)
    return Actor(name, settings, collector, builder, spec.metrics, peers, rng, factories.clock)


def _shard(index: int, plan: Plan, rng: np.random.Generator, factories: Factories) -> Role:
    capacity = shard_capacity(plan.settings.replay_capacity, plan.placement.shards, index)
    width = plan.env_info.layout.width
    mode = factories.data_mode(plan.settings)
    return mode.shard(index, capacity, width, rng, factories.clock)


def _evaluator(plan: Plan, factories: Factories) -> Role:
    from headrace.actors.evaluator import Evaluator

    open_collector = partial(_evaluation_collector, plan, factories)
    return Evaluator(plan.settings, open_collector, with_baseline=True)


def _evaluation_collector(plan: Plan, factories: Factories, behaviour: Behaviour) -> "Collector":
    """An env that `eval_env_args` make another than the actors' needs an engine of its own."""
    count = plan.settings.eval_episodes
    spec = plan.env_info.eval_spec
    if spec is None:
        return _collector(plan, factories, count, behaviour)
    settings = loader.for_evaluation(plan.settings)
    with _as_recorded(plan):
        return factories.open_collector(settings, spec, None, count, behaviour)


def _collector(
    plan: Plan,
    factories: Factories,
    count: int,
    behaviour: Behaviour,
    row_format: RowFormat | None = None,
) -> "Collector":
    with _as_recorded(plan):
        return factories.open_collector(
            plan.settings, plan.env_info.spec, plan.engine, count, behaviour, row_format
        )


def _as_recorded(plan: Plan) -> AbstractContextManager[None]:
    """A role may start long after the run did, so it loads the user's code as it was then."""
    from headrace.envs import task_files

    origin = plan.env_info.origin
    return task_files.as_recorded(origin.sources if origin else {})
