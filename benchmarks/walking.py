"""Trains robots from their files alone, and scores them in C MuJoCo: the table in docs/walking.md.

python benchmarks/walking.py [WORD ...]      only the robots whose names contain one of the words
python benchmarks/walking.py check           what `check` says of each legged model in [robots]

Runs are kept in runs/walking, and one that is there is not made again.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from common.arguments import is_selected
from common.runs import CHECKOUT, HEADRACE, read_summary, train_command
from common.tables import print_header, print_row
from headrace.envs.robots.menagerie import wheel_folders

RUNS = CHECKOUT / "runs" / "walking"
EPISODES = 64
TRAINED = {
    "Go1": "unitree_go1/go1.xml",
    "Spot": "boston_dynamics_spot/spot.xml",
    "Barkour": "google_barkour_vb/barkour_vb.xml",
    "pup": "pup.xml",
    "hexapod": "hexapod.xml",
    "Berkeley Humanoid": "berkeley_humanoid/berkeley_humanoid.xml",
    "Op3": "robotis_op3/op3.xml",
}
CHECKED = """apptronik_apollo/apptronik_apollo.xml apptronik_apollo/scene.xml booster_t1/t1.xml
    boston_dynamics_spot/spot_arm.xml google_barkour_vb/scene_hfield_mjx.xml
    google_barkour_vb/barkour_vb_rev_1_0_head_straight.urdf unitree_g1/g1.xml
    unitree_g1/g1_with_hands.xml unitree_g1/scene_mjx.xml unitree_h1/h1.xml"""


def env_of(file: str) -> str:
    folders = [CHECKOUT / "examples" / "robots", *wheel_folders()]
    return next(f"walk:{folder / file}" for folder in folders if (folder / file).exists())


def measure(file: str, out: Path) -> dict[str, float]:
    """One run with no flag but the env and its folder. Its figures are kept there."""
    record = out / "figures.json"
    if not record.exists():
        shutil.rmtree(out, ignore_errors=True)
        start = time.monotonic()
        subprocess.run(train_command(env_of(file), out), check=True, stdout=subprocess.DEVNULL)
        seconds = time.monotonic() - start
        flags = "--sim=mujoco", f"--episodes={EPISODES}", "--seed=1000", "--json"
        stats = json.loads(subprocess.check_output([*HEADRACE, "eval", out, *flags]))["stats"]
        record.write_text(json.dumps(stats | {"seconds": seconds}))
    return json.loads(record.read_text())


def train(words: list[str]) -> None:
    print_header("Robot", "Minutes", "Steps, millions", "Error, m/s", "Turning, rad/s", "Falls")
    for name, file in TRAINED.items():
        if is_selected(name, words):
            out = RUNS / Path(file).stem
            figures = measure(file, out)
            print_row(
                name,
                f"{figures['seconds'] / 60:.1f}",
                f"{read_summary(out)['env_steps'] / 1e6:.0f}",
                f"{figures['mean/velocity_error']:.3f}",
                f"{figures['mean/turning_error']:.3f}",
                f"{figures['terminated']:.1%}",
            )


def check() -> None:
    print_header("Model", "Engine", "What `check` says")
    for file in CHECKED.split():
        command = [*HEADRACE, "check", f"--env={env_of(file)}", "--json"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print_row(file, "", done.stderr.strip().splitlines()[-1])
        else:
            result = json.loads(done.stdout)
            print_row(file, result["engine"], result["robot"]["standing"])


if __name__ == "__main__":
    if sys.argv[1:] == ["check"]:
        check()
    else:
        train(sys.argv[1:])
