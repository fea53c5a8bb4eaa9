"""A run from start to end: refuse bad input, start the roles, and leave a complete folder."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING, Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.envs.engines.engine import Engine
from headrace.launch.plan import EnvInfo, Placement, Plan
from headrace.launch.prepare import opening, resume
from headrace.launch.prepare.preparation import Planner, PreparedRun, prepare
from headrace.launch.prepare.request import RunRequest, as_request
from headrace.launch.prepare.resume import StoredRun
from headrace.launch.runtime.base import LocalRuntime, Runtime
from headrace.launch.supervise.supervisor import Supervisor
from headrace.monitor import announce
from headrace.monitor.display import Display, labelled
from headrace.monitor.extras import Extras, Progress, write_report
from headrace.launch.supervise.checkpoint_writer import Recorder
from headrace.runs import folder, origin
from headrace.runs.lock import Lock
from headrace.runs.store import Place
from headrace.system.machine import Machine
from headrace.system.signals import Signals

if TYPE_CHECKING:
    from headrace.launch.runtime.ray.runtime import RayRuntime

_STARTS = 2**32  # of one role by one process
_UNKNOWN_ENGINE = Engine("unknown")  # in the plan of a learner that does not wait for the kernels
_CLOSING_SECONDS = 60.0
_HURRIED_SECONDS = 1.0
_REPORT_SECONDS = 20.0


class _KernelRefused(Exception):
    """The engine in use has failed its check."""


def train(
    request: RunRequest | Mapping[str, Any],  # TRANSITIONAL: a `RunRequest` alone
    started: float,
    machine: Machine | None = None,
    progress: Progress | None = None,
    is_command: bool = False,
) -> tuple[Place, dict[str, Any]]:
    """The run's folder and summary. `started` is the command's start by `time.time()`.

    A command shows its first line while the env loads. Other callers are shown nothing before the
    settings are accepted.
    """
    request = as_request(request)  # TRANSITIONAL
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        stored_run = resume.find_stored_run(request)
        lock = None
        if is_command:
            overrides = stored_run.overrides if stored_run else request.overrides
            display.say_soon(opening.first_line(overrides), started)
        if stored_run and not stored_run.is_finished:
            stored_run.refuse_format_1()
            lock = stack.enter_context(closing(_lock(stored_run.path, signals, display)))
            stored_run = StoredRun(request)  # its last writer may have gone on in the meantime
        if stored_run and stored_run.is_finished:
            for line in announce.finished(stored_run.summary, stored_run.path):
                display.say(line)
            return stored_run.path, stored_run.summary
        planner = _planner(started, stored_run, lock)
        prepared = prepare(request, stored_run, signals, display, stack, machine, planner)
        path = stored_run.path if stored_run else folder.claim(prepared.settings, folder.MARK)
        lock = lock or stack.enter_context(closing(_lock(path, signals, display)))
        with folder.using(path, "out: "):
            folder.store_settings(path, prepared.settings)
            recorder = Recorder(
                path, lock, prepared.settings, display, stored_run.summary if stored_run else None
            )
        stack.enter_context(closing(recorder))
        extras = stack.enter_context(
            closing(Extras(prepared.settings, recorder, display, progress))
        )
        return path, _Run(prepared, recorder, extras, started, signals, display).train()


def _planner(commanded: float, stored_run: StoredRun | None, lock: Lock | None) -> Planner:
    """Forecasts the plan that `_Run` will give its first learner. A miss only costs time."""
    writer = lock.number + 1 if lock else 0
    started = commanded - (stored_run.wall_seconds if stored_run else 0)

    def plan(settings: Settings, env_info: EnvInfo, placement: Placement) -> Plan:
        first_incarnation = writer * _STARTS
        return Plan(
            settings, env_info, placement, _UNKNOWN_ENGINE, first_incarnation, started, commanded
        )

    return plan


def _lock(path: Place, signals: Signals, display: Display) -> Lock:
    def waiting() -> None:
        signals.raise_if_noted()
        display.phase("lock", "waiting to see whether the run's last process is alive")

    with folder.using(path):
        lock = Lock(path, waiting)
    display.phase("lock", None)
    return lock


class _Run:
    def __init__(
        self,
        prepared: PreparedRun,
        recorder: Recorder,
        extras: Extras,
        started: float,
        signals: Signals,
        display: Display,
    ) -> None:
        self._prepared, self._settings, self._recorder = prepared, prepared.settings, recorder
        self._signals, self._display = signals, display
        self._extras, self._engine = extras, prepared.inspector.engine
        self._commanded = started
        self._started = started - (prepared.stored_run.wall_seconds if prepared.stored_run else 0)

    def train(self) -> dict[str, Any]:
        try:
            self._open()
            self._run()
            self._extras.finish_rollouts(self._signals.raise_if_noted)
        except BaseException as error:
            status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
            with suppress(OSError, RunFailed):  # the first error is the one to show
                self._conclude(status=status, error=str(error))
            if isinstance(error, OSError | BadInput):  # input is judged before a run begins
                raise RunFailed(str(error)) from error
            raise
        return self._conclude(status="done")

    def _open(self) -> None:
        prepared, recorder = self._prepared, self._recorder
        resumed = prepared.resumed
        counts = {name: getattr(resumed, name, 0) for name in ("env_steps", "gradient_steps")}
        at = {"wall_seconds": round(time.time() - self._started, 2), **counts}
        unknown = ("samples_per_insert", "engine", "bottleneck", "first_update_seconds")
        recorder.note(
            status="running",
            env=self._settings.env,
            backend=prepared.env_info.spec.backend,
            algo=self._settings.algo,
            device=prepared.placement.device,
            actors=prepared.placement.actors,
            shards=prepared.placement.shards,
            **at,
            **({} if resumed else dict.fromkeys(unknown)),
        )
        if prepared.stored_run:
            recorder.counts["resumes"] += 1
            recorder.checkpoints.go_back_to(resumed)
            recorder.rewind(resumed)
            del at["gradient_steps"]
            how = prepared.stored_run.summary.get("status", "running")
            recorder.line(at | {"restart": "run", "cause": "killed" if how == "running" else how})
        assert prepared.env_info.origin is not None
        origin.record(recorder.path, prepared.env_info.origin, counts["env_steps"])
        recorder.flush(_CLOSING_SECONDS, self._signals.raise_if_noted)
        self._display.log(", ".join(map(" ".join, prepared.env_info.origin.versions.items())))
        for line in opening.lines(prepared, recorder.path):
            self._display.say(line)

    def _run(self) -> None:
        if cluster := self._prepared.cluster:
            from headrace.launch.runtime.ray.gauges import Gauges

            cluster.warn = self._display.warn
            gauges = Gauges(self._recorder.path.name, self._recorder.restarts)
            self._recorder.listeners.append(gauges.record)
        if not (self._settings.in_process or self._prepared.cluster):
            self._display.phase("roles", "starting Ray")
            self._prepared.private_runtime.start(self._prepared.placement)
        try:
            self._attempt(is_first=True)
        except _KernelRefused:
            self._recorder.discard()
            self._display.say("Starting again, since the steps so far came from that kernel.")
            self._attempt(is_first=False)

    def _attempt(self, is_first: bool) -> None:
        prepared = self._prepared
        first_incarnation = self._recorder.writer * _STARTS + (0 if is_first else _STARTS // 2)

        def plan(engine: Engine) -> Plan:
            times = self._started, self._commanded
            return Plan(
                self._settings,
                prepared.env_info,
                prepared.placement,
                engine,
                first_incarnation,
                *times,
            )

        with ExitStack() as stack:
            runtime: Runtime
            if self._settings.in_process:
                complete = plan(self._await_engine(is_first))
                self._trusted()
                runtime = stack.enter_context(closing(LocalRuntime(complete)))
            else:
                hosts = stack.enter_context(closing(self._ray_stage()))
                hosts.begin_learner(plan(_UNKNOWN_ENGINE), prepared.initial_state)
                complete = plan(self._await_engine(is_first))
                hosts.follow(complete, prepared.bundle)
                runtime = hosts
            parts = self._recorder, self._display, self._signals, self._trusted
            Supervisor(complete, runtime, *parts, prepared.initial_state).run()

    def _ray_stage(self) -> "RayRuntime":
        from headrace.launch.runtime.ray.runtime import RayRuntime

        prepared = self._prepared
        if prepared.cluster:
            return RayRuntime(prepared.placement, prepared.cluster, prepared.placement.actors_last)
        return prepared.private_runtime.take(prepared.placement)

    def _await_engine(self, is_first: bool) -> Engine:
        """Waits for the kernels, and says the last of the opening lines."""
        if self._engine is None:
            self._engine = self._prepared.inspector.wait_for_engine()
        self._display.say(labelled("engine", str(self._engine)))
        if is_first:
            for line in opening.warnings(self._prepared):
                self._display.warn(line)
        self._display.announce_phases()
        return self._engine

    def _trusted(self) -> bool:
        assert self._engine is not None
        if not self._engine.trusted:
            try:
                verdict = self._prepared.inspector.poll_verdict()
            except BadInput as error:  # lanes were forced, and the run has begun
                raise RunFailed(str(error)) from None
            if verdict is None:
                return False
            self._engine = verdict
            if verdict.build is None:
                raise _KernelRefused
            self._display.say("The kernels agree with XLA.")
        self._display.phase("env", None)
        self._recorder.note(engine=self._engine.name)
        self._recorder.release()
        return True

    def _conclude(self, **facts: Any) -> dict[str, Any]:
        recorder = self._recorder
        self._display.end_panel()
        seconds = _CLOSING_SECONDS if self._signals.number is None else _HURRIED_SECONDS
        recorder.note(engine=self._engine and self._engine.name)
        if not recorder.flush(seconds) and not self._signals.is_urgent:
            problem = recorder.save_elsewhere()
            if facts["status"] == "done":
                recorder.note(status="failed", error=problem)
                recorder.flush(_HURRIED_SECONDS)
                raise RunFailed(problem)
            self._display.warn(problem)
        recorder.note(**facts, wall_seconds=round(time.time() - self._started, 2))
        summary = recorder.summary()
        for line in announce.closing(
            summary, recorder.path, recorder.checkpoints.final is not None
        ):
            self._display.say(line)
        recorder.flush(seconds)
        if not self._signals.is_urgent:
            recorder.after_saves(
                write_report, recorder.path, self._display.warn, seconds=_REPORT_SECONDS
            )
            self._extras.close(summary)
        return summary
