"""Each role in a Ray actor of its own."""

import sys
import time
from dataclasses import replace
from typing import Any

import ray

from headrace.core.errors import RunFailed
from headrace.core.messages import Checkpoint
from headrace.core.peers import Peers
from headrace.core.roles import ACTOR, EVALUATOR, LEARNER, kind_of
from headrace.envs.robots import menagerie
from headrace.launch.plan import Placement, Plan
from headrace.launch.runtime.ray import private_ray
from headrace.launch.runtime.ray.cluster import Cluster
from headrace.launch.runtime.ray.code_upload import CodeBundle
from headrace.launch.runtime.ray.worker import RayPeer, RayWorker
from headrace.system import processes

_TICK_SECONDS = 0.2
_HURRIED_TICK_SECONDS = 0.04


class RayRuntime:
    """The processes of `names` start at once, and get their roles when the plan is complete."""

    def __init__(self, placement: Placement, cluster: Cluster | None, names: list[str]) -> None:
        self._placement, self._cluster = placement, cluster
        self.peers = Peers()
        self._handles: dict[str, Any] = {}
        self._learner_plan: Plan | None = None  # of a learner that has begun ahead of its `launch`
        for name in names:
            self._spawn(name)

    def _spawn(self, name: str) -> bool:
        options = self._cluster.place(name) if self._cluster else {"num_cpus": 0}
        if options is None:
            return False
        placement, variables = self._placement, processes.cpu_only(threads=1)
        if name == LEARNER:
            variables = processes.for_learner(placement.device, placement.learner_threads)
        if checkout := menagerie.named_checkout():
            variables[menagerie.VARIABLE] = str(checkout)
        host: Any = type(f"headrace-{name}", (RayWorker,), {})  # Ray shows the class's name in `ps`
        remote = ray.remote(max_restarts=0, max_task_retries=0, **options)
        self._handles[name] = remote(host).remote(name, variables, sys.path)
        return True

    def begin_learner(self, plan: Plan, initial_state: Checkpoint | None) -> None:
        """Let the first learner compile ahead of its `launch`. It does not read `plan.engine`.

        One that has begun on another plan is replaced.
        """
        plan = replace(
            plan, env_info=plan.env_info._replace(origin=None)
        )  # every edit changes that
        if plan == self._learner_plan or LEARNER not in self._handles:
            return
        if self._learner_plan:
            self.end(LEARNER)
            self._spawn(LEARNER)
        self._handles[LEARNER].begin.remote(plan.first_incarnation, plan, None, initial_state)
        self._learner_plan = plan

    def follow(self, plan: Plan, bundle: CodeBundle | None) -> None:
        self._plan, self._bundle = ray.put(plan), ray.put(bundle)

    def launch(self, name: str, start: int, initial_state: Checkpoint | None) -> bool:
        if not (name in self._handles or self._spawn(name)):
            return False
        bundle = self._bundle if kind_of(name) in (ACTOR, EVALUATOR) else None
        if name == LEARNER and self._learner_plan:
            self._learner_plan = None
        else:
            self._handles[name].begin.remote(start, self._plan, bundle, initial_state)
        self.peers.link(name, RayPeer(self._handles[name], start))
        return True

    def link(self, name: str, other: str) -> None:
        self._handles[name].link.remote(other, self.peers.incarnation(other), self._handles[other])

    def unlink(self, name: str, other: str) -> None:
        self._handles[name].unlink.remote(other)

    def end(self, name: str, was_lost: bool = False) -> None:
        self.peers.unlink(name)
        handle = self._handles.pop(name)
        if self._cluster:
            self._cluster.release(name, was_lost)
        if not private_ray.dead_daemon():  # else it would wait a minute for an answer
            ray.kill(handle)

    def where(self, name: str) -> str | None:
        return self._cluster.address_of(name) if self._cluster else None

    def misplaced(self) -> str | None:
        return self._cluster.misplaced() if self._cluster else None

    def request(self, more_cores: int) -> None:
        if self._cluster:
            self._cluster.request(more_cores)

    def advance(self, hurried: bool) -> None:
        time.sleep(_HURRIED_TICK_SECONDS if hurried else _TICK_SECONDS)
        if self._cluster:
            self._cluster.poll()
        if daemon := private_ray.dead_daemon():
            raise RunFailed(f"Ray's {daemon} has died. Was the machine short of memory?")

    def close(self) -> None:
        for name in list(self._handles):
            self.end(name)
