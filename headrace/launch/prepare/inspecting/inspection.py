"""Loads an env and finds what must be known of it before any role starts.

This module imports JAX, so the driver imports it only for a run in one process.
"""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace

import jax

from headrace.actors.lane_graph import why_not_on_lanes
from headrace.agents import Supplied, make_agent
from headrace.agents.agent import AlgorithmAgent
from headrace.agents.networks.inputs import Inputs
from headrace.agents.parts.state import named_arrays
from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.data_mode import data_mode
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.envs.sources import source_of, user_code
from headrace.envs.sources.walk import WalkSource
from headrace.envs.tasks.mirror import symmetry_of
from headrace.launch import agent_code
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.inspecting import agent_check, network_check
from headrace.launch.prepare.inspecting.task_origin import load_with_origin
from headrace.policies.spaces import EnvSpec


def inspect_env(
    settings: Settings, on_phase: Callable[[str], None], for_gymnasium: Settings | None = None
) -> Iterator[EnvInfo | Engine]:
    """Yields the `EnvInfo`, then the engine, and then, if that is not yet trusted, one that is.

    `on_phase` is called with a few words whenever a slow step begins. If the env is Gymnasium's,
    then another preset applies, and the agent is made with the settings `for_gymnasium`.
    """
    on_phase("loading and tracing the env")
    task, origin = load_with_origin(settings)
    if for_gymnasium and EngineKind.GYMNASIUM in task.engines:
        settings = for_gymnasium
    code, agent_sources = agent_code.load(settings)
    env_info = describe(task, settings, code)
    origin = replace(origin, sources=origin.sources | agent_sources)
    row = {field.name: list(field.shape) for field in env_info.layout.fields}
    if eval_task := load_evaluation_task(settings, task.spec):
        env_info = replace(env_info, eval_spec=eval_task.spec)
        if origin.trace and eval_task.digest:  # the scores depend on this one
            origin = replace(origin, trace=origin.trace + eval_task.digest)
    yield replace(env_info, origin=replace(origin, row=row))
    engine = selection.choose(task, settings.engine, on_phase)
    yield engine
    if not engine.trusted:
        on_phase("checking the kernels against XLA")
        yield selection.verify(task, engine, settings.engine, on_phase)


def load_evaluation_task(settings: Settings, trained: EnvSpec) -> Task | None:
    """The env that `eval_env_args` give, if there are any. Refuses one that has other spaces."""
    if not settings.eval_env_args:
        return None
    try:
        task = load_task(loader.for_evaluation(settings))
    except BadInput as error:
        raise BadInput(f"eval_env_args: {str(error).removeprefix('env: ')}") from None
    if _spaces_in_words(task.spec) != _spaces_in_words(trained):
        raise BadInput(
            f"eval_env_args: with them the env has {_spaces_in_words(task.spec)}, and in training "
            f"it has {_spaces_in_words(trained)}. One policy must fit both."
        )
    return task


def _spaces_in_words(spec: EnvSpec) -> str:
    observations = ", ".join(f"{key} {shape}" for key, shape in spec.obs.items())
    actions = f"{spec.choices} choices" if spec.choices else f"{spec.action_size} actions"
    if spec.action_bounds and not spec.choices:
        actions += " from {} to {}".format(*spec.action_bounds)
    return f"observations {observations} and {actions}"


def describe(task: Task, settings: Settings, code: Supplied | None = None) -> EnvInfo:
    """Raises `BadInput` if the agent, with the user's `code`, is faulty or does not fit the env."""
    symmetry = symmetry_of(task, settings.env) if settings.symmetry else None
    agent = _checked_agent(settings, task.spec, replace(code or Supplied(), symmetry=symmetry))
    inputs = agent.network_set.inputs
    state = agent.abstract_state
    networks = named_arrays(agent.networks(state))
    layout = data_mode(settings).layout(task.spec, agent.extra_fields)
    return EnvInfo(
        spec=task.spec,
        layout=layout,
        episode_bytes=task.episode_bytes,
        state_bytes=sum(4 * leaf.size for leaf in jax.tree.leaves(state)),
        episode_length=task.episode_length,
        action_repeat=task.action_repeat,
        network_shapes={name: array.shape for name, array in networks.items()},
        is_gymnasium=EngineKind.GYMNASIUM in task.engines,
        episode_names=task.episode_names,
        exploration=agent.exploration,
        symmetry=symmetry,
        warnings=(
            *task.warnings,
            *_unseen_key_warnings(inputs),
            *_network_warnings(agent),
            *_recipe_warnings(settings, task.spec),
        ),
    )


def _checked_agent(settings: Settings, spec: EnvSpec, supplied: Supplied) -> AlgorithmAgent:
    blamed = user_code.as_bad_input("algo", settings.algo) if supplied.algorithm else nullcontext()
    with blamed:
        agent = make_agent(settings, spec, supplied)
        networks = agent.network_set
        if supplied.policy_network:
            network_check.check_shapes("policy_network", networks.policy.head)
        if supplied.critic_network:
            if not networks.critics:
                raise BadInput(f"critic_network: {settings.algo} never calls self.critic_network.")
            for critic in networks.critics:
                network_check.check_shapes("critic_network", critic)
        if supplied.algorithm:
            agent_check.check_algorithm(agent, settings)
    if supplied.policy_network:
        with user_code.as_bad_input("policy_network", str(settings.policy_network)):
            network_check.check_acting(agent, networks.policy.head)
    return agent


def _network_warnings(agent: AlgorithmAgent) -> list[str]:
    if unsupported := agent.policy_spec.network.unsupported:
        return [
            f"the policy network uses {unsupported}, so it cannot be exported to ONNX, and it acts "
            "on XLA, which is slower than lanes"
        ]
    if reason := why_not_on_lanes(agent.exploration.graph):
        return [f"the policy does not act on lanes, so it is slower: {reason}"]
    return []


def _recipe_warnings(settings: Settings, spec: EnvSpec) -> list[str]:
    """A preset goes by the env's name, and so cannot tell a subclass of `Walk` from any class."""
    if not spec.robot or isinstance(source_of(settings.env), WalkSource):
        return []
    return ["this walking task has no preset. To get one, name it as walk:file.py:Class"]


def _unseen_key_warnings(inputs: Inputs) -> list[str]:
    if not inputs.unseen_keys:
        return []
    every_key = ",".join([*inputs.policy_shapes, *inputs.unseen_keys])
    return [
        f"neither the policy nor the critic sees {', '.join(inputs.unseen_keys)}. If the policy "
        f"should, give --policy-obs {every_key}"
    ]
