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
from headrace.launch.plan import Placement, Plan, Survey
from headrace.launch.prepare import last_env_info, preflight, sizing, warm_start
from headrace.launch.prepare.preflight import Inspection
from headrace.launch.prepare.resume import Past
from headrace.launch.runtime.ray import code_upload, private_ray
from headrace.launch.runtime.ray.private_runtime import PrivateStage
from headrace.launch.supervise import stall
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

Planner = Callable[[Settings, Survey, Placement], Plan]


class Preparation:
    """What it opens stays open on `stack`. The kernels go on compiling in the background.

    A run that has only a share of this machine is given that as `host`.
    With a `planner`, Ray and the learner may start while the env loads.
    """

    def __init__(
        self,
        chosen: Mapping[str, Any],
        signals: Signals,
        display: Display,
        stack: ExitStack,
        host: machine.Machine | None = None,
        past: Past | None = None,
        shared: Inspection | None = None,
        planner: Planner | None = None,
    ) -> None:
        self._signals, self._display, self.past = signals, display, past
        if past:
            past.refuse_missing_env()
            past.load()
        self.resumed = self.beginning = past.checkpoint if past else None
        chosen = dict(chosen)
        if not self.resumed:
            chosen, self.beginning = warm_start.load(chosen)
        asked = sources.locate(Settings(**chosen))
        chosen |= {name: getattr(asked, name) for name in ("env", "backend", "randomize")}
        if asked.out and not past:
            folder.refuse_if_taken(asked.out)
        if asked.wandb:
            wandb_log.require(asked.wandb)
        self.address = asked.address or private_ray.job_address()
        self.joins = not asked.in_process and bool(self.address or private_ray.already_connected())
        if self.joins:
            host = stack.enter_context(private_ray.joined(self.address))
        self.host = host or machine.local(wants_gpu=asked.device != "cpu")
        sizing.refuse_too_many_actors(asked, self.host)
        if past and "precision" not in past.given and not sizing.takes_gpu(asked, self.host):
            chosen["precision"] = "float32"
        device = sizing.device(Settings(**chosen), self.host)
        settings = loader.settle(chosen, device)
        self.unread = loader.unread({k: v for k, v in chosen.items() if v is not None}, asked.algo)

        if settings.in_process and device == "gpu":
            stack.enter_context(environment(for_learner(device, self.host.cores)))
        self._patience = stall.limit(settings, is_training=False)
        self._phase = "starting the env's process"
        self._inspected = settings
        self.preflight = preflight.begin(settings, self._report, shared)
        stack.enter_context(closing(self.preflight))
        is_loading = isinstance(self.preflight, preflight.Preflight)
        if is_loading:
            display.phase("env", self._phase)
        if not (settings.in_process or self.joins):
            stack.enter_context(private_ray.imported())  # while the env loads
        self.private_stage = stack.enter_context(closing(PrivateStage()))
        if is_loading and planner and not self.joins:
            self._start_early(chosen, device, planner)
        self.cluster: Cluster | None = None
        if self.joins:
            from headrace.launch.runtime.ray import cluster

            self.cluster = stack.enter_context(closing(cluster.Cluster()))
        self.survey: Survey = self._next_finding()
        settings = loader.settle(chosen, device, self.survey.is_gymnasium)
        if past:
            past.compare(settings, self.survey)
        self.placement = self._place(settings, self.survey)
        if self.cluster:
            self.cluster.plan(self.placement, crowd=settings.actors != "auto")
        self.engine: Engine | None = None if settings.engine == "auto" else self.next_engine()
        if is_loading:
            last_env_info.keep(self._inspected, self.survey)
        self.parcel = code_upload.pack(settings) if self.joins else None
        self.settings = _with_episodes_of(self.survey, settings)

    def _place(self, settings: Settings, survey: Survey) -> Placement:
        if self.beginning and not self.resumed:
            warm_start.refuse_misfit(self.beginning, survey.network_shapes, settings)
        return sizing.place(settings, survey, self.host)

    def _start_early(self, chosen: Mapping[str, Any], device: str, planner: Planner) -> None:
        """While the env loads, if by its last survey the run will not be refused."""
        survey = last_env_info.recall(self._inspected)
        if survey is None or not (self.past or _is_writable(self._inspected.out)):
            return
        # Whatever fails here is tried again, and reported, once the env has loaded.
        with suppress(Exception):
            settings = loader.settle(chosen, device, survey.is_gymnasium)
            placement = self._place(settings, survey)
            plan = planner(_with_episodes_of(survey, settings), survey, placement)
            self.private_stage.start_on_forecast(plan, self.beginning)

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
        return Inspection(self._inspected, self.survey, engine) if engine.build else None

    def _next_finding(self, quiet_seconds: float = math.inf) -> Any:
        self._polls = 0
        speak_at = time.monotonic() + quiet_seconds
        while (finding := self.preflight.poll(_POLL_SECONDS)) is None:
            self._signals.raise_if_noted()
            self._polls += 1
            if self._polls * _POLL_SECONDS > self._patience:
                raise stall.failure(self._patience, f"{self._phase} is stuck")
            if time.monotonic() > speak_at:
                self._display.announce_phases(present="env")
        return finding


def _with_episodes_of(survey: Survey, settings: Settings) -> Settings:
    return replace(
        settings, episode_length=survey.episode_length, action_repeat=survey.action_repeat
    )


def _is_writable(out: str | None) -> bool:
    """Whether a run folder can be made there. Of an object store, only trying would tell."""
    if out and "://" in out:
        return False
    path = Path(out or "runs").expanduser().absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
