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
from headrace.config.settings import Settings
from headrace.data_mode import data_mode
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.task_origin import load_with_origin


def inspect_env(settings: Settings, on_phase: Callable[[str], None]) -> Iterator[EnvInfo | Engine]:
    """Yields the `EnvInfo`, then the engine, and then, if that is not yet trusted, one that is.

    `on_phase` is called with a few words whenever a slow step begins.
    """
    on_phase("loading and tracing the env")
    task, origin = load_with_origin(settings)
    env_info = describe(task, settings)
    row = {field.name: list(field.shape) for field in env_info.layout.fields}
    yield replace(env_info, origin=replace(origin, row=row))
    engine = selection.choose(task, settings.engine, on_phase)
    yield engine
    if not engine.trusted:
        on_phase("checking the kernels against XLA")
        yield selection.verify(task, engine, settings.engine, on_phase)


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
