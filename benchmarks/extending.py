"""What memory, symmetry, distillation, a curriculum and a user's network give: docs/extending.md.

python benchmarks/extending.py [memory] [symmetry] [distillation] [curriculum] [speed]
"""

import subprocess
from pathlib import Path

import numpy as np
import onnxruntime

from common.arguments import run_parts
from common.runs import CHECKOUT, HEADRACE
from common.side_by_side import RUNS, Run, compare, falls, from_summary, mean_return, velocity_error

BARKOUR = "barkour_joystick"
TANH = "--activation=tanh"  # on Barkour, whose preset has the ELU
RECALL = f"{CHECKOUT / 'examples' / 'recall.py'}:Recall"
NETWORKS = Path(__file__).with_name("common") / "networks.py"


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
    flags = {"preset": TANH, "symmetry": f"{TANH} --symmetry --steps=6M"}
    compare(
        BARKOUR,
        flags,
        Steps=from_summary("env_steps"),
        Error=velocity_error,
        Falls=falls,
    )


def distillation() -> None:
    teacher = f"{TANH} --symmetry --steps=3M --policy-obs=state,privileged_state"
    compare(BARKOUR, {"teacher": teacher}, Return=mean_return, Error=velocity_error)
    student = f"--algo=distill {TANH} --steps=2M --teacher={RUNS}/teacher-{{seed}}"
    compare(BARKOUR, {"student": student}, Return=mean_return, Error=velocity_error)


def curriculum() -> None:
    hardest = f"{TANH} --symmetry --seconds=150 --env-args=top_speed=2.5"
    staged = f"{hardest},start_speed=0.5 --eval-env-args=start_speed=2.5"
    flags = {"hardest stage": hardest, "curriculum": staged}
    compare(BARKOUR, flags, Return=mean_return, Error=velocity_error, Falls=falls)


def speed() -> None:
    """Each pair has the same steps, so that its runs begin and end together."""
    ppo = f"{TANH} --steps=1M"
    flags = {"untied": ppo, "tied": f"{ppo} --symmetry"}
    compare(BARKOUR, flags, Samples=from_summary("samples_per_second"))
    ppo = "--algo=ppo --steps=2M --samples-per-insert=1"  # so that acting takes much of the time
    own = f"{ppo} --policy-network={NETWORKS}:Mlp --critic-network={NETWORKS}:Mlp"
    flags = {"built-in network": ppo, "own network": own}
    compare("ant", flags, Steps=from_summary("env_steps_per_second"))


if __name__ == "__main__":
    run_parts(memory, symmetry, distillation, curriculum, speed)
