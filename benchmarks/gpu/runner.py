"""Runs stages in turn, each within a time limit, and writes what each found."""

import json
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

from common.tables import print_header, print_row
from gpu.stage import Machine, Result, Stage, StageFailed

STAGE_SECONDS = 580


def run_stages(
    stages: Mapping[str, Stage], machine: Machine, out: Path, seconds: float = STAGE_SECONDS
) -> dict[str, str]:
    """Leaves NAME.json and NAME.md in `out` for each stage. Returns the errors, by stage."""
    out.mkdir(parents=True, exist_ok=True)
    errors = {}
    for name, stage in stages.items():
        print(f"== {name}", flush=True)
        start = time.monotonic()
        result, error = _attempt(stage, machine, seconds)
        elapsed = round(time.monotonic() - start, 1)
        record = {
            "stage": name,
            "error": error,
            "stage_seconds": elapsed,
            "machine": asdict(machine),
            "figures": result.figures,
        }
        (out / f"{name}.json").write_text(json.dumps(record, indent=2) + "\n")
        table = out / f"{name}.md"
        with table.open("w") as file, redirect_stdout(file):
            _print_table(result, error, machine)
        print(f"\n{table.read_text()}\n{name} took {elapsed:.0f} s.\n", flush=True)
        if error is not None:
            errors[name] = error
    return errors


def _attempt(stage: Stage, machine: Machine, seconds: float) -> tuple[Result, str | None]:
    """The stage's result, or an empty one and why it failed."""
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, _limit(seconds):
            return stage(machine, Path(folder)), None
    except StageFailed as error:
        return Result({}, []), str(error)
    except Exception as error:  # the other stages are still worth their time
        traceback.print_exc(file=sys.stderr)
        return Result({}, []), f"{type(error).__name__}: {error}"


@contextmanager
def _limit(seconds: float) -> Iterator[None]:
    """Raises `StageFailed` in a block that runs too long, which kills the command it waits for."""

    def expire(*_: object) -> NoReturn:
        raise StageFailed(f"It was stopped at its limit of {seconds:g} s.")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def _print_table(result: Result, error: str | None, machine: Machine) -> None:
    print(f"On {machine.card}, with {machine.cores} cores and JAX {machine.jax}.\n")
    if error is not None:
        print(f"Failed: {error}")
        return
    titles = list(dict.fromkeys(title for row in result.rows for title in row))
    print_header(*titles)
    for row in result.rows:
        print_row(*(row.get(title, "-") for title in titles))
