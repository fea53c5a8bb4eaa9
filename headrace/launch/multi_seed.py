"""`--seeds`: one run for each seed, side by side where there is room, and their mean and spread."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.launch import run as single_run
from headrace.launch.child_run import ChildRun
from headrace.launch.prepare import opening, resume, sizing
from headrace.launch.prepare.inspector import Inspection
from headrace.launch.prepare.preparation import prepare
from headrace.launch.prepare.request import RunRequest, as_request
from headrace.launch.prepare.resume import StoredRun
from headrace.monitor import announce
from headrace.monitor.display import Display, labelled, say
from headrace.monitor.extras import Progress, write_report
from headrace.runs import folder
from headrace.runs.lock import Lock
from headrace.runs.seeds import SeedsFolder
from headrace.system.machine import Machine
from headrace.system.signals import Signals

_POLL_SECONDS = 0.2


class _Room(NamedTuple):
    """What is worked out once for all the seeds."""

    settings: Settings
    at_once: int
    share: Machine  # of each run that goes at once
    inspection: Inspection | None


def train(
    request: RunRequest | Mapping[str, Any],  # TRANSITIONAL: a `RunRequest` alone
    progress: Progress | None = None,
    commanded: float | None = None,
) -> tuple[SeedsFolder, dict[str, Any]]:
    """A seed that fails does not stop the others. Raises `RunFailed` at the end if any did.

    A command gives its start as `commanded`, and shows its first line while the env loads.
    """
    request = as_request(request)  # TRANSITIONAL
    overrides = request.overrides
    seeds = overrides["seeds"]
    group = SeedsFolder.open(overrides["out"]) if overrides.get("resume") else None
    if "out" in overrides and not group:
        SeedsFolder.refuse_if_taken(overrides["out"], seeds)
    with ExitStack() as stack:
        if group:
            group = SeedsFolder(group.path, list(dict.fromkeys([*group.seeds, *seeds])))
            room = _room_on_resume(resume.for_seeds(group, request), progress, commanded)
        else:
            common = RunRequest({k: v for k, v in overrides.items() if k != "seeds"})
            room = _room(common, seeds, progress, commanded)
            group = SeedsFolder(folder.claim(room.settings, folder.SEEDS), seeds)
        with folder.using(group.path, "out: "):
            stack.enter_context(closing(Lock(group.path)))
            runs = {n: run for n, run in resume.for_seeds(group, request).items() if n in seeds}
            group.summarise("running")
        if room is None:
            return group, _train_all(group, runs, 1, None, progress)
        runs = {n: replace(run, inspection=room.inspection) for n, run in runs.items()}
        return group, _train_all(group, runs, room.at_once, room.share, progress)


def _room(
    request: RunRequest,
    seeds: Sequence[int],
    progress: Progress | None,
    commanded: float | None,
    stored_run: StoredRun | None = None,
) -> _Room:
    """Refuses bad settings before any seed begins, and builds and checks the kernels for all."""
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        if commanded:
            overrides = stored_run.overrides if stored_run else request.overrides
            display.say_soon(opening.first_line({**overrides, "seeds": seeds}), commanded)
        prepared = prepare(request, stored_run, signals, display, stack)
        inspection = prepared.inspector.wait_for_inspection()
    at_once = 1
    if not (prepared.cluster or progress):  # a callback cannot be called from other processes
        at_once = sizing.runs_at_once(
            prepared.settings, prepared.env_info, prepared.machine, len(seeds)
        )
    return _Room(prepared.settings, at_once, prepared.machine.share(at_once), inspection)


def _room_on_resume(
    runs: dict[int, RunRequest], progress: Progress | None, commanded: float | None
) -> _Room | None:
    """None unless two or more seeds are left."""
    stored_runs = {n: resume.find_stored_run(run) for n, run in runs.items()}
    left = [n for n, stored in stored_runs.items() if not (stored and stored.is_finished)]
    if len(left) < 2:
        return None
    return _room(runs[left[0]], left, progress, commanded, stored_runs[left[0]])


def _train_all(
    group: SeedsFolder,
    runs: dict[int, RunRequest],
    at_once: int,
    share: Machine | None,
    progress: Progress | None,
) -> dict[str, Any]:
    order = "in turn" if at_once == 1 else f"{at_once} at a time"
    say(labelled("seeds", f"{', '.join(map(str, runs))}, {order}, in {group.path}"))
    errors: dict[int, str] = {}
    try:
        if at_once == 1 or share is None:
            _in_turn(runs, errors, progress)
        else:
            _side_by_side(runs, errors, at_once, share)
    finally:
        summary = group.summarise()
        for line in announce.several(summary):
            say(line)
    write_report(group.path, say)
    if errors:
        raise RunFailed("\n".join(f"seed {seed}: {error}" for seed, error in errors.items()))
    return summary


def _with_seed(progress: Progress, seed: int, line: dict[str, Any]) -> None:
    progress({"seed": seed} | line)


def _in_turn(
    runs: dict[int, RunRequest], errors: dict[int, str], progress: Progress | None
) -> None:
    for seed, overrides in runs.items():
        say("")
        own = partial(_with_seed, progress, seed) if progress else None
        try:
            single_run.train(overrides, time.time(), progress=own)
        except (BadInput, RunFailed) as error:
            errors[seed] = str(error)


def _side_by_side(
    runs: dict[int, RunRequest], errors: dict[int, str], at_once: int, share: Machine
) -> None:
    waiting, going = list(runs), dict[int, ChildRun]()
    with Signals() as signals:
        try:
            while waiting or going:
                signals.raise_if_noted()
                while waiting and len(going) < at_once:
                    seed = waiting.pop(0)
                    going[seed] = ChildRun(
                        cast(Any, runs[seed]), share, f"seed {seed} | ", say
                    )  # TRANSITIONAL
                for seed in [seed for seed, child in going.items() if child.has_ended()]:
                    if error := going.pop(seed).finish():
                        errors[seed] = error
                time.sleep(_POLL_SECONDS)
        finally:
            for child in going.values():
                child.stop()
            for child in going.values():
                child.finish()
