"""What memory, symmetry, distillation, a curriculum and a user's network give: docs/extending.md.

python benchmarks/extending.py [memory] [symmetry] [distillation] [curriculum] [speed]

Two runs train side by side, each in one process on a core of its own, so that both meet the same
machine. They are kept in runs/extending, and one that is there is not made again.
"""

import json
import os
import shutil
import statistics
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from common.arguments import run_parts
from common.runs import CHECKOUT, HEADRACE, read_summary, train_command
from common.tables import print_header, print_row, spread

RUNS = CHECKOUT / "runs" / "extending"
SEEDS = (1, 2, 3)
EPISODES = 256
BARKOUR = "barkour_joystick"
RECALL = f"{CHECKOUT / 'examples' / 'recall.py'}:Recall"
NETWORKS = Path(__file__).with_name("common") / "networks.py"


class Run(NamedTuple):
    """One run, under a name that its seeds share."""

    name: str
    seed: int
    env: str
    flags: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return RUNS / f"{self.name.replace(' ', '-')}-{self.seed}"

    @property
    def score(self) -> dict[str, Any]:
        """`headrace eval --json`, on starts that no evaluation of the run had."""
        return json.loads((self.folder / "score.json").read_text())


def train(runs: Iterable[Run]) -> None:
    """Trains and scores the runs that are not there yet, two at a time."""
    free_cores: SimpleQueue[int] = SimpleQueue()
    for core in sorted(os.sched_getaffinity(0))[:2]:
        free_cores.put(core)

    def train_one(run: Run) -> None:
        shutil.rmtree(run.folder, ignore_errors=True)
        core = free_cores.get()
        pinned = "taskset", "--cpu-list", str(core)
        flags = f"--seed={run.seed}", "--in-process", "--device=cpu", *run.flags
        command = train_command(run.env, run.folder, *flags)
        evaluation = "eval", str(run.folder), "--json", f"--episodes={EPISODES}", "--seed=1000"
        try:
            subprocess.run([*pinned, *command], check=True, stdout=subprocess.DEVNULL)
            score = subprocess.check_output([*pinned, *HEADRACE, *evaluation])
        finally:
            free_cores.put(core)
        (run.folder / "score.json").write_bytes(score)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train_one, [run for run in runs if not (run.folder / "score.json").exists()]))


def compare(env: str, flags_by_name: dict[str, str], **columns: Callable[[Run], float]) -> None:
    """Prints a row for each name. Its flags may hold `{seed}`."""
    runs = [
        Run(name, seed, env, tuple(flags.format(seed=seed).split()))
        for seed in SEEDS
        for name, flags in flags_by_name.items()
    ]
    train(runs)
    print_header("Run", *columns)
    for name in flags_by_name:
        own = [run for run in runs if run.name == name]
        values = [[measure(run) for run in own] for measure in columns.values()]
        print_row(name, *(spread(each, _form(statistics.median(each))) for each in values))


def _form(value: float) -> str:
    return ",.0f" if abs(value) >= 100 else ".3g"


def mean_return(run: Run) -> float:
    return run.score["eval_return"]


def velocity_error(run: Run) -> float:
    return run.score["stats"]["mean/velocity_error"]


def falls(run: Run) -> float:
    return run.score["stats"]["terminated"]


def from_summary(key: str) -> Callable[[Run], float]:
    return lambda run: read_summary(run.folder)[key]


def onnx_gap(run: Run) -> float:
    """The most that ONNX, with its own carry, differs from the recorded actions of 32 episodes."""
    model = run.folder / "policy.onnx"
    recording = run.folder / "episodes.npz"
    for command in (["export", f"--out={model}"], ["eval", f"--record={recording}"]):
        subprocess.run([*HEADRACE, *command, str(run.folder)], check=True, capture_output=True)
    session = onnxruntime.InferenceSession(model)
    episodes = np.load(recording)
    obs = episodes["obs"].swapaxes(0, 1)
    carry = {x.name: np.zeros((obs.shape[1], x.shape[1]), "f") for x in session.get_inputs()[1:]}
    gap = 0.0
    for obs_t, recorded_t in zip(obs, episodes["action"].swapaxes(0, 1), strict=True):
        action, *carried = session.run(None, {"obs": obs_t, **carry})
        carry = dict(zip(carry, carried, strict=True))
        gap = max(gap, float(abs(action - recorded_t).max()))
    return gap


def memory() -> None:
    ppo = "--algo=ppo --steps=1M"
    flags = {"mlp": ppo, "gru": f"{ppo} --memory=gru", "lstm": f"{ppo} --memory=lstm"}
    compare(RECALL, flags, Return=mean_return, ONNX=onnx_gap)


def symmetry() -> None:
    flags = {"preset": "--algo=ppo", "symmetry": "--algo=ppo --symmetry --steps=6M"}
    compare(
        BARKOUR,
        flags,
        Steps=from_summary("env_steps"),
        Error=velocity_error,
        Falls=falls,
    )


def distillation() -> None:
    teacher = "--algo=ppo --symmetry --steps=3M --policy-obs=state,privileged_state"
    compare(BARKOUR, {"teacher": teacher}, Return=mean_return, Error=velocity_error)
    student = f"--algo=distill --steps=2M --teacher={RUNS}/teacher-{{seed}}"
    compare(BARKOUR, {"student": student}, Return=mean_return, Error=velocity_error)


def curriculum() -> None:
    hardest = "--algo=ppo --symmetry --seconds=150 --env-args=top_speed=2.5"
    staged = f"{hardest},start_speed=0.5 --eval-env-args=start_speed=2.5"
    flags = {"hardest stage": hardest, "curriculum": staged}
    compare(BARKOUR, flags, Return=mean_return, Error=velocity_error, Falls=falls)


def speed() -> None:
    """Each pair has the same steps, so that its runs begin and end together."""
    ppo = "--algo=ppo --steps=1M"
    flags = {"untied": ppo, "tied": f"{ppo} --symmetry"}
    compare(BARKOUR, flags, Samples=from_summary("samples_per_second"))
    ppo = "--algo=ppo --steps=2M --samples-per-insert=1"  # so that acting takes much of the time
    own = f"{ppo} --policy-network={NETWORKS}:Mlp --critic-network={NETWORKS}:Mlp"
    flags = {"built-in network": ppo, "own network": own}
    compare("ant", flags, Steps=from_summary("env_steps_per_second"))


if __name__ == "__main__":
    run_parts(memory, symmetry, distillation, curriculum, speed)
