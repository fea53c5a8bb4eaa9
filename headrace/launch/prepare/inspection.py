"""Loads an env and finds what must be known of it before any role starts.

This module imports JAX, so the driver imports it only for a run in one process.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import jax
import numpy as np

from headrace.agents import make_agent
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
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.task_origin import load_with_origin
from headrace.policies.spaces import EnvSpec


def inspect_env(settings: Settings, on_phase: Callable[[str], None]) -> Iterator[EnvInfo | Engine]:
    """Yields the `EnvInfo`, then the engine, and then, if that is not yet trusted, one that is.

    `on_phase` is called with a few words whenever a slow step begins.
    """
    on_phase("loading and tracing the env")
    task, origin = load_with_origin(settings)
    env_info = describe(task, settings)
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


def describe(task: Task, settings: Settings) -> EnvInfo:
    """Raises `BadInput` if the algorithm cannot take the task's observations or actions."""
    agent = make_agent(settings, task.spec)
    state = jax.eval_shape(agent.init, np.zeros(2, np.uint32))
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
        policy_spec=agent.policy_spec,
        warnings=(*task.warnings, *_unseen_key_warnings(Inputs(settings, task.spec))),
    )


def _unseen_key_warnings(inputs: Inputs) -> list[str]:
    if not inputs.unseen_keys:
        return []
    every_key = ",".join([*inputs.policy_shapes, *inputs.unseen_keys])
    return [
        f"neither the policy nor the critic sees {', '.join(inputs.unseen_keys)}. If the policy "
        f"should, give --policy-obs {every_key}"
    ]
