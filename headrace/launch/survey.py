"""What must be known of an env before any role starts. It needs JAX, so `preflight` runs it."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from headrace.agents import make_agent
from headrace.agents.state import named_arrays
from headrace.core.settings import Settings
from headrace.core.specs import trajectory_layout, transition_layout
from headrace.envs import engine as engines
from headrace.envs.loading import load_task
from headrace.envs.task import Task
from headrace.lanes.frames import slot_count
from headrace.launch.plan import Finding, Survey


def findings(settings: Settings, report: Callable[[str], None]) -> Iterator[Finding]:
    """A `Survey`, then an `Engine`, then, if that one was not yet trusted, its verdict."""
    report("loading and tracing the env")
    task = load_task(settings)
    agent = make_agent(settings, task.spec)
    state = jax.eval_shape(agent.init, np.zeros(2, np.uint32))
    layout = trajectory_layout if agent.reads == "trajectories" else transition_layout
    yield Survey(
        task.spec,
        layout(task.spec, agent.extras),
        episode_bytes=4 * slot_count(task.step.inputs) if isinstance(task, Task) else 0,
        state_bytes=sum(4 * leaf.size for leaf in jax.tree.leaves(state)),
        episode_length=task.episode_length,
        action_repeat=task.action_repeat,
        network_shapes={k: v.shape for k, v in named_arrays(agent.networks(state)).items()},
        is_gymnasium=not isinstance(task, Task),
    )
    engine = engines.choose(task, settings.engine, report)
    yield engine
    if not engine.trusted:
        report("checking the kernels against XLA")
        yield engines.verify(task, engine, settings.engine)
