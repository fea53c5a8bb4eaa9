"""The process of one role on Ray."""

import gc
import importlib
import math
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ray.actor import ActorHandle

from headrace.core.errors import BadInput, Crashed, RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.roles import LEARNER, Role
from headrace.core.status import Pace, RoleStatus
from headrace.envs import compat
from headrace.envs.robots import menagerie
from headrace.launch.plan import Plan
from headrace.launch.runtime import assembly
from headrace.launch.runtime.ray import internals
from headrace.launch.runtime.ray.code_upload import CodeBundle
from headrace.launch.runtime.ray.peer import RayPeer, RayPeers
from headrace.launch.runtime.xla_cache import xla_cache
from headrace.system import malloc
from headrace.system.gc import gc_paused
from headrace.system.loop import Loop
from headrace.system.stopwatch import Clock, WakingClock

UNWATCHED_SECONDS = 10.0  # the driver asks for a status at least once a second


class RoleRunner:
    """Builds a role and then steps it, times the steps, and reports the role's first failure.

    The role pauses while the driver does not ask for its status, since nothing is saved then. That
    is how a stopped driver pauses the roles on other machines.

    The thread of `loop` calls `step`, and writes the role and the timings. Ray's thread calls
    `call` and `status`, only reads those, and writes `_asked_at`.
    """

    def __init__(self, name: str, build: Callable[[], Role], clock: Clock) -> None:
        self.loop = Loop(self.step, name)
        self._build = build
        self._clock = clock
        self._role: Role | None = None
        self._call_error: Exception | None = None
        self._asked_at = math.inf  # when the driver last asked for the status
        self._step_started_at: float | None = None  # None between steps
        self._longest_step_seconds = 0.0
        self._is_warm = False  # the role's first piece of work, with its compile, is done

    def step(self) -> bool:
        """Step the role, after building it if need be. False if it had no work."""
        if self._role is None:
            with gc_paused():
                self._role = self._build()
        now = self._clock()
        if now > self._asked_at + UNWATCHED_SECONDS:
            return False
        self._step_started_at = now
        has_worked = self._role.step()
        if self._is_warm:
            seconds = self._clock() - self._step_started_at
            self._longest_step_seconds = max(self._longest_step_seconds, seconds)
        self._step_started_at = None
        if has_worked:
            self._is_warm = True
        return has_worked

    def call(self, method: str, *args: Any) -> Any:
        """Call a method of the role. One that has failed still answers, so that it can be saved."""
        try:
            return getattr(self._role, method)(*args)
        except Exception as error:  # most callers never look at the reply, so `status` reports it
            if self._call_error is None:
                self._call_error = error
            raise
        finally:
            self.loop.wake()

    def status(self) -> RoleStatus | None:
        """The role's status with its pace, or None while it is being built.

        Raises `RunFailed` or `Crashed` once a step or a call has failed.
        """
        self._asked_at = self._clock()
        try:
            self.loop.raise_if_failed()
            if self._call_error:
                raise self._call_error
            return self._paced_status()
        except RunFailed as error:
            raise RunFailed(str(error)) from None
        except BadInput as error:  # it already holds the user's part of the traceback
            raise Crashed(str(error)) from None
        except BaseException:
            raise Crashed(traceback.format_exc().rstrip()) from None

    def _paced_status(self) -> RoleStatus | None:
        if self._role is None:
            return None
        started_at = self._step_started_at
        step_seconds = 0.0 if started_at is None else self._clock() - started_at
        pace = Pace(self._role.work_count, step_seconds, self._longest_step_seconds)
        return replace(self._role.status(), pace=pace)


class _RoleProxy:
    """A role as other processes see it: the runner answers `status`, and the role all else."""

    def __init__(self, runner: RoleRunner) -> None:
        self._runner = runner

    def status(self) -> RoleStatus | None:
        return self._runner.status()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._runner.call, method)


class _BuildArguments(NamedTuple):
    incarnation: int
    plan: Plan
    bundle: CodeBundle | None
    initial_state: Checkpoint | None


class RayWorker:
    """The Ray actor that holds one role. Its process starts before the plan is known.

    Ray's thread calls the public methods. The runner's thread calls `_build`, after `begin`.
    """

    def __init__(self, name: str, variables: dict[str, str], import_path: list[str]) -> None:
        _prepare_process(name, variables, import_path)
        self._name = name
        self._peers = RayPeers()
        self._runner = RoleRunner(name, self._build, WakingClock().now)
        self._proxy = _RoleProxy(self._runner)

    def begin(
        self,
        incarnation: int,
        plan: Plan,
        bundle: CodeBundle | None,
        initial_state: Checkpoint | None,
    ) -> None:
        """Start to build the role, and return at once."""
        self._arguments = _BuildArguments(incarnation, plan, bundle, initial_state)
        self._runner.loop.start()

    def link(self, name: str, incarnation: int, handle: ActorHandle) -> None:
        self._peers.link(name, RayPeer(handle, incarnation, self._runner.loop.wake))
        self._runner.loop.wake()

    def unlink(self, name: str) -> None:
        self._peers.unlink(name)
        self._runner.loop.wake()

    def call(self, method: str, *args: Any) -> Any:
        """Answer a `RayPeer`."""
        return getattr(self._proxy, method)(*args)

    def _build(self) -> Role:
        incarnation, plan, bundle, initial_state = self._arguments
        del self._arguments  # they pin their messages in Ray's store
        if bundle is not None:
            # In Ray's session folder, so that it goes when Ray's own files do.
            scratch = tempfile.mkdtemp(prefix="headrace-env-", dir=internals.session_folder())
            plan = replace(plan, settings=bundle.unpack(plan.settings, Path(scratch)))
        return assembly.build(self._name, incarnation, plan, self._peers, initial_state)


def _prepare_process(name: str, variables: dict[str, str], import_path: list[str]) -> None:
    """Take on the driver's variables and import path, before anything loads JAX."""
    if menagerie.named_checkout():  # a node may keep its own elsewhere than the driver's
        variables.pop(menagerie.VARIABLE, None)
    os.environ.update(variables | xla_cache())
    compat.hide_warp()
    if name == LEARNER:
        malloc.keep_freed_memory()
    sys.path += [entry for entry in import_path if entry not in sys.path]
    with gc_paused():
        if name == LEARNER:  # it loads JAX and flax while the kernels are still being compiled
            importlib.import_module("headrace.agents.parts")
        gc.freeze()  # modules last as long as the process
