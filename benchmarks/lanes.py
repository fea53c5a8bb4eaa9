"""Lanes beside `jit(vmap(env.step))` and C MuJoCo on one core: speed, and agreement after a step.

python benchmarks/lanes.py [classic] [mjx] [generalized] [playground] [terrain]
"""

import statistics
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from agreement import Agreement, whole_episodes
from measures import alone, in_turn, on_each_core, spread, under_way

from headrace.config.settings import Settings
from headrace.envs.engines import selection
from headrace.envs.loading import load_task
from headrace.envs.tasks.jax_task import JaxTask
from headrace.envs.tasks.randomization import Fields

ENVS = 128
BATCHES = (8, 32, ENVS, 1024)  # tried for XLA on the classic backends
EXAMPLES = Path(__file__).parents[1] / "examples"
RANDOMIZE = f"{EXAMPLES}/barkour_randomize.py:randomize"


def pairs(envs: str, *backends: str) -> dict[str, Settings]:
    return {f"{e}, {b}": Settings(env=e, backend=b) for e in envs.split() for b in backends}


GROUPS = {
    "classic": pairs("ant halfcheetah hopper walker2d humanoid", "spring", "positional"),
    "mjx": {
        **pairs("ant barkour_joystick", "mjx"),
        "barkour_joystick, sensors and randomisation": Settings(
            env="barkour_joystick", env_args={"sensors": True}, randomize=RANDOMIZE
        ),
    },
    "generalized": pairs("ant hopper humanoid", "generalized"),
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


def c_mujoco(task: JaxTask, data: Any, actions: Callable[[], np.ndarray]) -> Callable[[], object]:
    """One env step of the same model from the same states, by `mujoco.rollout` on one thread."""
    import mujoco
    from mujoco import rollout

    on_device = getattr(task.env, "sys", None) or task.env.mjx_model
    model = getattr(task.env, "mj_model", None) or on_device.mj_model
    for option in ("timestep", "solver", "iterations", "ls_iterations", "disableflags"):
        setattr(model.opt, option, np.asarray(getattr(on_device.opt, option)).item())
    substeps = round(task.spec.control_period / model.opt.timestep)
    states = np.hstack([np.zeros((ENVS, 1)), data.qpos, data.qvel, data.act])
    scratch = mujoco.MjData(model)
    rest = model.key_ctrl[0] if model.nkey else 0
    reach = 0.4 if hasattr(task.env, "sys") and model.nkey else 1  # Barkour's, about its pose
    return lambda: rollout.rollout(
        model, scratch, states, np.repeat((rest + reach * actions())[:, None], substeps, axis=1)
    )


def compare(settings: Settings) -> tuple[float, str, Agreement]:
    task: Any = load_task(settings)
    lanes, actions = under_way(selection.choose(task, "lanes").build, task.spec, ENVS)
    start, action = whole_episodes(task, lanes.episodes()), actions()

    def stock(state: Any, model: Fields, action: jax.Array) -> Any:
        with task.using(model):
            return task.env.step(state, action)

    xla = jax.jit(jax.vmap(stock)).lower(start.state, start.model, action).compile()
    lanes.step(action)
    expected = xla(start.state, start.model, action).obs
    agreement = Agreement.of(lanes.observe(), expected, settings, start, action)

    def lane_step() -> None:
        outcome = lanes.step(actions())
        lanes.observe()
        assert not outcome.bad.all()

    def xla_side(count: int) -> Callable[[], object]:
        given = jax.tree.map(
            lambda x: x[np.arange(count) % ENVS], (start.state, start.model, action)
        )
        given = jax.device_put(given)
        step = xla if count == ENVS else jax.jit(jax.vmap(stock)).lower(*given).compile()
        return lambda: jax.block_until_ready(step(*given))

    counts = BATCHES if settings.backend in ("spring", "positional") else (ENVS,)
    sides = [lane_step, *map(xla_side, counts)]
    if has_c := task.spec.backend == "mjx":
        data = getattr(start.state, "data", None) or start.state.pipeline_state
        sides.append(c_mujoco(task, data, actions))
    with alone():
        ours, *others = in_turn(*sides, seconds=0.5)
    ours, in_c = ENVS * ours, ENVS * np.median(others.pop()) if has_c else None
    rates = {count: count * turns for count, turns in zip(counts, others, strict=True)}
    best = max(rates, key=lambda count: np.median(rates[count]))
    ratios, speed = ours / rates[best], np.median(ours)
    cells = f"{speed:,.0f} | {np.median(rates[best]):,.0f} | {best} | {spread(ratios, '.1f')} | "
    return np.median(ratios), cells + (f"{speed / in_c:.1f}" if in_c else "-"), agreement


if __name__ == "__main__":
    groups = {group: GROUPS[group] for group in sys.argv[1:] or GROUPS}
    results = on_each_core(compare, [s for envs in groups.values() for s in envs.values()])
    for group, envs in groups.items():
        print("| Env | Lanes | XLA | Its batch | Ratio | Over C MuJoCo | Error, p99 | Worst |")
        print("| --- " * 8 + "|")
        ratios, notes = [], []
        for name, (ratio, cells, agreement) in zip(envs, results, strict=False):
            print(f"| {name} | {cells} | {agreement.cells} |", flush=True)
            ratios.append(ratio)
            notes += [f"- {name}: {agreement.note}\n"] if agreement.note else []
        mean = statistics.geometric_mean(ratios)
        print(f"\n{group}: geometric mean {mean:.1f} over XLA\n", *notes, sep="\n")
    results.close()
