"""MuJoCo Playground's envs, on MJX's JAX implementation."""

import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import filelock
import mujoco
from flax.traverse_util import flatten_dict
from mujoco_playground import dm_control_suite, registry
from mujoco_playground._src import mjx_env

from headrace.core.errors import BadInput, suggestion

MENAGERIE_URL = "https://github.com/google-deepmind/mujoco_menagerie.git"
_FETCH_SECONDS = 1800


def load(name: str, /, **overrides: Any) -> Any:
    names = {known.lower(): known for known in registry.ALL_ENVS}
    if name.lower() not in names:
        hint = suggestion(name, names.values())
        raise BadInput(f"env: Playground has no {name!r}.{hint} `headrace envs` lists them.")
    name = names[name.lower()]
    if name not in dm_control_suite.ALL_ENVS:
        fetch_assets(Path(mjx_env.MENAGERIE_PATH), MENAGERIE_URL, mjx_env.MENAGERIE_COMMIT_SHA)
    if not hasattr(mujoco.MjSpec, "find_body"):
        # Playground's reachers compare versions as text, and so take MuJoCo 3.17 to be before 3.3.
        mujoco.MjSpec.find_body = mujoco.MjSpec.body
    return registry.load(name, config_overrides={"impl": "jax"} | flatten_dict(overrides, sep="."))


def fetch_assets(folder: Path, url: str, commit: str) -> None:
    """Once a node. Playground's own fetch takes no lock, and takes a half-made folder as done."""
    if folder.exists():
        return
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder.with_suffix(".lock"), timeout=_FETCH_SECONDS):
            if not folder.exists():
                with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                    draft = Path(scratch, "draft")
                    draft.mkdir()
                    _git(draft, "init")
                    _git(draft, "fetch", "--depth=1", url, commit)
                    _git(draft, "checkout", "FETCH_HEAD")
                    draft.rename(folder)
    except (OSError, subprocess.SubprocessError) as error:
        cause = (getattr(error, "stderr", None) or str(error)).strip().splitlines()[0]
        raise BadInput(
            f"env: MuJoCo Menagerie's robot models could not be fetched ({cause}). On a machine "
            f"with git and a network, run `git clone {url}` and `git checkout {commit}` in it, "
            f"then copy that folder to {shlex.quote(str(folder))} on each node."
        ) from None


def _git(folder: Path, *arguments: str) -> None:
    subprocess.run(
        ["git", *arguments],
        cwd=folder,
        check=True,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_FETCH_SECONDS,
    )
