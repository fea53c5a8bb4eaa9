"""All that can refuse a run's settings. It starts no Ray and writes no run folder."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from headrace.core import config
from headrace.core.settings import Settings
from headrace.envs import sources
from headrace.envs.plan import Engine
from headrace.launch import (
    inheritance,
    machine,
    preflight,
    private_ray,
    shipping,
    sizing,
    stall,
    wandb_log,
)
from headrace.launch.continuation import Past
from headrace.launch.display import Display
from headrace.launch.plan import Survey
from headrace.launch.processes import environment, for_learner
from headrace.launch.signals import Signals
from headrace.runs import folder

if TYPE_CHECKING:
    from headrace.launch.cluster import Cluster

_POLL_SECONDS = 0.1


class Preparation:
    """What it opens stays open on `stack`. The kernels go on compiling in the background.

    A run that has only a share of this machine is given that as `host`.
    """

    def __init__(
        self,
        chosen: Mapping[str, Any],
        signals: Signals,
        display: Display,
        stack: ExitStack,
        host: machine.Machine | None = None,
        past: Past | None = None,
    ) -> None:
        self._signals, self._display, self.past = signals, display, past
        if past:
            past.refuse_missing_env()
            past.load()
        self.resumed = self.beginning = past.checkpoint if past else None
        chosen = dict(chosen)
        if not self.resumed:
            chosen, self.beginning = inheritance.load(chosen)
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
        settings = config.settle(chosen, device)
        self.unread = config.unread({k: v for k, v in chosen.items() if v is not None}, asked.algo)

        if settings.in_process and device == "gpu":
            stack.enter_context(environment(for_learner(device, self.host.cores)))
        self._patience = stall.limit(settings, is_training=False)
        self._phase = "starting the env's process"
        self.preflight = preflight.begin(settings, self._report)
        stack.enter_context(closing(self.preflight))
        if not (settings.in_process or self.joins):
            stack.enter_context(private_ray.imported())  # while the env loads
        self.cluster: Cluster | None = None
        if self.joins:
            from headrace.launch import cluster

            self.cluster = stack.enter_context(closing(cluster.Cluster()))
        self.survey: Survey = self.next_finding()
        settings = config.settle(chosen, device, self.survey.is_gymnasium)
        if past:
            past.compare(settings, self.survey)
        if self.beginning and not self.resumed:
            inheritance.refuse_misfit(self.beginning, self.survey.network_shapes, settings)
        self.placement = sizing.place(settings, self.survey, self.host)
        if self.cluster:
            self.cluster.plan(self.placement, crowd=settings.actors != "auto")
        self.engine: Engine | None = None if settings.engine == "auto" else self.next_finding()
        self.parcel = shipping.pack(settings) if self.joins else None
        self.settings = replace(
            settings,
            episode_length=self.survey.episode_length,
            action_repeat=self.survey.action_repeat,
        )

    def _report(self, phase: str) -> None:
        self._phase, self._polls = phase, 0
        self._display.phase("env", phase)

    def next_finding(self) -> Any:
        self._polls = 0
        while (finding := self.preflight.poll(_POLL_SECONDS)) is None:
            self._signals.raise_if_noted()
            self._polls += 1
            if self._polls * _POLL_SECONDS > self._patience:
                raise stall.failure(self._patience, f"{self._phase} is stuck")
        return finding
