"""`headrace train --env ant` with nothing cached: time, start-up, memory, and return in stock Brax.

python benchmarks/train_ant.py [SEED ...]
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import stock
from measures import memory, on_each_core

from headrace.runs.logs import read_metrics


def train(out: Path, cache: Path, *flags: str) -> dict[str, float]:
    command = [sys.executable, "-m", "headrace", "train", "--env", "ant", "--out", str(out), *flags]
    env, samples, start = os.environ | {"HEADRACE_CACHE_DIR": str(cache)}, [], time.monotonic()
    with psutil.Popen(command, env=env, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            samples.append((time.monotonic() - start, *memory(job)))
            with contextlib.suppress(psutil.TimeoutExpired):
                job.wait(2)
    seconds, summary = time.monotonic() - start, json.loads((out / "summary.json").read_text())
    assert summary["status"] == "done", summary
    lines = read_metrics(out)
    rows = max(line.get("replay_rows", 0) for line in lines)
    full_at = next(line["wall_seconds"] for line in lines if line.get("replay_rows") == rows)
    once_full = [gb for at, gb, _ in samples if full_at <= at < summary["wall_seconds"] - 2] or [0]
    return {
        "seconds": seconds,
        "first update, s": summary["first_update_seconds"],
        "env steps/s": summary["env_steps_per_second"],
        "own evaluation": summary["eval_return"],
        "peak GB": max(sample[1] for sample in samples),
        "peak summed RSS, GB": max(sample[2] for sample in samples),
        "GB when replay fills": once_full[0],
        "GB at the end": once_full[-1],
    }


def main(seeds: list[str]) -> None:
    results: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for seed in seeds:
            cache = root / f"cache-{seed}"
            results[seed] = train(root / seed, cache, "--seed", seed)
            warm = train(root / f"warm-{seed}", cache, "--seed", seed, "--steps", "40k")
            results[seed]["first update when cached, s"] = warm["first update, s"]
        replays = on_each_core(partial(stock.replay, "ant"), [root / seed for seed in seeds])
        for seed, replay in zip(seeds, replays, strict=True):
            results[seed]["return in stock Brax"] = replay.mean_return
    print("| |", " | ".join(f"Seed {seed}" for seed in seeds), "| Median |")
    print("| --- " * (len(seeds) + 2) + "|")
    for name in results[seeds[0]]:
        values = [results[seed][name] for seed in seeds]
        cells = [f"{v:,.{2 if v < 10 else 0}f}" for v in (*values, statistics.median(values))]
        print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main(sys.argv[1:] or ["0", "1", "2"])
