"""All that can refuse a run's settings. It starts no Ray and writes no run folder."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

from headrace.core import config
from headrace.core.settings import Settings
from headrace.envs import sources
from headrace.envs.plan import Engine
from headrace.launch import inheritance, machine, private_ray, shipping, sizing
from headrace.launch.display import Display
from headrace.launch.plan import Survey
from headrace.launch.preflight import InlinePreflight, Preflight
from headrace.launch.processes import environment, for_learner
from headrace.launch.signals import Signals
from headrace.runs import folder

_ANY_GYMNASIUM_ENV = "gymnasium:"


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
    ) -> None:
        self._signals = signals
        chosen, self.networks = inheritance.load(chosen)
        asked = sources.locate(Settings(**chosen))
        chosen |= {name: getattr(asked, name) for name in ("env", "backend", "randomize")}
        if asked.out:
            folder.refuse_if_taken(asked.out)
        self.joins = not asked.in_process and bool(asked.address or private_ray.already_connected())
        if self.joins:
            host = stack.enter_context(private_ray.joined(asked.address))
        self.host = host or machine.local(wants_gpu=asked.device != "cpu")
        sizing.refuse_too_many_actors(asked, self.host)
        device = sizing.device(asked, self.host)
        settings = config.settle(chosen, device)
        self.unread = config.unread({k: v for k, v in chosen.items() if v is not None}, asked.algo)

        if settings.in_process and device == "gpu":
            stack.enter_context(environment(for_learner(device, self.host.cores)))
        kind = InlinePreflight if settings.in_process else Preflight
        self.preflight = kind(settings, lambda phase: display.phase("env", phase))
        stack.enter_context(closing(self.preflight))
        if not (settings.in_process or self.joins):
            stack.enter_context(private_ray.imported())  # while the env loads
        self.survey: Survey = self.next_finding()
        if self.survey.is_gymnasium and sources.backends(settings.env) is None:
            settings = config.settle(chosen, device, like=_ANY_GYMNASIUM_ENV)
        if self.networks:
            inheritance.refuse_misfit(self.networks, self.survey.network_shapes, settings)
        self.placement = sizing.place(settings, self.survey, self.host)
        self.engine: Engine | None = None if settings.engine == "auto" else self.next_finding()
        self.parcel = shipping.pack(settings) if self.joins else None
        self.settings = replace(
            settings,
            episode_length=self.survey.episode_length,
            action_repeat=self.survey.action_repeat,
        )

    def next_finding(self) -> Any:
        while (finding := self.preflight.poll(0.1)) is None:
            self._signals.raise_if_noted()
        return finding
