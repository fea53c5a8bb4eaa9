"""Finds an OpenGL that works with no display."""

import os
import subprocess
import sys
from functools import cache

from headrace.core.errors import BadInput

_HOW_TO_INSTALL = {
    "egl": "EGL (apt-get install libegl1 libgl1 libgl1-mesa-dri)",
    "osmesa": "OSMesa (apt-get install libosmesa6)",
}
_KNOWN = ("egl", "osmesa", "glfw", "cgl")
_TRIAL = "import mujoco; gl = mujoco.GLContext(8, 8); gl.make_current(); gl.free()"
_TRIAL_SECONDS = 120


def _names_to_try() -> list[str]:
    asked = os.environ.get("MUJOCO_GL", "").strip().lower()
    if asked in _KNOWN:
        return [asked]
    if sys.platform == "darwin":
        return ["cgl"]
    if sys.platform != "linux":
        return ["glfw"]
    if os.environ.get("LIBGL_ALWAYS_SOFTWARE"):
        # NVIDIA's EGL ignores a request for software, and OSMesa always draws in software.
        return ["osmesa", "egl"]
    return ["egl", "osmesa"]


@cache
def can_start(name: str) -> bool:
    """Tries an OpenGL in a child: a process can load only one, and a broken driver may crash it."""
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL],
            env=os.environ | {"MUJOCO_GL": name},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TRIAL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return trial.returncode == 0


def choose() -> str | None:
    """Sets MUJOCO_GL to an OpenGL that works, and returns its name, or None if there is none.

    Call it before importing MuJoCo, which reads that variable.
    """
    for name in _names_to_try():
        if can_start(name):
            os.environ["MUJOCO_GL"] = name
            return name
    return None


def require() -> str:
    """Like `choose`, but raises `BadInput`, with what to install, if no OpenGL works."""
    if working := choose():
        return working
    needed = " or ".join(_HOW_TO_INSTALL.get(name, name) for name in _names_to_try())
    raise BadInput(
        f"out: a video needs OpenGL, and none would start. Install {needed}, or write a .html."
    )
