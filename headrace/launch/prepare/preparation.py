"""All that can refuse a run's settings. It writes no run folder.

It starts Ray only for an env that has loaded before, and with settings that fit what it was then.
"""

import math
import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.envs import sources
from headrace.envs.engines.engine import Engine
from headrace.launch import deadlines
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare import last_env_info, preflight, sizing, warm_start
from headrace.launch.prepare.preflight import Inspection
from headrace.launch.prepare.resume import StoredRun
from headrace.launch.runtime.ray import code_upload, private_ray
from headrace.launch.runtime.ray.private_runtime import PrivateRuntime
from headrace.monitor import wandb_log
from headrace.monitor.display import Display
from headrace.runs import folder
from headrace.system import machine
from headrace.system.processes import environment, for_learner
from headrace.system.signals import Signals

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.cluster import Cluster

_POLL_SECONDS = 0.1
_QUIET_SECONDS = 5.0  # off a terminal, a build that takes longer prints its phases

Planner = Callable[[Settings, EnvInfo, Placement], Plan]


class Preparation:
    """What it opens stays open on `stack`. The kernels go on compiling in the background.

    A run that has only a share of this machine is given that as `host`.
    With a `planner`, Ray and the learner may start while the env loads.
    """

    def __init__(
        self,
        overrides: Mapping[str, Any],
        signals: Signals,
        display: Display,
        stack: ExitStack,
        host: machine.Machine | None = None,
        stored_run: StoredRun | None = None,
        shared: Inspection | None = None,
        planner: Planner | None = None,
    ) -> None:
        self._signals, self._display, self.stored_run = signals, display, stored_run
        if stored_run:
            stored_run.refuse_missing_env()
            stored_run.load()
        self.resumed = self.initial_state = stored_run.checkpoint if stored_run else None
        overrides = dict(overrides)
        if not self.resumed:
            overrides, self.initial_state = warm_start.load(overrides)
        asked = sources.locate(Settings(**overrides))
        overrides |= {name: getattr(asked, name) for name in ("env", "backend", "randomize")}
        if asked.out and not stored_run:
            folder.refuse_if_taken(asked.out)
        if asked.wandb:
            wandb_log.require(asked.wandb)
        self.address = asked.address or private_ray.job_address()
        self.joins = not asked.in_process and bool(self.address or private_ray.already_connected())
        if self.joins:
            host = stack.enter_context(private_ray.joined(self.address))
        self.host = host or machine.local(wants_gpu=asked.device != "cpu")
        sizing.refuse_too_many_actors(asked, self.host)
        if (
            stored_run
            and "precision" not in stored_run.given
            and not sizing.takes_gpu(asked, self.host)
        ):
            overrides["precision"] = "float32"
        device = sizing.device(Settings(**overrides), self.host)
        settings = loader.with_preset(overrides, device)
        self.unread = loader.unread(
            {k: v for k, v in overrides.items() if v is not None}, asked.algo
        )

        if settings.in_process and device == "gpu":
            stack.enter_context(environment(for_learner(device, self.host.cores)))
        self._patience = deadlines.outside_training(settings)
        self._phase = "starting the env's process"
        self._inspected = settings
        self.preflight = preflight.begin(settings, self._report, shared)
        stack.enter_context(closing(self.preflight))
        is_loading = isinstance(self.preflight, preflight.Preflight)
        if is_loading:
            display.phase("env", self._phase)
        if not (settings.in_process or self.joins):
            stack.enter_context(private_ray.imported())  # while the env loads
        self.private_runtime = stack.enter_context(closing(PrivateRuntime()))
        if is_loading and planner and not self.joins:
            self._start_early(overrides, device, planner)
        self.cluster: Cluster | None = None
        if self.joins:
            from headrace.launch.runtime.ray import cluster

            self.cluster = stack.enter_context(closing(cluster.Cluster()))
        self.env_info: EnvInfo = self._next_finding()
        settings = loader.with_preset(overrides, device, self.env_info.is_gymnasium)
        if stored_run:
            stored_run.compare(settings, self.env_info)
        self.placement = self._place(settings, self.env_info)
        if self.cluster:
            self.cluster.plan(self.placement, crowd=settings.actors != "auto")
        self.engine: Engine | None = None if settings.engine == "auto" else self.next_engine()
        if is_loading:
            last_env_info.keep(self._inspected, self.env_info)
        self.bundle = code_upload.pack(settings) if self.joins else None
        self.settings = _with_episodes_of(self.env_info, settings)

    def _place(self, settings: Settings, env_info: EnvInfo) -> Placement:
        if self.initial_state and not self.resumed:
            warm_start.refuse_misfit(self.initial_state, env_info.network_shapes, settings)
        return sizing.place(settings, env_info, self.host)

    def _start_early(self, overrides: Mapping[str, Any], device: str, planner: Planner) -> None:
        """While the env loads, if by its last survey the run will not be refused."""
        env_info = last_env_info.recall(self._inspected)
        if env_info is None or not (self.stored_run or _is_writable(self._inspected.out)):
            return
        # Whatever fails here is tried again, and reported, once the env has loaded.
        with suppress(Exception):
            settings = loader.with_preset(overrides, device, env_info.is_gymnasium)
            placement = self._place(settings, env_info)
            plan = planner(_with_episodes_of(env_info, settings), env_info, placement)
            self.private_runtime.start_on_forecast(plan, self.initial_state)

    def _report(self, phase: str) -> None:
        self._phase, self._polls = phase, 0
        self._display.phase("env", phase)

    def next_engine(self) -> Engine:
        """The engine as it is first chosen; and after an untrusted one, the check's verdict."""
        return self._next_finding(quiet_seconds=_QUIET_SECONDS)

    def inspection(self) -> Inspection | None:
        """Waits for checked kernels. None for another engine, whose roles each load the env."""
        engine = self.engine or self.next_engine()
        if not engine.trusted:
            engine = self.next_engine()
        return Inspection(self._inspected, self.env_info, engine) if engine.build else None

    def _next_finding(self, quiet_seconds: float = math.inf) -> Any:
        self._polls = 0
        speak_at = time.monotonic() + quiet_seconds
        while (finding := self.preflight.poll(_POLL_SECONDS)) is None:
            self._signals.raise_if_noted()
            self._polls += 1
            if self._polls * _POLL_SECONDS > self._patience:
                raise deadlines.stalled(self._patience, f"{self._phase} is stuck")
            if time.monotonic() > speak_at:
                self._display.announce_phases(present="env")
        return finding


def _with_episodes_of(env_info: EnvInfo, settings: Settings) -> Settings:
    return replace(
        settings, episode_length=env_info.episode_length, action_repeat=env_info.action_repeat
    )


def _is_writable(out: str | None) -> bool:
    """Whether a run folder can be made there. Of an object store, only trying would tell."""
    if out and "://" in out:
        return False
    path = Path(out or "runs").expanduser().absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
