"""Other libraries, each in a virtual environment of its own, under runs/peers.

The scripts in peers/ run there. Each takes its settings as one JSON argument, and answers with
lines of JSON on its standard output.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from uv import find_uv_bin

HERE = Path(__file__).parent
HOMES = HERE.parent / "runs" / "peers"

_BRAX = "brax==0.14.2 mujoco==3.17.0 mujoco-mjx==3.17.0"
PACKAGES = {
    "brax": f"{_BRAX} jax==0.10.2",
    "brax-gpu": f"{_BRAX} jax[cuda12]==0.10.2",
    "sbx": "sbx-rl==0.28.0 jax==0.10.2 gymnasium==1.4.0 torch==2.13.0",
    "sb3": "stable-baselines3==2.9.2 torch==2.13.0",
    "cpprb": "cpprb==11.0.0",
    "envpool": "envpool==1.2.5",
    "flashbax": "flashbax==0.1.3 jax==0.10.2",
    "reverb": "dm-reverb[tensorflow]==0.14.0",  # its last release needs Python 3.11
}


def python(name: str) -> Path:
    """The peer's interpreter. The first call installs the peer."""
    home, uv = HOMES / name, find_uv_bin()
    interpreter, installed = home / "bin" / "python", home / "installed"
    if not installed.exists() or installed.read_text() != PACKAGES[name]:
        subprocess.run([uv, "venv", "-q", "--clear", "--python", sys.executable, home], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", interpreter]
        subprocess.run([*install, *PACKAGES[name].split()], check=True)
        installed.write_text(PACKAGES[name])
    return interpreter


class Conversation:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """What the script says, up to its exit. Libraries print too, so other lines are skipped."""
        for line in self._process.stdout:
            if line.startswith("{"):
                yield json.loads(line)
        if self._process.wait():
            raise subprocess.CalledProcessError(self._process.returncode, self._process.args)

    def go_on(self) -> None:
        print(file=self._process.stdin, flush=True)


@contextmanager
def running(name: str, script: str, settings: Any, **variables: str) -> Iterator[Conversation]:
    command = [python(name), HERE / "peers" / script, json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | variables, **pipes) as process:
        try:
            yield Conversation(process)
        finally:
            process.kill()


def ask(name: str, script: str, settings: Any, **variables: str) -> dict[str, Any]:
    """The one answer of a script."""
    with running(name, script, settings, **variables) as conversation:
        [answer] = conversation
    return answer
