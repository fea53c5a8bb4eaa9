"""Each role in a Ray actor of its own."""

import importlib
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

import ray

from headrace.core.errors import BadInput, RunFailed
from headrace.core.loop import Loop
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, Peers, Role
from headrace.launch import assembly, processes
from headrace.launch.plan import Placement, Plan
from headrace.launch.shipping import Parcel

_TICK_SECONDS = 0.2
_HEAVY_IMPORTS = {LEARNER: "headrace.agents", ACTOR: "headrace.agents", EVALUATOR: "jax"}


class _RayPeer:
    def __init__(self, handle: Any, on_reply: Callable[..., None] | None = None) -> None:
        self._handle, self._on_reply = handle, on_reply

    def call(self, method: str, *args: Any) -> Future[Any]:
        future = self._handle.call.remote(method, *args).future()
        if self._on_reply:
            future.add_done_callback(self._on_reply)
        return future


class Host:
    """Ray's thread answers calls while a loop of our own builds the role and then steps it."""

    def __init__(self, name: str, variables: dict[str, str], path: list[str]) -> None:
        os.environ.update(variables | processes.xla_cache())
        sys.path += [entry for entry in path if entry not in sys.path]
        self._name, self._peers = name, Peers()
        self._role: Role | None = None
        self._loop = Loop(self._step, name)
        if module := _HEAVY_IMPORTS.get(name.partition("-")[0]):
            importlib.import_module(module)  # while the kernels are still being compiled

    def start(self, plan: Plan, parcel: Parcel | None, handles: dict[str, Any]) -> None:
        self._peers.replace({name: _RayPeer(h, self._loop.wake) for name, h in handles.items()})
        self._plan, self._parcel = plan, parcel
        self._loop.start()

    def _step(self) -> bool:
        if self._role is None:
            plan = self._plan
            if self._parcel is not None:
                # In Ray's session folder, so that it goes when Ray's own files do.
                node: Any = ray._private.worker.global_worker.node
                session = node.get_session_dir_path()
                scratch = Path(tempfile.mkdtemp(prefix="headrace-env-", dir=session))
                plan = replace(plan, settings=self._parcel.unpack(plan.settings, scratch))
            self._role = assembly.build(self._name, plan, self._peers)
        return self._role.step()

    def call(self, method: str, *args: Any) -> Any:
        if method == "status":  # the other methods still answer, so that the policy can be saved
            try:
                self._loop.raise_if_failed()
            except (RunFailed, BadInput) as error:  # these already say all that is of use
                raise RunFailed(str(error)) from None
            except BaseException:
                raise RunFailed(f"{self._name} failed:\n{traceback.format_exc()}") from None
            return None if self._role is None else self._role.status()
        result = getattr(self._role, method)(*args)
        self._loop.wake()
        return result


class RayStage:
    """The processes start at once. `start` gives them their roles when the plan is complete."""

    def __init__(self, placement: Placement, shared_cluster: bool) -> None:
        self._handles = {}
        for name in placement.roles:
            variables = processes.cpu_only(threads=1)
            if name == LEARNER:
                variables = processes.for_learner(placement.device, placement.learner_threads)
            host: Any = type(f"headrace-{name}", (Host,), {})  # Ray shows the class's name in `ps`
            remote = ray.remote(
                max_restarts=0,
                max_task_retries=0,
                num_cpus=int(shared_cluster and name.startswith(ACTOR)),
                num_gpus=int(shared_cluster and name == LEARNER and placement.device == "gpu"),
            )
            self._handles[name] = remote(host).remote(name, variables, sys.path)
        self.peers = Peers({name: _RayPeer(handle) for name, handle in self._handles.items()})

    def start(self, plan: Plan, parcel: Parcel | None) -> None:
        stored_plan, stored_parcel = ray.put(plan), ray.put(parcel)
        for name, handle in self._handles.items():
            steps_envs = name.startswith((ACTOR, EVALUATOR))
            handle.start.remote(stored_plan, stored_parcel if steps_envs else None, self._handles)

    def advance(self) -> None:
        time.sleep(_TICK_SECONDS)

    def close(self) -> None:
        for handle in self._handles.values():
            ray.kill(handle)
