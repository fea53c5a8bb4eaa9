"""`--seeds`: one run for each seed, side by side where there is room, and their mean and spread."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import Any

from headrace.core import config
from headrace.core.errors import BadInput, RunFailed
from headrace.launch import announce, sizing, training
from headrace.launch.child_run import ChildRun
from headrace.launch.display import Display, labelled, say
from headrace.launch.extras import Progress, write_report
from headrace.launch.machine import Machine
from headrace.launch.preparation import Preparation
from headrace.launch.signals import Signals
from headrace.runs import folder
from headrace.runs.seeds import SeedsFolder

_POLL_SECONDS = 0.2


def train(
    chosen: Mapping[str, Any], progress: Progress | None = None
) -> tuple[SeedsFolder, dict[str, Any]]:
    """A seed that fails does not stop the others. Raises `RunFailed` at the end if any did."""
    seeds, common = chosen["seeds"], {k: v for k, v in chosen.items() if k != "seeds"}
    group = SeedsFolder.open(chosen["out"]) if chosen.get("resume") else None
    if "out" in chosen and not group:
        SeedsFolder.refuse_if_taken(chosen["out"], seeds)
    trial = {k: v for k, v in common.items() if k in config.KINDS and k != "out"}
    with Signals() as signals, closing(Display()) as display, ExitStack() as stack:
        ready = Preparation(trial, signals, display, stack)
        at_once = (
            1
            if ready.joins or progress  # a callback cannot be called from other processes
            else sizing.runs_at_once(ready.settings, ready.survey, ready.host, len(seeds))
        )
    settings = replace(ready.settings, out=chosen.get("out"))
    path = group.path if group else folder.claim(settings, folder.SEEDS)
    group = SeedsFolder(path, list(dict.fromkeys([*(group.seeds if group else ()), *seeds])))
    with folder.using(path, "out: "):
        group.summarise("running")
    runs = {seed: common | {"seed": seed, "out": str(group.run(seed))} for seed in seeds}
    order = "in turn" if at_once == 1 else f"{at_once} at a time"
    say(labelled("seeds", f"{', '.join(map(str, seeds))}, {order}, in {group.path}"))
    errors: dict[int, str] = {}
    try:
        if at_once == 1:
            _in_turn(runs, errors, progress)
        else:
            _side_by_side(runs, errors, at_once, ready.host.share(at_once))
    finally:
        summary = group.summarise()
        for line in announce.several(summary):
            say(line)
    write_report(group.path, say)
    if errors:
        raise RunFailed("\n".join(f"seed {seed}: {error}" for seed, error in errors.items()))
    return group, summary


def _with_seed(progress: Progress, seed: int, line: dict[str, Any]) -> None:
    progress({"seed": seed} | line)


def _in_turn(
    runs: dict[int, dict[str, Any]], errors: dict[int, str], progress: Progress | None
) -> None:
    for seed, chosen in runs.items():
        say("")
        own = partial(_with_seed, progress, seed) if progress else None
        try:
            training.train(chosen, time.time(), progress=own)
        except (BadInput, RunFailed) as error:
            errors[seed] = str(error)


def _side_by_side(
    runs: dict[int, dict[str, Any]], errors: dict[int, str], at_once: int, share: Machine
) -> None:
    waiting, going = list(runs), dict[int, ChildRun]()
    with Signals() as signals:
        try:
            while waiting or going:
                signals.raise_if_noted()
                while waiting and len(going) < at_once:
                    seed = waiting.pop(0)
                    going[seed] = ChildRun(runs[seed], share, f"seed {seed} | ", say)
                for seed in [seed for seed, child in going.items() if child.has_ended()]:
                    if error := going.pop(seed).finish():
                        errors[seed] = error
                time.sleep(_POLL_SECONDS)
        finally:
            for child in going.values():
                child.stop()
            for child in going.values():
                child.finish()
