"""Ant under kills and freezes, how soon each role is back, and a run ten times as long.

python benchmarks/reliability.py [chaos] [recovery] [long]
"""

import contextlib
import json
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import safetensors.numpy
from measures import memory

from headrace.config import loader
from headrace.runs.logs import read_metrics

HEADRACE = [sys.executable, "-m", "headrace"]
ROLES = ("actor-0", "shard-0", "learner")
FAULTS = {"killed": signal.SIGKILL, "frozen": signal.SIGSTOP}
FAULT_SECONDS, FEWEST_FAULTS, EPISODES = 60, 10, 512
ROW_BYTES = 260


class Run(psutil.Popen):
    def __init__(self, out: Path, *flags: object) -> None:
        command = [*HEADRACE, "train", "--env", "ant", "--out", out, *flags]
        super().__init__(list(map(str, command)), stdout=subprocess.DEVNULL)
        self.out = out

    def role(self, name: str) -> psutil.Process | None:
        for process in self.children(recursive=True):
            with contextlib.suppress(psutil.Error, IndexError):
                if " ".join(process.cmdline()).startswith(f"ray::headrace-{name}"):
                    return process
        return None

    def newest(self, key: str) -> float:
        return next((line[key] for line in reversed(read_metrics(self.out)) if key in line), 0)

    def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            assert self.poll() is None, "the run has ended"
            time.sleep(0.2)

    def summary(self) -> dict[str, Any]:
        assert self.wait() == 0, f"{self.out} failed"
        return json.loads((self.out / "summary.json").read_text())


class Census:
    """A 64-bit hash of every row that replay saves. A restored row is not saved again."""

    def __init__(self, out: Path) -> None:
        self._folder, self._hashes = out / "resume/replay", dict[str, np.ndarray]()
        self._weights = np.random.default_rng(0).integers(2**64, size=ROW_BYTES // 4, dtype="u8")

    def look(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            for piece in json.loads((self._folder / "manifest.json").read_text())["pieces"]:
                if (name := piece["file"]) not in self._hashes:
                    rows = safetensors.numpy.load((self._folder / name).read_bytes())["rows"]
                    self._hashes[name] = rows.view("u4").astype("u8") @ self._weights

    def counts(self) -> tuple[int, int]:
        """Rows seen, and rows seen twice."""
        hashes = np.concatenate(list(self._hashes.values()))
        return len(hashes), len(hashes) - len(np.unique(hashes))


def one_run(root: Path, seed: int, is_calm: bool) -> dict[str, Any]:
    out = root / f"{'calm' if is_calm else 'chaos'}-{seed}"
    run = Run(out, "--seed", seed, "--steps", "2M", "--replay-seconds", 10)
    rng, census, faults = random.Random(seed), Census(out), 0
    run.until(lambda: run.newest("gradient_steps"))
    due = time.monotonic() + FAULT_SECONDS
    while run.poll() is None:
        census.look()
        if not is_calm and time.monotonic() >= due:
            with contextlib.suppress(psutil.Error):
                if victim := run.role(rng.choice(ROLES)):
                    victim.send_signal(rng.choice(list(FAULTS.values())))
                    faults, due = faults + 1, due + FAULT_SECONDS
        time.sleep(1)
    census.look()
    summary, (seen, twice) = run.summary(), census.counts()
    score = subprocess.check_output([*HEADRACE, "eval", out, "--json", f"--episodes={EPISODES}"])
    return {
        "Run": out.name,
        "Seconds": summary["wall_seconds"],
        "Faults": faults,
        "Restarts: actor, shard, learner": ", ".join(
            str(summary["restarts"][kind]) for kind in ("actor", "shard", "learner")
        ),
        "Rows lost": summary["rows_lost"],
        "Rows seen": seen,
        "Seen twice": twice,
        "Return": json.loads(score)["eval_return"],
    }


def table(rows: list[dict[str, Any]]) -> None:
    def cell(value: Any) -> str:
        if isinstance(value, str):
            return value
        return f"{value:,.{2 if isinstance(value, float) and value < 10 else 0}f}"

    for cells in (rows[0], ["---"] * len(rows[0]), *(map(cell, row.values()) for row in rows)):
        print("|", " | ".join(cells), "|")
    print(flush=True)


def chaos(root: Path) -> None:
    """All six at once: a return does not depend on speed, and a slow run meets more faults."""
    Run(root / "warm-up", "--steps", "20k").summary()
    runs = [(seed, is_calm) for is_calm in (True, False) for seed in range(3)]
    with ThreadPoolExecutor(len(runs)) as pool:
        rows = list(pool.map(lambda run: one_run(root, *run), runs))
    table(rows)
    calm, struck = (statistics.median(row["Return"] for row in x) for x in (rows[:3], rows[3:]))
    print(f"Median return {struck:,.0f} against {calm:,.0f} when calm: {struck / calm - 1:+.1%}\n")
    assert min(row["Faults"] for row in rows[3:]) >= FEWEST_FAULTS, "too few faults: slow it down"


def seconds_to_recover(run: Run, name: str, number: int) -> float:
    def returns() -> int:
        return (run.out / "train.log").read_text().count(f"{name} is at work again")

    before, start = returns(), time.monotonic()
    run.role(name).send_signal(number)
    run.until(lambda: returns() > before)
    steps, updates = run.newest("env_steps"), run.newest("gradient_steps")
    lines = len(read_metrics(run.out))

    def has_moved() -> bool:
        """In a line whose whole interval lies after the return, or with more than was in flight."""
        fresh = [line for line in read_metrics(run.out)[lines:] if "gradient_steps" in line]
        return any(
            (n or line["env_steps"] > steps + 3 * 4096) and line["gradient_steps"] > updates
            for n, line in enumerate(fresh)
            if line["env_steps_per_second"]
        )

    run.until(has_moved)
    return time.monotonic() - start


def recovery(root: Path) -> None:
    run = Run(root / "recovery", "--steps", "1G", "--replay-seconds", 10)
    run.until((run.out / "resume/replay/manifest.json").exists)
    rows = []
    for name in ROLES:
        rows.append({"Seconds until steps and updates go on": name.partition("-")[0]})
        for fault, number in FAULTS.items():
            turns = 3 if name == "actor-0" else 1
            rows[-1][fault] = max(seconds_to_recover(run, name, number) for _ in range(turns))
    table(rows)
    start = time.monotonic()
    run.terminate()
    run.until(lambda: '"interrupted"' in (run.out / "summary.json").read_text())
    saved = time.monotonic() - start
    run.wait()
    print(f"SIGTERM: learner saved in {saved:.1f} s, gone in {time.monotonic() - start:.1f} s\n")


def long(root: Path) -> None:
    preset = loader.preset("sac", "ant")
    steps, capacity = 10 * preset["steps"], 10 * preset["replay_capacity"]
    run, samples = Run(root / "long", "--steps", steps, "--replay-capacity", capacity), []
    while run.poll() is None:
        samples.append((run.newest("env_steps"), run.newest("replay_rows"), memory(run)[0]))
        time.sleep(10)
    run.summary()
    lines = [line for line in read_metrics(run.out) if "gradient_steps" in line]
    times = np.interp(
        np.linspace(0, steps, 11),
        *([x[key] for x in lines] for key in ("env_steps", "wall_seconds")),
    )
    rates, rows = steps / 10 / np.diff(times), []
    for tenth, rate in enumerate(rates):
        own = [x for x in samples if x[1] and x[0] * 10 // steps == tenth]
        rows.append(
            {
                "Tenth": tenth + 1,
                "Env steps/s": rate,
                "GB": statistics.median(gb for *_, gb in own),
                "GB less replay": statistics.median(gb - n * ROW_BYTES / 1e9 for _, n, gb in own),
            }
        )
    table(rows)
    print(f"The last tenth over the second: {rates[-1] / rates[1] - 1:+.1%}\n")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (chaos, recovery, long)}
    with tempfile.TemporaryDirectory() as folder:
        for chosen in sys.argv[1:] or parts:
            parts[chosen](Path(folder))
