"""Every patch that Headrace makes to another library for the sake of envs.

These hold only inside `patched()`, while an env's code is imported, made or traced:

- `jnp.clip` takes its old keywords, `a_min` and `a_max`.
- MJX takes `impl="warp"` as `impl="jax"`.
- Brax's and MuJoCo's deprecation notices are silenced.

These last for the rest of the process:

- Playground gets its robot models through `Menagerie`, and `MjSpec` gets its old `find_body`.
- After `hide_warp()`, MJX is imported without Warp.

Importing this module imports none of those libraries.
"""

import functools
import importlib.abc
import importlib.machinery
import io
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any

from headrace.core.errors import BadInput
from headrace.envs.robots.menagerie import Menagerie

_CLIP_KEYWORDS = {"a_min": "min", "a_max": "max"}
_MJX_FUNCTIONS_WITH_IMPL = ("put_model", "make_data", "put_data")
_PLAYGROUND_BASE = "mujoco_playground._src.mjx_env"


class _SharedPatch:
    """A process-wide patch that is applied by its first user and undone by its last.

    It may be entered again while it is open, and from any thread. `_lock` guards the rest.
    """

    def __init__(self, patch: Callable[[], AbstractContextManager[None]]) -> None:
        self._patch = patch
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if self._users == 0:
                self._undo.enter_context(self._patch())
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


@contextmanager
def patched() -> Iterator[None]:
    """The context in which a JAX env's code is imported, made or traced."""
    with _library_patches:
        yield


def import_brax() -> None:
    """Imports Brax, and with it JAX and MuJoCo, in silence."""
    with redirect_stdout(io.StringIO()):  # MJX says so when it has no Warp
        import brax  # noqa: F401


@contextmanager
def _patch_libraries() -> Iterator[None]:
    import_brax()
    reveal_warp()
    _patch_playground_when_imported()
    with old_clip_keywords, _use_jax_for_warp(), _silence_notices():
        yield


_library_patches = _SharedPatch(_patch_libraries)


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Gives an attribute another value for a while."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


# JAX


def _patch_clip() -> AbstractContextManager[None]:
    """JAX has dropped the keywords `a_min` and `a_max`, which env libraries still pass.

    Brax's fluid forces, and so `swimmer`, and two of Playground's hand and arm tasks need them.
    """
    import jax.numpy as jnp

    clip = jnp.clip

    @functools.wraps(clip)
    def lenient_clip(*arguments: Any, **keywords: Any) -> Any:
        renamed = {_CLIP_KEYWORDS.get(name, name): value for name, value in keywords.items()}
        return clip(*arguments, **renamed)

    return replaced(jnp, "clip", lenient_clip)


old_clip_keywords = _SharedPatch(_patch_clip)  # cheap enough to enter at every step


# MJX's Warp implementation, whose physics cannot be traced


def hide_warp() -> None:
    """Makes `import warp` fail until `reveal_warp`, which saves seconds of MJX's import.

    MJX then has no Warp for good, so this is only for a process that is Headrace's own.
    """
    sys.modules.setdefault("warp", None)  # type: ignore[arg-type]


def reveal_warp() -> None:
    """Lets a user's code import Warp again."""
    if sys.modules.get("warp") is None:
        sys.modules.pop("warp", None)


def refuse_warp_model(env: object, name: str) -> None:
    """Raises `BadInput` for an env whose model got onto Warp despite `patched`."""
    model = getattr(env, "mjx_model", None)
    if _is_warp(getattr(model, "impl", None)):
        raise BadInput(
            f"env: the model of {name} is on MJX's Warp implementation, which Headrace cannot "
            'run. Set impl="jax" in its config, or in its call of mjx.put_model.'
        )


@contextmanager
def _use_jax_for_warp() -> Iterator[None]:
    from mujoco import mjx

    with ExitStack() as stack:
        for name in _MJX_FUNCTIONS_WITH_IMPL:
            stack.enter_context(replaced(mjx, name, _on_jax(getattr(mjx, name))))
        yield


def _on_jax(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if _is_warp(keywords.get("impl")):
            keywords["impl"] = "jax"
        return function(*arguments, **keywords)

    return call


def _is_warp(impl: object) -> bool:
    return getattr(impl, "value", impl) == "warp"  # MJX's enum, or its text


# Brax and MuJoCo


@contextmanager
def _silence_notices() -> Iterator[None]:
    """Brax and MuJoCo warn of deprecations that a user can do nothing about."""
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(warnings.warn)  # else it also writes MUJOCO_LOG.TXT
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Brax System|JAXopt|.*'settotalmass' is deprecated")
            warnings.filterwarnings("ignore", "np.append converted", module=r"mujoco\.mjx")
            yield
    finally:
        mujoco.set_mju_user_warning(previous)


# Playground


def _patch_playground_when_imported() -> None:
    """Patches Playground now if it has been imported, and else as soon as it is.

    Importing it just in case would slow every other env, since it imports PyTorch where it can.
    """
    if _PLAYGROUND_BASE in sys.modules:
        _patch_playground(sys.modules[_PLAYGROUND_BASE])
    elif not any(isinstance(finder, _PlaygroundFinder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _PlaygroundFinder())


def _patch_playground(mjx_env: Any) -> None:
    import mujoco

    own_copy = Path(mjx_env.EXTERNAL_DEPS_PATH, "mujoco_menagerie")
    current = mjx_env.MENAGERIE_PATH
    if not isinstance(current, Menagerie) and Path(current) == own_copy:  # else the user set it
        mjx_env.MENAGERIE_PATH = Menagerie(own_copy, mjx_env.MENAGERIE_COMMIT_SHA)
    if not hasattr(mujoco.MjSpec, "find_body"):
        # Playground's reachers compare versions as text, and so take MuJoCo 3.17 to be before 3.3.
        mujoco.MjSpec.find_body = mujoco.MjSpec.body


class _PlaygroundFinder(importlib.abc.MetaPathFinder):
    """Has Playground's base module loaded by `_PlaygroundLoader`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != _PLAYGROUND_BASE:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _PlaygroundLoader(name, spec.origin)
        return spec


class _PlaygroundLoader(importlib.machinery.SourceFileLoader):
    """Patches Playground's base module once it has run."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _patch_playground(module)
