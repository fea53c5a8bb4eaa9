"""The stages in which `headrace train` runs on Ray, as a user would start it."""

import time
from pathlib import Path

from common.runs import read_summary, train_command
from gpu.stage import Machine, Result, StageFailed, run_command
from gpu.training_figures import Evaluation, TrainingFigures, device_wait
from headrace.config import loader
from headrace.runs.logs import read_metrics
from headrace.system.processes import environment

ANT_TARGET = 3500
GO1 = "playground:Go1JoystickFlatTerrain"
GO1_TARGET = 26
SEED = 1
TRAINING_SECONDS = 480  # leaves a stage the time to evaluate and save

# On a CPU these go over the GPU's preset, which is otherwise kept so that it is exercised too.
_TINY = (
    "--steps=16k",
    "--eval-every=8k",
    "--eval-episodes=4",
    "--actors=1",
    "--envs-per-actor=32",
    "--chunk-steps=16",
    "--batch-size=128",
    "--updates-per-call=4",
    "--samples-per-insert=1",
    "--policy-layers=16",
    "--critic-layers=16",
)
_TINY_BY_ALGO = {
    "sac": (*_TINY, "--replay-capacity=16k", "--warmup-steps=1k", "--device-replay=on"),
    "ppo": _TINY,
}


def ant_sac(machine: Machine, folder: Path) -> Result:
    return _ant("sac", machine, folder)


def ant_ppo(machine: Machine, folder: Path) -> Result:
    return _ant("ppo", machine, folder)


def go1_ppo(machine: Machine, folder: Path) -> Result:
    """Trains until the target or the time limit."""
    return _train(GO1, "ppo", GO1_TARGET, f"--target-return={GO1_TARGET}", machine, folder)


def _ant(algo: str, machine: Machine, folder: Path) -> Result:
    """Trains for the preset's steps, which `--seconds` alone would replace."""
    steps = loader.with_preset({"env": "ant", "algo": algo}, "gpu").steps
    return _train("ant", algo, ANT_TARGET, f"--steps={steps}", machine, folder)


def _train(
    env: str, algo: str, target: float, limit: str, machine: Machine, folder: Path
) -> Result:
    """`limit` is the flag that ends the run, if the time does not. A GPU's run has no cache."""
    flags = [
        f"--algo={algo}",
        f"--device={machine.device}",
        "--preset=gpu",
        f"--seed={SEED}",
        f"--seconds={TRAINING_SECONDS}",
        limit,
    ]
    variables = {}
    if machine.device == "gpu":
        variables["HEADRACE_CACHE_DIR"] = str(folder / "cache")
    else:
        flags += _TINY_BY_ALGO[algo]
    out = folder / "run"
    start = time.monotonic()
    with environment(variables):
        run_command(train_command(env, out, *flags))
    return _read_run(out, target, time.monotonic() - start).result()


def _read_run(out: Path, target: float, wall_seconds: float) -> TrainingFigures:
    summary = read_summary(out)
    if summary["gradient_steps"] == summary["skipped_updates"]:
        raise StageFailed(f"None of its {summary['gradient_steps']} gradient steps was finite.")
    if any(summary["restarts"].values()):
        raise StageFailed(f"It had to restart roles, so its times are void: {summary['restarts']}.")
    lines = read_metrics(out)
    return TrainingFigures(
        trainer=f"Headrace {summary['algo'].upper()}",
        env=summary["env"],
        target=target,
        wall_seconds=wall_seconds,
        start_up_seconds=summary["first_update_seconds"],
        env_steps=summary["env_steps"],
        env_steps_per_second=summary["env_steps_per_second"],
        final_return=summary["eval_return"],
        device_wait=device_wait(lines),
        evaluations=[
            Evaluation(line["wall_seconds"], line["eval_env_steps"], line["eval_return"])
            for line in lines
            if "eval_return" in line
        ],
        details=summary,
    )
