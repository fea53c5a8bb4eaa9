"""Runs the libraries that Headrace is compared with, each in a virtual environment of its own.

The environments are kept under runs/peers, and the scripts in benchmarks/peers run in them. A
script takes its settings as one JSON argument, and answers with lines of JSON on its stdout.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from common.runs import CHECKOUT

SCRIPTS = CHECKOUT / "benchmarks" / "peers"
ENVIRONMENTS = CHECKOUT / "runs" / "peers"

_BRAX = "brax==0.14.2 mujoco==3.17.0 mujoco-mjx==3.17.0"
PACKAGES = {
    "brax": f"{_BRAX} jax==0.12.2",
    "brax-gpu": f"{_BRAX} jax[cuda12]==0.12.2",
    "sbx": "sbx-rl==0.28.0 jax==0.11.2 gymnasium==1.4.0 torch==2.16.0",
    "sb3": "stable-baselines3==2.9.2 torch==2.16.0",
    "cpprb": "cpprb==11.0.0",
    "envpool": "envpool==1.2.7",
    "flashbax": "flashbax==0.1.3 jax==0.12.2",
    "reverb": "dm-reverb[tensorflow]==0.14.0",
}
_OLDER_PYTHONS = {"reverb": "3.11"}  # the newest that its last release is built for

Message = dict[str, Any]  # a JSON object


def install(name: str) -> Path:
    """Installs the peer unless it is there, and returns its Python interpreter."""
    folder = ENVIRONMENTS / name
    interpreter = folder / "bin" / "python"
    record = folder / "installed"
    if record.exists() and record.read_text() == PACKAGES[name]:
        return interpreter
    _uv("venv", "-q", "--clear", "--python", _OLDER_PYTHONS.get(name, sys.executable), folder)
    packages = PACKAGES[name].split()
    _uv("pip", "install", "-q", "--compile-bytecode", "--python", interpreter, *packages)
    record.write_text(PACKAGES[name])
    return interpreter


def _uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", *arguments], check=True)


class Connection:
    """The pipes to a running script."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process
        self.pid = process.pid

    def __iter__(self) -> Iterator[Message]:
        """The script's answers, up to its exit. Libraries print too, so other lines are skipped."""
        assert self._process.stdout is not None
        for line in self._process.stdout:
            if line.startswith("{"):
                yield json.loads(line)
        if self._process.wait():
            raise subprocess.CalledProcessError(self._process.returncode, self._process.args)

    def resume(self) -> None:
        """Tells a script that waits after an answer to take its next turn."""
        print(file=self._process.stdin, flush=True)


def running(
    name: str, script: str, settings: Mapping[str, object], **variables: str
) -> AbstractContextManager[Connection]:
    """Runs a script in the named peer's environment, and kills it when the context ends."""
    return running_in(install(name), script, settings, **variables)


@contextmanager
def running_in(
    interpreter: Path, script: str, settings: Mapping[str, object], **variables: str
) -> Iterator[Connection]:
    """Runs a script with this Python, and kills it when the context ends."""
    command = [str(interpreter), str(SCRIPTS / script), json.dumps(settings)]
    with subprocess.Popen(
        command,
        env=os.environ | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Connection(process)
        finally:
            process.kill()


def ask(name: str, script: str, settings: Mapping[str, object], **variables: str) -> Message:
    """Runs a script to its end, and returns its one answer."""
    with running(name, script, settings, **variables) as connection:
        [answer] = connection
    return answer
