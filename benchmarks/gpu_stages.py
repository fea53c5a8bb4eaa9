"""`make gpu`: the whole GPU path, in stages that each leave a JSON file and a Markdown table.

python benchmarks/gpu_stages.py [--device cpu] [--out FOLDER] [STAGE ...]

With --device cpu the stages are tiny, to test the commands themselves. The exit status is 1 if a
stage failed. The first two stages need only JAX, flax, optax, NumPy and pytest.
"""

import argparse
import json
import os
import pkgutil
import subprocess
import sys
from functools import partial
from pathlib import Path

from gpu.runner import run_stages
from gpu.stage import CHECKOUT, Machine, Result

# Each is imported when its turn comes, so that a missing package fails only those that need it.
STAGES = {
    "tests": "gpu.learner:tests",
    "learner": "gpu.learner:benchmark",
    "ant-sac": "gpu.training:ant_sac",
    "ant-ppo": "gpu.training:ant_ppo",
    "go1-ppo": "gpu.training:go1_ppo",
    "go1-playground": "gpu.playground:go1_ppo",
}
_DESCRIBE_JAX = """
import json, sys, jax
print(json.dumps([jax.__version__, [each.device_kind for each in jax.devices(sys.argv[1])]]))
"""


def find_machine(device: str) -> Machine:
    """Asks JAX in another process, so that this one never holds the card. Exits if it has none."""
    command = [sys.executable, "-c", _DESCRIBE_JAX, device]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        sys.exit(
            f"{sys.executable} has no JAX with a {device.upper()}: {cause}\n"
            "With an NVIDIA card, run `make wheels` first, or install JAX for CUDA. "
            "Without one, `make gpu DEVICE=cpu` runs every stage at a tiny size."
        )
    version, kinds = json.loads(done.stdout)
    return Machine(device, ", ".join(kinds), os.cpu_count() or 1, version)


def _import_and_run(name: str, machine: Machine, folder: Path) -> Result:
    return pkgutil.resolve_name(STAGES[name])(machine, folder)


def main(names: list[str], device: str, out: Path) -> None:
    for name in names:
        if name not in STAGES:
            sys.exit(f"There is no stage {name!r}. The stages are: {', '.join(STAGES)}.")
    if device == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    stages = {name: partial(_import_and_run, name) for name in names or STAGES}
    errors = run_stages(stages, find_machine(device), out)
    print(f"{len(stages) - len(errors)} of {len(stages)} stages passed. Their files are in {out}.")
    if errors:
        sys.exit("\n".join(f"{name} failed: {error}" for name, error in errors.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="STAGE", help=", ".join(STAGES))
    parser.add_argument("--device", choices=["gpu", "cpu"], default="gpu")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "runs" / "gpu")
    main(**vars(parser.parse_args()))
