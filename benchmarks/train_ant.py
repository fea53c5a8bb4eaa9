"""`headrace train --env ant` with nothing cached: time, start-up, memory, and return in stock Brax.

python benchmarks/train_ant.py [SEED ...]
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from common import stock
from common.processes import Memory, memory, on_each_core
from common.runs import read_summary, train_command
from common.tables import figure, print_header, print_row
from headrace.runs.logs import read_metrics

SAMPLE_SECONDS = 2

Column = dict[str, float]  # one seed's figures, by the title of their row


def train(out: Path, cache: Path, *flags: str) -> Column:
    """Trains to the end, and samples the run's memory meanwhile."""
    variables = os.environ | {"HEADRACE_CACHE_DIR": str(cache)}
    command = train_command("ant", out, *flags)
    samples: dict[float, Memory] = {}  # by the seconds since the command
    start = time.monotonic()
    with psutil.Popen(command, env=variables, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            elapsed = time.monotonic() - start
            samples[elapsed] = memory(job)
            with suppress(psutil.TimeoutExpired):
                job.wait(SAMPLE_SECONDS)
    seconds = time.monotonic() - start
    summary = read_summary(out)
    assert summary["status"] == "done", summary
    full_at = time_of_fullest_replay(out)
    ending_at = summary["wall_seconds"] - SAMPLE_SECONDS
    once_full = [sample.gb for at, sample in samples.items() if full_at <= at < ending_at] or [0]
    return {
        "seconds": seconds,
        "first update, s": summary["first_update_seconds"],
        "env steps/s": summary["env_steps_per_second"],
        "own evaluation": summary["eval_return"],
        "peak GB": max(sample.gb for sample in samples.values()),
        "peak summed RSS, GB": max(sample.summed_rss_gb for sample in samples.values()),
        "GB when replay fills": once_full[0],
        "GB at the end": once_full[-1],
    }


def time_of_fullest_replay(out: Path) -> float:
    """The run's `wall_seconds` when replay first held its most rows."""
    fullest = max(read_metrics(out), key=lambda line: line.get("replay_rows", 0))
    return fullest["wall_seconds"]


def main(seeds: list[str]) -> None:
    columns = []
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        for seed in seeds:
            cache = root / f"cache-{seed}"
            column = train(root / seed, cache, f"--seed={seed}")
            warm = train(root / f"warm-{seed}", cache, f"--seed={seed}", "--steps=40k")
            column["first update when cached, s"] = warm["first update, s"]
            columns.append(column)
        scores = on_each_core(partial(stock.score, "ant"), [root / seed for seed in seeds])
        for column, score in zip(columns, scores, strict=True):
            column["return in stock Brax"] = score.mean_return
    print_header("", *(f"Seed {seed}" for seed in seeds), "Median")
    for title in columns[0]:
        values = [column[title] for column in columns]
        print_row(title, *map(figure, values), figure(statistics.median(values)))


if __name__ == "__main__":
    main(sys.argv[1:] or ["0", "1", "2"])
