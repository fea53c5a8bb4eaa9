"""Ant under kills and freezes, how soon each role is back, a long run, and a resume's cost.

python benchmarks/reliability.py [chaos] [recovery] [long] [resume]
"""

import json
import os
import random
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import safetensors.numpy
from numpy.typing import NDArray

from common.processes import memory, suspended
from common.runs import HEADRACE, read_summary, train_command
from common.tables import figure, print_header, print_row, spread
from headrace.config import loader
from headrace.runs.logs import read_metrics
from headrace.system.processes import cpu_only, environment
from headrace.tools.bench import learner as bench_learner
from headrace.tools.bench.learner import Trial

ROLES = ("actor-0", "shard-0", "learner")
FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
SEEDS = (0, 1, 2)
SECONDS_BETWEEN_FAULTS = 60
FEWEST_FAULTS = 10
EVAL_EPISODES = 512
ROW_BYTES = 260
STEPS_IN_FLIGHT = 3 * 4096  # an actor's three leases
SAVED_REPLAY = "resume/replay"
SECONDS_BETWEEN_PAUSES = 5
REFERENCE_SECONDS = 0.4
METRICS_LINES = (200, 200_000)
RESUME_TURNS = 5
# Prints the driver's peak memory in kB, last.
RESUME_PROGRAM = """
import resource, sys, headrace
headrace.resume(sys.argv[1], steps="40k")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


class Run(psutil.Popen):
    """`headrace train` on Ant, in a process of its own."""

    def __init__(self, out: Path, *flags: str) -> None:
        super().__init__(train_command("ant", out, *flags), stdout=subprocess.DEVNULL)
        self.out = out

    def role(self, name: str) -> psutil.Process | None:
        """The process of the named role, if it has one now."""
        for process in self.children(recursive=True):
            with suppress(psutil.Error, IndexError):
                if " ".join(process.cmdline()).startswith(f"ray::headrace-{name}"):
                    return process
        return None

    def newest(self, metric: str) -> float:
        """The metric's last value, or 0."""
        for line in reversed(read_metrics(self.out)):
            if metric in line:
                return line[metric]
        return 0

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert self.poll() is None, "the run has ended"
            time.sleep(0.2)

    def finish(self) -> dict[str, Any]:
        """Waits for the run to succeed, and returns its summary."""
        assert self.wait() == 0, f"{self.out} failed"
        return read_summary(self.out)


class RowHashes:
    """Finds doubled rows, by a 64-bit hash of every row that replay saves.

    A row that was restored is not saved again, so it does not count twice.
    """

    def __init__(self, out: Path) -> None:
        self._folder = out / SAVED_REPLAY
        self._hashes_by_file: dict[str, NDArray[np.uint64]] = {}
        rng = np.random.default_rng(0)
        self._factors = rng.integers(2**64, size=ROW_BYTES // 4, dtype=np.uint64)

    def read_new_files(self) -> None:
        with suppress(FileNotFoundError):
            manifest = json.loads((self._folder / "manifest.json").read_text())
            for piece in manifest["pieces"]:
                name = piece["file"]
                if name not in self._hashes_by_file:
                    rows = safetensors.numpy.load((self._folder / name).read_bytes())["rows"]
                    words = rows.view(np.uint32).astype(np.uint64)
                    self._hashes_by_file[name] = words @ self._factors

    def counts(self) -> tuple[int, int]:
        """Rows seen, and rows seen twice."""
        hashes = np.concatenate(list(self._hashes_by_file.values()))
        return len(hashes), len(hashes) - len(np.unique(hashes))


class ChaosResult(NamedTuple):
    """One row of the table of `chaos`."""

    name: str
    seconds: float
    faults: int
    restarts: str
    rows_lost: int
    rows_seen: int
    rows_seen_twice: int
    eval_return: float


def inject_fault(run: Run, rng: random.Random) -> bool:
    """Kills or freezes a random role. Returns False if that role has no process now."""
    with suppress(psutil.Error):
        if victim := run.role(rng.choice(ROLES)):
            victim.send_signal(rng.choice(list(FAULTS.values())))
            return True
    return False


def train_under_watch(root: Path, seed: int, with_faults: bool) -> ChaosResult:
    out = root / f"{'chaos' if with_faults else 'calm'}-{seed}"
    run = Run(out, f"--seed={seed}", "--steps=2M", "--replay-seconds=10")
    rng = random.Random(seed)
    hashes = RowHashes(out)
    faults = 0
    run.wait_until(lambda: run.newest("gradient_steps"))
    next_fault = time.monotonic() + SECONDS_BETWEEN_FAULTS
    while run.poll() is None:
        hashes.read_new_files()
        if with_faults and time.monotonic() >= next_fault and inject_fault(run, rng):
            faults += 1
            next_fault += SECONDS_BETWEEN_FAULTS
        time.sleep(1)
    hashes.read_new_files()
    summary = run.finish()
    restarts = [summary["restarts"][kind] for kind in ("actor", "shard", "learner")]
    rows_seen, rows_seen_twice = hashes.counts()
    evaluate = [*HEADRACE, "eval", str(out), "--json", f"--episodes={EVAL_EPISODES}"]
    evaluation = json.loads(subprocess.check_output(evaluate))
    return ChaosResult(
        name=out.name,
        seconds=summary["wall_seconds"],
        faults=faults,
        restarts=", ".join(map(str, restarts)),
        rows_lost=summary["rows_lost"],
        rows_seen=rows_seen,
        rows_seen_twice=rows_seen_twice,
        eval_return=evaluation["eval_return"],
    )


def chaos(root: Path) -> None:
    """Compares runs under faults with calm ones.

    All six run at once: a return does not depend on speed, and a slow run meets more faults.
    """
    Run(root / "warm-up", "--steps=20k").finish()
    with ThreadPoolExecutor(2 * len(SEEDS)) as pool:
        calm_runs = [pool.submit(train_under_watch, root, seed, False) for seed in SEEDS]
        faulty_runs = [pool.submit(train_under_watch, root, seed, True) for seed in SEEDS]
    calm = [run.result() for run in calm_runs]
    faulty = [run.result() for run in faulty_runs]
    print_header(
        "Run",
        "Seconds",
        "Faults",
        "Restarts: actor, shard, learner",
        "Rows lost",
        "Rows seen",
        "Seen twice",
        "Return",
    )
    for result in calm + faulty:
        print_row(*(cell if isinstance(cell, str) else figure(cell) for cell in result))
    calm_return = statistics.median(result.eval_return for result in calm)
    faulty_return = statistics.median(result.eval_return for result in faulty)
    print(f"\nMedian return {faulty_return:,.0f} against {calm_return:,.0f} when calm:", end=" ")
    print(f"{faulty_return / calm_return - 1:+.1%}\n")
    assert min(result.faults for result in faulty) >= FEWEST_FAULTS, "too few faults: slow it down"


def seconds_to_recover(run: Run, name: str, fault: signal.Signals) -> float:
    """Signals a role, and waits until it is back and both env steps and updates go on."""

    def recoveries() -> int:
        return (run.out / "train.log").read_text().count(f"{name} is at work again")

    recoveries_before = recoveries()
    start = time.monotonic()
    process = run.role(name)
    assert process is not None, f"{name} has no process"
    process.send_signal(fault)
    run.wait_until(lambda: recoveries() > recoveries_before)
    steps = run.newest("env_steps")
    updates = run.newest("gradient_steps")
    old_lines = len(read_metrics(run.out))

    def has_progressed() -> bool:
        lines = [line for line in read_metrics(run.out)[old_lines:] if "gradient_steps" in line]
        for number, line in enumerate(lines):
            # The first line's interval began before the role was back, so it must show more steps
            # than were in flight.
            is_new_work = number > 0 or line["env_steps"] > steps + STEPS_IN_FLIGHT
            if is_new_work and line["env_steps_per_second"] and line["gradient_steps"] > updates:
                return True
        return False

    run.wait_until(has_progressed)
    return time.monotonic() - start


def recovery(root: Path) -> None:
    """Times each role's recovery from each fault, and then the run's response to SIGTERM."""
    run = Run(root / "recovery", "--steps=1G", "--replay-seconds=10")
    run.wait_until((run.out / SAVED_REPLAY / "manifest.json").exists)
    print_header("Seconds until steps and updates go on", *FAULTS)
    for name in ROLES:
        turns = 3 if name == "actor-0" else 1
        cells = []
        for fault in FAULTS.values():
            slowest = max(seconds_to_recover(run, name, fault) for _ in range(turns))
            cells.append(figure(slowest))
        print_row(name.partition("-")[0], *cells)
    start = time.monotonic()
    run.terminate()
    run.wait_until(lambda: read_summary(run.out)["status"] == "interrupted")
    saved = time.monotonic() - start
    run.wait()
    print(f"\nSIGTERM: learner saved in {saved:.1f} s, gone in {time.monotonic() - start:.1f} s\n")


class Pause(NamedTuple):
    """What was measured while a run was suspended. The times count from the run's start."""

    began: float
    ended: float
    reference: float  # samples a second of a learner that is fed one block again and again
    gb: float


def reference_trial() -> Trial:
    """A learner with the run's own update, compiled. Its work never changes."""
    settings = bench_learner.preset("cpu")
    with environment(cpu_only(threads=1)):
        trial = Trial(settings, *bench_learner.local_shard(settings.block_rows))
    trial.resident(REFERENCE_SECONDS)
    return trial


def pause_until_end(run: Run, reference: Trial, started: float) -> list[Pause]:
    """Suspends the run at intervals, and times the reference on the idle cores."""
    block_samples = bench_learner.preset("cpu").block_samples
    pauses = []
    while run.poll() is None:
        began = time.monotonic() - started
        with suspended([*run.children(recursive=True), run]):
            rate = block_samples / reference.resident(REFERENCE_SECONDS)
            gb = memory(run).gb
        pauses.append(Pause(began, time.monotonic() - started, rate, gb))
        time.sleep(SECONDS_BETWEEN_PAUSES)
    return pauses


def seconds_running(start: float, end: float, pauses: list[Pause]) -> float:
    overlaps = (min(end, pause.ended) - max(start, pause.began) for pause in pauses)
    return end - start - sum(overlap for overlap in overlaps if overlap > 0)


def long(root: Path) -> None:
    """Prints the speed and memory in each tenth of a run ten times as long as the preset's.

    The host's speed drifts, so each tenth is divided by a reference that is timed within it.
    """
    preset = loader.preset("sac", "ant")
    steps = 10 * preset["steps"]
    capacity = 10 * preset["replay_capacity"]
    with closing(reference_trial()) as reference:
        started = time.monotonic()
        run = Run(root / "long", f"--steps={steps}", f"--replay-capacity={capacity}")
        run.wait_until(lambda: run.newest("gradient_steps"))
        pauses = pause_until_end(run, reference, started)
    run.finish()
    lines = [line for line in read_metrics(run.out) if "gradient_steps" in line]
    env_steps = [line["env_steps"] for line in lines]
    wall_seconds = [line["wall_seconds"] for line in lines]
    boundaries = np.interp(np.linspace(0, steps, 11), env_steps, wall_seconds)
    print_header("Tenth", "Env steps/s", "Reference, samples/s", "Ratio", "GB")
    ratios = []
    for tenth, (start, end) in enumerate(pairwise(boundaries), 1):
        within = [pause for pause in pauses if start <= pause.began < end]
        rate = steps / 10 / seconds_running(start, end, pauses)
        reference_rate = statistics.mean(pause.reference for pause in within)
        ratios.append(rate / reference_rate)
        gb = statistics.median(pause.gb for pause in within)
        print_row(tenth, figure(rate), figure(reference_rate), f"{ratios[-1]:.3f}", figure(gb))
    print(f"\nThe last tenth's ratio over the second's: {ratios[-1] / ratios[1] - 1:+.1%}\n")


def copy_with_metrics(run: Path, out: Path, count: int) -> None:
    """Copies a run, and gives it `count` lines of metrics that lead up to its last."""
    shutil.copytree(run, out)
    last = [line for line in read_metrics(run) if "gradient_steps" in line][-1]
    axes = ("wall_seconds", "env_steps", "gradient_steps")
    with (out / "metrics.jsonl").open("w") as file:
        for number in range(1, count + 1):
            position = {key: last[key] * number // count for key in axes}
            print(json.dumps(last | position), file=file)
        file.flush()
        os.fsync(file.fileno())  # or the resume's own saves would wait for it


def resume(root: Path) -> None:
    """Compares resumes of one run, in turns, with a short and with a long metrics.jsonl."""
    first = root / "first"
    copy = root / "copy"
    Run(first, "--steps=20k").finish()
    seconds: dict[int, list[float]] = {count: [] for count in METRICS_LINES}
    megabytes: dict[int, list[float]] = {count: [] for count in METRICS_LINES}
    for count in METRICS_LINES * RESUME_TURNS:
        copy_with_metrics(first, copy, count)
        start = time.monotonic()
        output = subprocess.check_output([sys.executable, "-c", RESUME_PROGRAM, copy])
        seconds[count].append(time.monotonic() - start)
        megabytes[count].append(int(output.split()[-1]) * 1024 / 1e6)
        shutil.rmtree(copy)
    print_header("Lines of metrics", "Seconds", "The driver's peak MB")
    for count in METRICS_LINES:
        print_row(figure(count), spread(seconds[count], ".1f"), spread(megabytes[count], ".0f"))
    print()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chaos, recovery, long, resume)}
    with tempfile.TemporaryDirectory() as folder:
        for word in sys.argv[1:] or parts:
            parts[word](Path(folder))
