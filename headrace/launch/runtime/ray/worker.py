"""The process of one role on Ray."""

import gc
import importlib
import os
import sys
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from headrace.core.errors import BadInput, Crashed, RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers
from headrace.core.roles import LEARNER, Role
from headrace.core.status import Pace, RoleStatus
from headrace.envs import compat
from headrace.envs.robots import menagerie
from headrace.launch.plan import Plan
from headrace.launch.runtime import assembly
from headrace.launch.runtime.ray.code_upload import CodeBundle
from headrace.launch.runtime.xla_cache import xla_cache
from headrace.system.gc import gc_paused
from headrace.system.loop import Loop
from headrace.system.stopwatch import WakingClock

_LONGEST_GAP_SECONDS = 10.0  # the driver asks for a status at least once a second
_INLINE_BYTES = 100_000  # Ray copies a larger argument into its store for each call


class RayPeer:
    def __init__(
        self, handle: Any, start: int, on_reply: Callable[..., None] | None = None
    ) -> None:
        self.handle, self.incarnation, self._on_reply = handle, start, on_reply

    def send(self, method: str, *args: Any) -> Future[Any]:
        future = self.handle.call.remote(method, *args).future()
        if self._on_reply:
            future.add_done_callback(self._on_reply)
        return future


class RayPeers(Peers):
    def share(self, value: Any, size: int) -> Any:
        """A node then fetches it once for all its actors."""
        return ray.put(value) if size > _INLINE_BYTES else value


class RayWorker:
    """Ray's thread answers calls while a loop of our own builds the role and then steps it."""

    def __init__(self, name: str, variables: dict[str, str], path: list[str]) -> None:
        if menagerie.named_checkout():  # a node may keep its own elsewhere than the driver's
            variables.pop(menagerie.VARIABLE, None)
        os.environ.update(variables | xla_cache())
        compat.hide_warp()
        sys.path += [entry for entry in path if entry not in sys.path]
        self._name, self._peers = name, RayPeers()
        self._role: Role | None = None
        self._loop = Loop(self._step, name)
        self._failed_call: Exception | None = None
        self._clock = WakingClock(_LONGEST_GAP_SECONDS)
        self._stepping_since: float | None = None
        self._longest_step, self._is_warm = 0.0, False
        with gc_paused():
            if name == LEARNER:  # while the kernels are still being compiled
                importlib.import_module("headrace.agents")
            gc.freeze()  # modules last as long as the process

    def begin(
        self, start: int, plan: Plan, bundle: CodeBundle | None, initial_state: Checkpoint | None
    ) -> None:
        self._orders = start, plan, bundle, initial_state
        self._loop.start()

    def link(self, name: str, start: int, handle: Any) -> None:
        self._peers.link(name, RayPeer(handle, start, self._loop.wake))
        self._loop.wake()

    def unlink(self, name: str) -> None:
        self._peers.unlink(name)
        self._loop.wake()

    def _build(self) -> Role:
        start, plan, bundle, initial_state = self._orders
        del self._orders  # they pin their messages in Ray's store
        if bundle is not None:
            # In Ray's session folder, so that it goes when Ray's own files do.
            node: Any = ray._private.worker.global_worker.node
            scratch = tempfile.mkdtemp(prefix="headrace-env-", dir=node.get_session_dir_path())
            plan = replace(plan, settings=bundle.unpack(plan.settings, Path(scratch)))
        return assembly.build(self._name, start, plan, self._peers, initial_state)

    def _step(self) -> bool:
        if self._role is None:
            with gc_paused():
                self._role = self._build()
        self._stepping_since = self._clock.now()
        has_worked = self._role.step()
        if self._is_warm:  # the first piece of work includes its compile
            self._longest_step = max(self._longest_step, self._clock.now() - self._stepping_since)
        self._stepping_since, self._is_warm = None, self._is_warm or has_worked
        return has_worked

    def call(self, method: str, *args: Any) -> Any:
        if method == "status":
            return self._status()
        try:  # a role that has failed still answers, so that its state can be saved
            return getattr(self._role, method)(*args)
        except Exception as error:  # most callers never look at the reply
            self._failed_call = self._failed_call or error
            raise
        finally:
            self._loop.wake()

    def _status(self) -> RoleStatus | None:
        try:
            self._loop.raise_if_failed()
            if self._failed_call:
                raise self._failed_call
        except RunFailed as verdict:
            raise RunFailed(str(verdict)) from None
        except BadInput as error:  # it already holds the user's part of the traceback
            raise Crashed(str(error)) from None
        except BaseException:
            raise Crashed(traceback.format_exc().rstrip()) from None
        if self._role is None:
            return None
        since = self._stepping_since
        step_seconds = 0.0 if since is None else self._clock.now() - since
        pace = Pace(self._role.done, step_seconds, self._longest_step)
        return replace(self._role.status(), pace=pace)
