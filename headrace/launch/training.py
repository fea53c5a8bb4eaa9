"""A run from start to end: refuse bad input, start the roles, and leave a complete folder."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from headrace.core.errors import BadInput, RunFailed
from headrace.launch import announce, private_ray
from headrace.launch.display import Display
from headrace.launch.machine import Machine
from headrace.launch.plan import Placement, Plan, Survey
from headrace.launch.preparation import Preparation
from headrace.launch.recorder import Recorder
from headrace.launch.signals import Signals
from headrace.launch.stage import LocalStage, Stage
from headrace.launch.supervisor import Supervisor
from headrace.runs import folder


class _KernelRefused(Exception):
    """The engine in use has failed its check."""


def train(
    chosen: Mapping[str, Any], started: float, host: Machine | None = None
) -> tuple[Path, dict[str, Any]]:
    """The run's folder and summary. `started` is the command's start by `time.time()`."""
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        ready = Preparation(chosen, signals, display, stack, host)
        return _Run(ready, started, signals, display, stack).train()


class _Run:
    def __init__(
        self,
        ready: Preparation,
        started: float,
        signals: Signals,
        display: Display,
        stack: ExitStack,
    ) -> None:
        self._ready, self._settings, self._started = ready, ready.settings, started
        self._signals, self._display, self._stack = signals, display, stack
        self._joins, self._engine = ready.joins, ready.engine
        self._supervisor: Supervisor | None = None

    def train(self) -> tuple[Path, dict[str, Any]]:
        survey, placement = self._ready.survey, self._ready.placement
        self._recorder = recorder = Recorder(folder.create(self._settings), self._display)
        self._stack.enter_context(closing(recorder))
        nothing_yet = dict.fromkeys(("samples_per_insert", "engine", "bottleneck"))
        recorder.summarise(
            status="running",
            env=self._settings.env,
            backend=survey.spec.backend,
            algo=self._settings.algo,
            device=placement.device,
            actors=placement.actors,
            shards=placement.shards,
            env_steps=0,
            gradient_steps=0,
            wall_seconds=0,
            **nothing_yet,
        )
        for line in announce.opening(self._ready, recorder.path):
            self._display.say(line)
        try:
            self._run(survey, placement)
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(OSError):  # the first error is the one to show
                self._conclude(status=status, error=str(error))
            if isinstance(error, OSError | BadInput):  # input is judged before a run begins
                raise RunFailed(str(error)) from error
            raise
        return recorder.path, self._conclude(status="done")

    def _run(self, survey: Survey, placement: Placement) -> None:
        if not (self._settings.in_process or self._joins):
            self._display.phase("roles", "starting Ray")
            self._stack.enter_context(private_ray.private(placement))
        try:
            self._attempt(survey, placement, epoch=0)
        except _KernelRefused:
            self._recorder.discard()
            self._display.say("Starting again, since the steps so far came from that kernel.")
            self._attempt(survey, placement, epoch=1)

    def _attempt(self, survey: Survey, placement: Placement, epoch: int) -> None:
        def plan() -> Plan:
            engine = self._engine = self._engine or self._ready.next_finding()
            self._display.say(announce.labelled("engine", str(engine)))
            for line in announce.warnings(self._ready) if epoch == 0 else ():
                self._display.say(announce.labelled("warning", line))
            self._display.end_opening()
            return Plan(self._settings, survey, placement, engine, epoch, self._started)

        with ExitStack() as stack:
            stage: Stage
            if self._settings.in_process:
                complete = plan()
                self._trusted()
                stage = stack.enter_context(closing(LocalStage(complete)))
            else:
                from headrace.launch.ray_stage import RayStage

                stage = hosts = stack.enter_context(closing(RayStage(placement, self._joins)))
                hosts.start(complete := plan(), self._ready.parcel)
            self._supervisor = Supervisor(
                complete, stage, self._recorder, self._display, self._signals, self._trusted
            )
            self._supervisor.run(self._ready.networks)

    def _trusted(self) -> bool:
        assert self._engine is not None
        if not self._engine.trusted:
            try:
                verdict: Any = self._ready.preflight.poll(0)
            except BadInput as error:  # lanes were forced, and the run has begun
                raise RunFailed(str(error)) from None
            if verdict is None:
                return False
            self._engine = verdict
            if verdict.build is None:
                raise _KernelRefused
            self._display.say("The kernels agree with XLA.")
        self._display.phase("env", None)
        self._recorder.release()
        return True

    def _conclude(self, **facts: Any) -> dict[str, Any]:
        self._display.close()
        summary = self._recorder.summarise(
            **facts,
            **(self._supervisor.totals() if self._supervisor else {}),
            engine=self._engine and self._engine.name,
            wall_seconds=round(time.time() - self._started, 2),
        )
        for line in announce.closing(
            summary, self._recorder.path, self._recorder.final is not None
        ):
            self._display.say(line)
        return summary
