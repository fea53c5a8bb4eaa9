"""Divides a machine or a cluster among a sweep's runs, and keeps that many training at once."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.core.events import MetricsLine
from headrace.launch.child_run import ChildRun
from headrace.launch.prepare.preparation import PreparedRun, prepare
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.resources import sizing
from headrace.monitor.display import Display
from headrace.runs import folder
from headrace.runs.lock import Lock
from headrace.system.job_control import Followers
from headrace.system.machine import Machine
from headrace.system.signals import Signals

_POLL_SECONDS = 0.2
_SAVING_SECONDS = 60.0  # that the runs of a sweep that was killed may take to save and stop


@dataclass
class Job:
    """One run to train or to go on with."""

    path: Path
    overrides: Mapping[str, Any]
    on_end: Callable[["Job", str | None], None]  # is given the reason, if the run failed
    should_stop: Callable[[MetricsLine], bool] = lambda evaluation: False
    was_stopped: bool = field(default=False, init=False)


@dataclass(frozen=True)
class Workers:
    """Where the runs train."""

    settings: Settings  # of one run, with its preset
    shares: tuple[Machine, ...]  # one for each run at once
    placing: Mapping[str, Any]  # the settings that keep a run to its share

    @classmethod
    def for_runs_like(cls, overrides: Mapping[str, Any], parallel: int | None) -> "Workers":
        """Refuses settings that cannot run, and builds and checks the kernels for all."""
        with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
            prepared = prepare(RunRequest(overrides), None, signals, display, stack)
            prepared.inspector.wait_for_inspection()
        machine = prepared.machine
        if parallel and parallel > machine.cores and not machine.is_cluster:
            raise BadInput(f"parallel: {parallel} trials need a core each, of {machine.cores}.")
        count = parallel or _most_at_once(prepared)
        shares = tuple(machine.share(count, index) for index in range(count))
        placing: dict[str, Any] = {}
        if prepared.settings.actors == "auto":
            if machine.is_cluster:
                placing["actors"] = 1  # `auto` would take the whole cluster
            elif shares[0].cores == 1:
                placing["in_process"] = True  # on one core, Ray would only cost time
        return cls(prepared.settings, shares, placing)

    def run(self, jobs: Iterator[Job]) -> None:
        """Takes a job whenever a share is free. On a signal, the runs are saved and stopped."""
        running: list[tuple[Job, ChildRun]] = []
        free = list(self.shares)
        with Signals() as signals, closing(Followers()) as followers:
            try:
                while True:
                    signals.raise_if_noted()
                    while free and (job := next(jobs, None)):
                        child = self._start(job, free.pop(0), signals)
                        followers.add(child.pid)
                        running.append((job, child))
                    if not running:
                        return
                    time.sleep(_POLL_SECONDS)
                    for job, child in list(running):
                        if _follow(job, child):
                            running.remove((job, child))
                            free.append(child.machine)
                            job.on_end(job, child.finish())
            finally:
                for _, child in running:
                    child.stop()
                for _, child in running:
                    child.finish()

    def _start(self, job: Job, share: Machine, signals: Signals) -> ChildRun:
        _wait_for_earlier_process(job.path, signals)
        placed = {**job.overrides, **self.placing, "out": str(job.path), "resume": True}
        return ChildRun(RunRequest(placed), share, label=None)


def _follow(job: Job, child: ChildRun) -> bool:
    """Shows the job its run's new evaluations, and says whether the run has ended."""
    has_ended = child.has_ended()
    for evaluation in child.evaluations():
        if not job.was_stopped and job.should_stop(evaluation):
            job.was_stopped = True
            child.stop()
    return has_ended


def _wait_for_earlier_process(path: Path, signals: Signals) -> None:
    deadline = time.monotonic() + _SAVING_SECONDS
    while (path / folder.LOCKS).exists() and time.monotonic() < deadline:
        with suppress(BadInput):  # a live process holds it
            return Lock(path, signals.raise_if_noted).close()
        signals.raise_if_noted()
        time.sleep(_POLL_SECONDS)


def _most_at_once(prepared: PreparedRun) -> int:
    """A core for each run with a CPU learner, as far as memory goes: that wastes the least."""
    settings = prepared.settings
    machine = prepared.machine
    if machine.is_cluster:
        actors = 1 if settings.actors == "auto" else settings.actors
        by_cores = machine.cores // (prepared.placement.learner_threads + actors)
        return 1 if prepared.placement.gpu_count else max(1, by_cores)
    if prepared.placement.device != "cpu" or settings.actors != "auto":
        return sizing.runs_at_once(settings, prepared.env_info, machine, machine.cores)
    for count in range(machine.cores, 1, -1):
        with suppress(BadInput):  # not enough memory
            sizing.place(settings, prepared.env_info, machine.share(count))
            return count
    return 1
