"""Loads an env and finds what must be known of it before any role starts.

This module imports JAX, so the driver imports it only for a run in one process.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

from headrace.agents import make_agent
from headrace.agents.parts.state import named_arrays
from headrace.config.settings import Settings
from headrace.core.specs import RowLayout
from headrace.data_mode import data_mode
from headrace.envs.api import EngineKind, Task
from headrace.envs.engines import selection
from headrace.envs.engines.engine import Engine
from headrace.envs.loading import load_task
from headrace.launch.plan import EnvInfo
from headrace.launch.runtime.ray import code_upload
from headrace.runs.origin import Origin, versions
from headrace.system.origins import is_users_file


def inspect_env(settings: Settings, on_phase: Callable[[str], None]) -> Iterator[EnvInfo | Engine]:
    """Yields the `EnvInfo`, then the engine, and then, if that is not yet trusted, one that is.

    `on_phase` is called with a few words whenever a slow step begins.
    """
    on_phase("loading and tracing the env")
    task = load_task(settings)
    yield describe(task, settings)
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
        origin=_origin(task, layout, settings),
        policy_spec=agent.policy_spec,
        warnings=task.warnings,
    )


def _origin(task: Task, layout: RowLayout, settings: Settings) -> Origin:
    """Only a user's own code has its source and trace recorded. Versions identify the rest."""
    row = {field.name: list(field.shape) for field in layout.fields}
    folders = list(code_upload.code_folders(settings))
    if not folders:
        return Origin(versions(), sources={}, trace=None, row=row)
    return Origin(versions(), _user_sources(folders), task.digest, row)


def _user_sources(folders: list[tuple[Path, Path]]) -> dict[str, str]:
    """The text of the user's modules that are loaded from these folders, by dotted file name.

    Each folder comes with the root that its modules are imported from.
    """
    sources = {}
    for path in _loaded_user_files():
        roots = [root for folder, root in folders if path.is_relative_to(folder)]
        if roots:
            name = ".".join(path.relative_to(roots[0]).parts)
            with suppress(OSError):
                sources[name] = path.read_text("utf-8", "replace")
    return sources


def _loaded_user_files() -> Iterator[Path]:
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")  # a lazy module must stay unloaded
        if isinstance(file, str) and file.endswith(".py") and is_users_file(file):
            yield Path(file).resolve()
