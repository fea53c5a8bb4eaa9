"""`--seeds`: trains one run for each seed, side by side if there is room, and sums them up."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.core.messages import Score
from headrace.launch import deadlines
from headrace.launch import run as single_run
from headrace.launch.child_run import ChildRun
from headrace.launch.prepare import banner, resume
from headrace.launch.prepare.inspecting.inspection_cache import Inspection
from headrace.launch.prepare.preparation import prepare
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.resources import sizing
from headrace.launch.prepare.stored_run import StoredRun
from headrace.monitor import announce, log_routing
from headrace.monitor.display import Display, labelled, say
from headrace.monitor.report_file import write_report
from headrace.monitor.run_log import Listener
from headrace.runs import folder
from headrace.runs.lock import Lock
from headrace.runs.logs import Line
from headrace.runs.seeds import SeedsFolder, SeedsSummary
from headrace.system.job_control import Followers
from headrace.system.machine import Machine
from headrace.system.signals import Signals

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2

Requests = dict[int, RunRequest]  # by seed
Errors = dict[int, str]  # why each seed failed
FindGroup = Callable[[], SeedsFolder]  # the folder may be renamed while its seeds train
TrainOne = Callable[..., object]  # is called as `run.train` is


@dataclass(frozen=True)
class _PreparedSeeds:
    """What is worked out once for all the seeds."""

    settings: Settings
    inspection: Inspection | None
    machine_shares: tuple[Machine, ...]  # one for each seed that runs side by side

    @property
    def at_once(self) -> int:
        return len(self.machine_shares)


def train(
    request: RunRequest,
    progress: Listener | None = None,
    command_started: float | None = None,
    train_one: TrainOne = single_run.train,
) -> tuple[SeedsFolder, dict[str, Any]]:
    """Trains the request's seeds, and returns their folder and the contents of its seeds.json.

    A seed that fails does not stop the others: `RunFailed` is raised at the end. A command gives
    its start by `time.time()`, and its first line is then shown while the env loads. `train_one`
    trains a seed in this process.
    """
    with deadlines.on_the_store(request.overrides):
        return _train(request, progress, command_started, train_one)


def _train(
    request: RunRequest,
    progress: Listener | None,
    command_started: float | None,
    train_one: TrainOne,
) -> tuple[SeedsFolder, dict[str, Any]]:
    overrides = request.overrides
    seeds = overrides["seeds"]
    group = SeedsFolder.open(overrides["out"]) if overrides.get("resume") else None
    if group:
        added = [seed for seed in seeds if seed not in group.seeds]
        group = SeedsFolder(group.path, [*group.seeds, *added])
        prepared = _prepare_unfinished(resume.requests_by_seed(group, request), command_started)
    else:
        if "out" in overrides:
            SeedsFolder.refuse_if_taken(overrides["out"], seeds)
        prepared = _prepare(request.without_seeds(), None, seeds, command_started)
        group = SeedsFolder(folder.claim(prepared.settings, folder.SEEDS), seeds)
    with _printing_messages(), ExitStack() as stack:
        with folder.using(group.path, "out: "):
            lock = stack.enter_context(closing(Lock(group.path)))
            shared = replace(request, inspection=prepared.inspection if prepared else None)
            of_folder = resume.requests_by_seed(group, shared)
            group.write_summary(is_running=True)
        requests = {seed: own for seed, own in of_folder.items() if seed in seeds}

        def find_group() -> SeedsFolder:
            return replace(group, path=lock.current_path())

        summary = _train_all(find_group, requests, prepared, progress, train_one)
    return find_group(), summary.as_json()


def _prepare(
    request: RunRequest,
    stored_run: StoredRun | None,
    seeds: Sequence[int],
    command_started: float | None,
) -> _PreparedSeeds:
    """Refuses bad settings before any seed begins, and builds and checks the kernels for all."""
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        if command_started:
            overrides = stored_run.overrides if stored_run else request.overrides
            display.say_soon(banner.first_line({**overrides, "seeds": seeds}), command_started)
        prepared = prepare(request, stored_run, signals, display, stack)
        inspection = prepared.inspector.wait_for_inspection()
    machine = prepared.machine
    at_once = 1
    if not prepared.cluster:
        at_once = sizing.runs_at_once(prepared.settings, prepared.env_info, machine, len(seeds))
    shares = tuple(machine.share(at_once, index) for index in range(at_once))
    return _PreparedSeeds(prepared.settings, inspection, shares)


def _prepare_unfinished(requests: Requests, command_started: float | None) -> _PreparedSeeds | None:
    """Prepares the seeds that a resume has left to train. None if they are fewer than two."""
    stored_runs = {seed: resume.find_stored_run(request) for seed, request in requests.items()}
    left = [seed for seed, stored in stored_runs.items() if not (stored and stored.is_finished)]
    if len(left) < 2:
        return None
    return _prepare(requests[left[0]], stored_runs[left[0]], left, command_started)


def _train_all(
    find_group: FindGroup,
    requests: Requests,
    prepared: _PreparedSeeds | None,
    progress: Listener | None,
    train_one: TrainOne,
) -> SeedsSummary:
    group = find_group()
    heading = labelled("seeds", ", ".join(map(str, requests)))
    try:
        # A callback cannot be called from another process.
        if prepared and prepared.at_once > 1 and not progress:
            logger.info(f"{heading}, {prepared.at_once} at a time, in {group.path}")
            errors = _train_side_by_side(find_group, requests, prepared)
        else:
            logger.info(f"{heading}, in turn, in {group.path}")
            errors = _train_in_turn(find_group, requests, progress, train_one)
    finally:
        group = find_group()
        with folder.using(group.path, error_type=RunFailed):
            summary = group.write_summary()
        for line in _closing_lines(summary):
            logger.info(line)
    write_report(group.path)
    if errors:
        raise RunFailed("\n".join(f"seed {seed}: {error}" for seed, error in errors.items()))
    return summary


def _placed_in(group: SeedsFolder, seed: int, request: RunRequest) -> RunRequest:
    return replace(request, overrides={**request.overrides, "out": str(group.run(seed))})


def _train_in_turn(
    find_group: FindGroup, requests: Requests, progress: Listener | None, train_one: TrainOne
) -> Errors:
    errors = {}
    for seed, request in requests.items():
        logger.info("")
        seed_progress = partial(_report_with_seed, progress, seed) if progress else None
        try:
            train_one(_placed_in(find_group(), seed, request), time.time(), progress=seed_progress)
        except (BadInput, RunFailed) as error:
            errors[seed] = str(error)
    return errors


def _report_with_seed(progress: Listener, seed: int, line: Line) -> None:
    progress({"seed": seed} | line)


def _train_side_by_side(
    find_group: FindGroup, requests: Requests, prepared: _PreparedSeeds
) -> Errors:
    """Trains each seed in a child process. On a signal, those that run are saved and stopped."""
    errors = {}
    waiting = list(requests)
    running: dict[int, ChildRun] = {}
    free_shares = list(prepared.machine_shares)
    with Signals() as signals, closing(Followers()) as followers:
        try:
            while waiting or running:
                signals.raise_if_noted()
                while waiting and free_shares:
                    seed = waiting.pop(0)
                    request = _placed_in(find_group(), seed, requests[seed])
                    running[seed] = ChildRun(request, free_shares.pop(0), f"seed {seed} | ")
                    followers.add(running[seed].pid)
                ended = [seed for seed, child in running.items() if child.has_ended()]
                for seed in ended:
                    free_shares.append(running[seed].machine)
                    if error := running.pop(seed).finish():
                        errors[seed] = error
                time.sleep(_POLL_SECONDS)
        finally:
            for child in running.values():
                child.stop()
            for child in running.values():
                child.finish()
    return errors


def _closing_lines(summary: SeedsSummary) -> Iterator[str]:
    yield ""
    done = 0
    for run in summary.runs:
        result = run["status"]
        if run["status"] == "done":
            score = Score.of_run(run)
            result = announce.score_in_words(score)
            if score.eval_return is not None:
                done += 1
        yield labelled(f"seed {run['seed']} ", result)
    if done == 1:
        yield f"Mean return {summary.eval_return:,.1f}, over 1 seed."
    elif done > 1:
        spread = f"standard deviation {summary.eval_return_std:,.1f}"
        yield f"Mean return {summary.eval_return:,.1f}, {spread}, over {done} seeds."


@contextmanager
def _printing_messages() -> Iterator[None]:
    """Prints what is logged between runs. A run's own `Display` takes over while it is open."""

    def print_message(level: int, text: str) -> None:
        if level >= logging.WARNING:
            say(labelled("warning", text))
        elif level >= logging.INFO:
            say(text)

    log_routing.add(print_message)
    try:
        yield
    finally:
        log_routing.remove(print_message)
