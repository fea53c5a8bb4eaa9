"""Compares a task's lane kernels with XLA, on the states that random play visits."""

from collections.abc import Callable

import numpy as np

from headrace.core import seeds
from headrace.envs.api import StepResult, ended
from headrace.envs.engines.lane_envs import LaneEnvs
from headrace.envs.tasks.jax_task import JaxTask
from headrace.lanes import frames
from headrace.lanes.cache import Build
from headrace.lanes.checking import check
from headrace.lanes.program import Program

_SAMPLED_STEPS = (0, 1, 5, 20, 60, 199)  # from the start, through landing, to lying on the ground
_ROWS_AT_TIME_LIMIT = 4
# A reset that lets a robot come to rest runs a long loop of physics steps, so fewer are checked.
_LONG_LOOP_TRIPS = 100
_FEW_RESETS = 19


def mismatch(
    task: JaxTask, build: Build, report: Callable[[str], None] = lambda phase: None
) -> str | None:
    """A description of the first disagreement with XLA, or None if the kernels are right."""
    rng = np.random.default_rng(0)

    def compare(name: str, program: Program, rows: check.Arrays, bad: int | None) -> str | None:
        def report_phase(phase: str) -> None:
            report(f"checking {name}: {phase}")

        difference = check.mismatch(program, build.kernels[name], rows, bad, report_phase)
        program.forget_graph()
        return f"in {name}, {difference}" if difference else None

    keys = seeds.keys(rng, _FEW_RESETS if _has_long_loop(task.reset) else check.BATCH)
    reset_inputs: check.Arrays = [keys]
    if curriculum := task.spec.curriculum:
        reset_inputs.append(np.tile(curriculum.initial_stage.astype(np.float32), (len(keys), 1)))
    if difference := compare("reset", task.reset, reset_inputs, None):
        return difference
    report("checking step: playing at random")
    bad_output = len(task.reset.outputs) + StepResult._fields.index("bad")
    return compare("step", task.step, _step_inputs(task, build, rng), bad_output)


def _has_long_loop(program: Program) -> bool:
    return any(eqn.params.get("length", 0) >= _LONG_LOOP_TRIPS for eqn in program.jaxpr.eqns)


def _step_inputs(task: JaxTask, build: Build, rng: np.random.Generator) -> check.Arrays:
    """Inputs of `step` along random play: fresh, in contact, at the time limit, ending and bad."""
    count = check.BATCH
    envs = LaneEnvs(build, task.spec, count)
    envs.reset(np.arange(count), rng)
    regular = []
    endings = []
    bad = []
    for step in range(_SAMPLED_STEPS[-1] + 1):
        actions = rng.uniform(-1, 1, (count, task.spec.action_size)).astype(np.float32)
        inputs = np.concatenate([envs.episodes(), actions.view(np.int32)], axis=1)
        result = envs.step(actions)
        if step in _SAMPLED_STEPS:
            regular.append(inputs)
        endings.append(inputs[ended(result) & ~result.bad])
        bad.append(inputs[result.bad])
        envs.reset(np.flatnonzero(ended(result)), rng)
    rare = np.concatenate([np.concatenate(bad)[: count // 2], *endings])[:count]
    arrays = frames.from_words(task.step.inputs, np.concatenate([*regular, rare]))
    step_counts = arrays[len(task.spec.obs)]  # `Episode.steps` follows the observations
    step_counts[:_ROWS_AT_TIME_LIMIT] = task.episode_length - 1
    return arrays
