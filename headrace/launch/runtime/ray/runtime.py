"""Runs each role in a Ray actor of its own."""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ray
from ray.actor import ActorHandle

from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, kind_of
from headrace.envs.robots import menagerie
from headrace.launch.plan import Placement, Plan
from headrace.launch.runtime.ray import internals
from headrace.launch.runtime.ray.cluster import Cluster
from headrace.launch.runtime.ray.code_upload import CodeBundle
from headrace.launch.runtime.ray.peer import RayPeer
from headrace.launch.runtime.ray.worker import RayWorker
from headrace.system import processes
from headrace.system.gpus import NO_GPUS
from headrace.system.job_control import LONGEST_STOP_SECONDS, Followers

_TICK_SECONDS = 0.2
_HURRIED_TICK_SECONDS = 0.04


class RayRuntime:
    """A `Runtime` on the Ray that this process is connected to. `cluster` is None if it is private.

    The processes of `names` start at once, so that their imports overlap the env's compile. Call
    `set_plan` before the first `launch`. Ray's thread calls `on_reply` after each reply to `peers`.
    `daemons` are the processes of a private Ray.
    """

    def __init__(
        self,
        placement: Placement,
        cluster: Cluster | None,
        names: list[str],
        on_reply: Callable[[], object] | None = None,
        daemons: Followers | None = None,
    ) -> None:
        self.peers = Peers()
        self._placement = placement
        self._cluster = cluster
        self._on_reply = on_reply
        self._daemons = daemons
        self._handles: dict[str, ActorHandle] = {}
        self._early_plan: Plan | None = None  # of a learner that has begun ahead of its `launch`
        for name in names:
            self._spawn(name)

    def _spawn(self, name: str) -> bool:
        """Start the process of a role. False if no node has room for it."""
        options = self._cluster.place(name) if self._cluster else {"num_cpus": 0}
        if options is None:
            return False
        worker_class = type(f"headrace-{name}", (RayWorker,), {})  # Ray shows this name in `ps`
        actor_class: Any = ray.remote(max_restarts=0, max_task_retries=0, **options)(worker_class)
        self._handles[name] = actor_class.remote(name, self._variables(name), sys.path)
        return True

    def _variables(self, name: str) -> dict[str, str]:
        placement = self._placement
        if name == LEARNER:
            gpus = NO_GPUS if self._cluster else placement.gpus  # a cluster's Ray picks the cards
            variables = processes.for_learner(placement.device, placement.xla_threads, gpus)
        else:
            variables = processes.cpu_only(threads=1)
        if checkout := menagerie.named_checkout():
            variables[menagerie.VARIABLE] = str(checkout)
        return variables

    def begin_learner(
        self, plan: Plan, initial_state: Checkpoint | None, bundle: CodeBundle | None = None
    ) -> None:
        """Let the first learner compile ahead of its `launch`. It does not read `plan.engine`.

        A learner that has begun on another plan is replaced.
        """
        if not _runs_users_code(
            LEARNER, plan
        ):  # so it need not begin again after each edit of the env
            plan = replace(plan, env_info=replace(plan.env_info, origin=None))
            bundle = None
        if plan == self._early_plan or LEARNER not in self._handles:
            return
        if self._early_plan:
            self.end(LEARNER)
            self._spawn(LEARNER)
        self._handles[LEARNER].begin.remote(plan.first_incarnation, plan, bundle, initial_state)
        self._early_plan = plan

    def set_plan(self, plan: Plan, bundle: CodeBundle | None) -> None:
        """Set the plan that roles are built from, and the user's code for those that load it."""
        self._plan = plan
        self._plan_ref = ray.put(plan)
        self._bundle_ref = ray.put(bundle)

    def launch(self, name: str, incarnation: int, initial_state: Checkpoint | None) -> bool:
        if name not in self._handles and not self._spawn(name):
            return False
        handle = self._handles[name]
        if name == LEARNER and self._early_plan:
            self._early_plan = None  # it has begun already
        else:
            bundle = self._bundle_ref if _runs_users_code(name, self._plan) else None
            handle.begin.remote(incarnation, self._plan_ref, bundle, initial_state)
        self.peers.link(name, RayPeer(handle, incarnation, self._on_reply))
        return True

    def handle(self, name: str) -> ActorHandle:
        """The role's `RayWorker`, for a benchmark that links it to processes of its own."""
        return self._handles[name]

    def link(self, name: str, other: str) -> None:
        self._handles[name].link.remote(other, self.peers.incarnation(other), self._handles[other])

    def unlink(self, name: str, other: str) -> None:
        self._handles[name].unlink.remote(other)

    def end(self, name: str, was_lost: bool = False) -> None:
        self.peers.unlink(name)
        handle = self._handles.pop(name)
        if self._cluster:
            self._cluster.release(name, was_lost)
        if not internals.dead_daemon():  # else it would wait a minute for an answer
            ray.kill(handle)

    def where(self, name: str) -> str | None:
        return self._cluster.address_of(name) if self._cluster else None

    def actor_to_move(self) -> str | None:
        return self._cluster.actor_to_move() if self._cluster else None

    def request_cores(self, more_cores: int) -> None:
        if self._cluster:
            self._cluster.request_cores(more_cores)

    def advance(self, hurried: bool) -> None:
        """Sleep while the roles work. Raises `RunFailed` if Ray itself has died or stopped."""
        time.sleep(_HURRIED_TICK_SECONDS if hurried else _TICK_SECONDS)
        if self._cluster:
            self._cluster.poll()
        if daemon := internals.dead_daemon():
            raise RunFailed(f"Ray's {daemon} has died. Was the machine short of memory?")
        if self._daemons and (daemon := self._daemons.take_woken()):
            raise RunFailed(
                f"Ray's {daemon} was stopped by a signal for over {LONGEST_STOP_SECONDS:g} s. To "
                "pause a run, press Ctrl-Z or stop the command's own process."
            )

    def close(self) -> None:
        for name in list(self._handles):
            self.end(name)


def _runs_users_code(name: str, plan: Plan) -> bool:
    if name == LEARNER:
        return plan.learner_runs_users_code
    return kind_of(name) in (ACTOR, EVALUATOR)
