"""What must be known of an env before any role starts. It needs JAX, so `preflight` runs it."""

from collections.abc import Callable, Iterator

import jax
import numpy as np

from headrace.agents import make_agent
from headrace.core.settings import Settings
from headrace.core.specs import transition_layout
from headrace.envs import engine as engines
from headrace.envs import sources
from headrace.envs.task import Task
from headrace.lanes.frames import slot_count
from headrace.launch.plan import Finding, Survey


def findings(settings: Settings, report: Callable[[str], None]) -> Iterator[Finding]:
    """A `Survey`, then an `Engine`, then, if that one was not yet trusted, its verdict."""
    report("loading the env")
    with jax.default_device(jax.devices("cpu")[0]):
        task = Task.load(settings)
        report("tracing the env")
        with sources.users_code(settings.env):
            episode_bytes = 4 * slot_count(task.step_program.inputs)
        agent = make_agent(settings, task.spec)
        state = jax.eval_shape(agent.init, np.zeros(2, np.uint32))
    state_bytes = sum(4 * leaf.size for leaf in jax.tree.leaves(state))
    yield Survey(task.spec, transition_layout(task.spec, agent.extras), episode_bytes, state_bytes)
    engine = engines.choose(task, settings.engine, report)
    yield engine
    if not engine.trusted:
        report("checking the kernels against XLA")
        yield engines.verify(task, engine, settings.engine)
