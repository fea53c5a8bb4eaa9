"""Lanes beside `jit(vmap(env.step))` and C MuJoCo on one core: speed, and agreement after a step.

python benchmarks/lanes.py [classic] [mjx] [generalized] [playground] [terrain]
"""

import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from numpy.typing import NDArray

from common.agreement import Actions, Agreement, measure_agreement, warmed_up_envs, whole_episodes
from common.processes import alone, on_each_core
from common.runs import CHECKOUT
from common.tables import print_header, print_row, spread
from headrace.config.settings import Settings
from headrace.envs.engines import selection
from headrace.envs.loading import load_task
from headrace.envs.tasks.env_state import EnvState
from headrace.envs.tasks.jax_task import JaxTask
from headrace.envs.tasks.randomization import Fields
from headrace.tools.bench.timing import calls_per_second

ENVS = 128
XLA_BATCHES = (8, 32, ENVS, 1024)  # tried on the classic backends
TURNS = 3
TURN_SECONDS = 0.5
EXAMPLES = CHECKOUT / "examples"
RANDOMIZE = f"{EXAMPLES}/barkour_randomize.py:randomize"

Step = Callable[[], object]  # takes one step in a batch of envs


def on_backends(envs: str, *backends: str) -> dict[str, Settings]:
    """Each env of a list of words on each backend, by the name of its row."""
    return {
        f"{env}, {backend}": Settings(env=env, backend=backend)
        for env in envs.split()
        for backend in backends
    }


GROUPS = {
    "classic": on_backends("ant halfcheetah hopper walker2d humanoid", "spring", "positional"),
    "mjx": {
        **on_backends("ant barkour_joystick", "mjx"),
        "barkour_joystick, sensors and randomisation": Settings(
            env="barkour_joystick", env_args={"sensors": True}, randomize=RANDOMIZE
        ),
    },
    "generalized": on_backends("ant hopper humanoid", "generalized"),
    "playground": {
        name: Settings(env=f"playground:{name}")
        for name in ("CheetahRun", "WalkerWalk", "HumanoidStand")
    },
    "terrain": {
        "examples/rough, with a height scan": Settings(
            env=f"{EXAMPLES}/rough/quadruped.py:Quadruped"
        ),
        "barkour_joystick, terrain=hfield": Settings(
            env="barkour_joystick", env_args={"terrain": "hfield"}
        ),
    },
}


class Comparison(NamedTuple):
    """One env's results. Speeds are env steps a second, with one for each turn."""

    lanes: NDArray[np.float64]
    xla: NDArray[np.float64]
    xla_batch: int  # the one at which XLA was fastest
    c_mujoco: NDArray[np.float64] | None  # only for MJX
    agreement: Agreement

    @property
    def ratios(self) -> NDArray[np.float64]:
        return self.lanes / self.xla


def c_mujoco_step(task: JaxTask, state: EnvState, random_actions: Callable[[], Actions]) -> Step:
    """One env step of the same model from the same states, by `mujoco.rollout` on one thread."""
    import mujoco
    from mujoco import rollout

    mjx_model = getattr(task.env, "sys", None) or task.env.mjx_model
    model = task.mj_model
    assert model is not None
    assert task.spec.control_period is not None
    for option in ("timestep", "solver", "iterations", "ls_iterations", "disableflags"):
        setattr(model.opt, option, np.asarray(getattr(mjx_model.opt, option)).item())
    substeps = round(task.spec.control_period / model.opt.timestep)
    data = getattr(state, "data", None) or state.pipeline_state
    states = np.hstack([np.zeros((ENVS, 1)), data.qpos, data.qvel, data.act])
    scratch = mujoco.MjData(model)
    rest_pose = model.key_ctrl[0] if model.nkey else 0
    is_barkour = hasattr(task.env, "sys") and model.nkey
    action_scale = 0.4 if is_barkour else 1

    def step() -> None:
        controls = rest_pose + action_scale * random_actions()
        rollout.rollout(model, scratch, states, np.repeat(controls[:, None], substeps, axis=1))

    return step


def time_in_turns(steps: list[Step]) -> NDArray[np.float64]:
    """Calls a second, as [step, turn]. Taking turns spreads the machine's noise over all."""
    turns = []
    with alone():
        for _ in range(TURNS):
            turns.append([calls_per_second(step, TURN_SECONDS) for step in steps])
    return np.array(turns).T


def compare(settings: Settings) -> Comparison:
    task = cast(JaxTask, load_task(settings))
    build = selection.choose(task, "lanes").lane_build
    lanes, random_actions = warmed_up_envs(build, task.spec, ENVS)
    start = whole_episodes(task, lanes.episodes())
    action = random_actions()
    inputs = start.state, start.model, action

    def stock_step(state: EnvState, model: Fields, action: jax.Array) -> EnvState:
        with task.using(model):
            return task.env.step(state, action)

    def compile_xla(inputs: Any) -> jax.stages.Compiled:
        return jax.jit(jax.vmap(stock_step)).lower(*inputs).compile()

    xla = compile_xla(inputs)
    lanes.step(action)
    agreement = measure_agreement(lanes.observe(), xla(*inputs).obs, settings, start, action)

    def lane_step() -> None:
        result = lanes.step(random_actions())
        lanes.observe()
        assert not result.bad.all()

    def xla_step(batch: int) -> Step:
        rows = np.arange(batch) % ENVS
        resized = jax.device_put(jax.tree.map(lambda array: array[rows], inputs))
        compiled = xla if batch == ENVS else compile_xla(resized)
        return lambda: jax.block_until_ready(compiled(*resized))

    batches = XLA_BATCHES if settings.backend in ("spring", "positional") else (ENVS,)
    steps = [lane_step, *map(xla_step, batches)]
    is_mjx = task.spec.backend == "mjx"
    if is_mjx:
        steps.append(c_mujoco_step(task, start.state, random_actions))
    lane_calls, *other_calls = time_in_turns(steps)
    c_speeds = ENVS * other_calls.pop() if is_mjx else None
    xla_speeds = {batch: batch * calls for batch, calls in zip(batches, other_calls, strict=True)}
    best = max(batches, key=lambda batch: np.median(xla_speeds[batch]))
    return Comparison(ENVS * lane_calls, xla_speeds[best], best, c_speeds, agreement)


def print_comparison(name: str, result: Comparison) -> None:
    speed = np.median(result.lanes)
    over_c = "-" if result.c_mujoco is None else f"{speed / np.median(result.c_mujoco):.1f}"
    print_row(
        name,
        f"{speed:,.0f}",
        f"{np.median(result.xla):,.0f}",
        result.xla_batch,
        spread(result.ratios, ".1f"),
        over_c,
        result.agreement.percentile_99,
        result.agreement.worst,
    )


def main(groups: list[str]) -> None:
    cases = [settings for group in groups for settings in GROUPS[group].values()]
    with closing(on_each_core(compare, cases)) as results:
        for group in groups:
            print_header(
                "Env", "Lanes", "XLA", "Its batch", "Ratio", "Over C MuJoCo", "Error, p99", "Worst"
            )
            ratios = []
            notes = []
            for name in GROUPS[group]:
                result = next(results)
                print_comparison(name, result)
                ratios.append(np.median(result.ratios))
                if result.agreement.note:
                    notes.append(f"- {name}: {result.agreement.note}\n")
            mean = statistics.geometric_mean(ratios)
            print(f"\n{group}: geometric mean {mean:.1f} over XLA\n", *notes, sep="\n")


if __name__ == "__main__":
    main(sys.argv[1:] or list(GROUPS))
