"""Finds an OpenGL that works with no display."""

import os
import subprocess
import sys
from functools import cache

from headrace.core.errors import BadInput

_INSTALL = {
    "egl": "EGL (apt-get install libegl1 libgl1 libgl1-mesa-dri)",
    "osmesa": "OSMesa (apt-get install libosmesa6)",
}
_TRIAL = "import mujoco; gl = mujoco.GLContext(8, 8); gl.make_current(); gl.free()"
_TRIAL_SECONDS = 120


def _candidates() -> list[str]:
    if (asked := os.environ.get("MUJOCO_GL", "").strip().lower()) in (*_INSTALL, "glfw", "cgl"):
        return [asked]
    if sys.platform != "linux":
        return ["cgl" if sys.platform == "darwin" else "glfw"]
    # NVIDIA's EGL ignores a request for software, and OSMesa has no other way.
    return ["osmesa", "egl"] if os.environ.get("LIBGL_ALWAYS_SOFTWARE") else ["egl", "osmesa"]


@cache
def _works(name: str) -> bool:
    """Tried in a child: a process can load only one of them, and a broken driver may crash it."""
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
    """MuJoCo's name for one that works. Call it before importing MuJoCo, which reads MUJOCO_GL."""
    name = next(filter(_works, _candidates()), None)
    if name:
        os.environ["MUJOCO_GL"] = name
    return name


def require() -> str:
    if name := choose():
        return name
    needed = " or ".join(_INSTALL.get(name, name) for name in _candidates())
    raise BadInput(
        f"out: a video needs OpenGL, and none would start. Install {needed}, or write a .html."
    )
