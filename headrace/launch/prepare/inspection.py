"""What must be known of an env before any role starts. It needs JAX, so `preflight` runs it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import jax
import numpy as np

from headrace.agents import make_agent
from headrace.agents.parts.state import named_arrays
from headrace.config.settings import Settings
from headrace.core.specs import trajectory_layout, transition_layout
from headrace.envs.engines import selection as engines
from headrace.envs.loading import load_task
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes.frames import slot_count
from headrace.launch.plan import EnvInfo, Finding
from headrace.launch.runtime.ray import code_upload
from headrace.runs.origin import Origin, versions
from headrace.system.origins import is_users_file


def findings(settings: Settings, report: Callable[[str], None]) -> Iterator[Finding]:
    """A `EnvInfo`, then an `Engine`, then, if that one was not yet trusted, its verdict."""
    report("loading and tracing the env")
    task = load_task(settings)
    agent = make_agent(settings, task.spec)
    state = jax.eval_shape(agent.init, np.zeros(2, np.uint32))
    lay_out = trajectory_layout if agent.reads == "trajectories" else transition_layout
    layout, folders = (
        lay_out(task.spec, agent.extra_fields),
        list(code_upload.code_folders(settings)),
    )
    traced = task if isinstance(task, JaxTask) else None
    trace = traced.reset.digest + traced.step.digest if traced and folders else None
    row = {field.name: list(field.shape) for field in layout.fields}
    yield EnvInfo(
        task.spec,
        layout,
        episode_bytes=4 * slot_count(traced.step.inputs) if traced else 0,
        state_bytes=sum(4 * leaf.size for leaf in jax.tree.leaves(state)),
        episode_length=task.episode_length,
        action_repeat=task.action_repeat,
        network_shapes={k: v.shape for k, v in named_arrays(agent.networks(state)).items()},
        is_gymnasium=traced is None,
        policy_spec=agent.policy_spec,
        episode_names=tuple(named_arrays(traced.reset.result)) if traced else (),
        origin=Origin(versions(), _sources(folders), trace, row),
    )
    engine = engines.choose(task, settings.engine, report)
    yield engine
    if not engine.trusted:
        report("checking the kernels against XLA")
        yield engines.verify(task, engine, settings.engine, report)


def _sources(folders: list[tuple[Path, Path]]) -> dict[str, str]:
    """The user's modules that are loaded from these folders, by their dotted paths."""
    found = {}
    for module in list(sys.modules.values()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if folders and isinstance(file, str) and file.endswith(".py") and is_users_file(file):
            path = Path(file).resolve()
            for root in [root for folder, root in folders if path.is_relative_to(folder)][:1]:
                with suppress(OSError):
                    found[".".join(path.relative_to(root).parts)] = path.read_text(
                        "utf-8", "replace"
                    )
    return found
