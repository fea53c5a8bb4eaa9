"""A sweep from start to end: its folder, its trials, the confirmation and the results."""

import csv
import io
import shlex
import time
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import tomli_w

from headrace.config import loader
from headrace.config.settings import Settings
from headrace.core.errors import BadInput, RunFailed
from headrace.envs import sources
from headrace.monitor.display import labelled, say
from headrace.report import sweep as sweep_report
from headrace.report.sweep import Outcome, TrialResult
from headrace.runs import folder, store
from headrace.runs.lock import Lock
from headrace.tools.sweep.search import Search, final_return
from headrace.tools.sweep.space import TABLE, Space, read_space
from headrace.tools.sweep.workers import Job, Workers

CONFIG = "sweep.toml"  # marks a sweep's folder
_SIZES = "sweep.json"
_TRIALS = "trials.csv"
_BEST = "best.toml"
_FRESH_SEEDS = 10**6  # above the sweep's own seed, and so beyond every trial's


@dataclass(frozen=True)
class Sizes:
    """How long a sweep is. It may be given more later."""

    trials: int = 20
    confirm_seeds: int = 3


def sweep(target: Path, given: dict[str, Any], sizes: dict[str, int], parallel: int | None) -> None:
    """Starts or goes on with the sweep that a config file or a sweep's folder describes.

    `given` has the flags `out` and `address`, and `sizes` those of `Sizes`.
    """
    space, path = _open(target, given)
    placing = {"address": given["address"]} if "address" in given else {}
    workers = Workers.for_runs_like(space.fixed | placing, parallel)
    workers = replace(workers, placing={**workers.placing, **placing})
    _refuse_unread(space, workers.settings)
    with folder.using(path, "out: "):
        path.mkdir(parents=True, exist_ok=True)
        lock = Lock(path)
    with closing(lock), folder.using(path, error_type=RunFailed):
        store.write(path / CONFIG, tomli_w.dumps({**space.fixed, TABLE: space.table}).encode())
        size = Sizes(**folder.read_json(path / _SIZES, {}) | sizes)
        folder.write_json(path / _SIZES, asdict(size))
        say(labelled("sweep", f"{size.trials} trials, {len(workers.shares)} at a time, in {path}"))
        search = Search(path, space, workers.settings)
        try:
            workers.run(search.jobs(size.trials))
            outcome = Outcome(search.results())
            if outcome.best is None:
                raise RunFailed(f"no trial finished. Each has its train.log, in {path}.")
            confirmed = _confirm(path, space, workers, outcome.best, size.confirm_seeds)
        except KeyboardInterrupt:
            say(f"The sweep is saved. Go on with: headrace sweep {shlex.quote(str(path))}")
            raise
        _write_results(path, space, workers.settings, replace(outcome, confirmed=confirmed))


def _open(target: Path, given: dict[str, Any]) -> tuple[Space, Path]:
    """The space, with its env as a run would store it, and the sweep's folder."""
    if target.is_dir():
        if not (target / CONFIG).exists():
            raise BadInput(f"{target} holds no sweep. Name a config file with a [{TABLE}] table.")
        return read_space(target / CONFIG), target.absolute()
    space = read_space(target)
    fixed = dict(space.fixed)
    default = f"runs/sweep-{target.stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    out = given.get("out", fixed.pop("out", default))
    if not store.is_local(store.locate(out, "out: ")):
        raise BadInput(f"out: a sweep keeps its journal in a local folder, and {out} is none.")
    path = Path(out).expanduser().absolute()
    fixed["env"] = sources.locate(Settings(env=fixed["env"])).env
    if "algo" not in space.ranges:  # a range may be one of SAC's, which decides it
        fixed["algo"] = loader.with_algorithm(dict.fromkeys(space.ranges) | fixed)["algo"]
    space = replace(space, fixed=fixed)
    if (path / CONFIG).exists():
        stored = read_space(path / CONFIG)
        if (stored.fixed, stored.ranges) != (space.fixed, space.ranges):
            raise BadInput(f"out: {out} holds a sweep with other settings. Choose a new folder.")
    elif path.exists() and not (path.is_dir() and {x.name for x in path.iterdir()} <= {"resume"}):
        raise BadInput(f"out: {out} is taken, and holds no sweep. Choose a new folder.")
    return space, path


def _refuse_unread(space: Space, settings: Settings) -> None:
    if "algo" in space.ranges:
        return
    if unread := loader.unread([name.partition(".")[0] for name in space.ranges], settings.algo):
        raise BadInput(f"[{TABLE}] varies {', '.join(unread)}, which {settings.algo} does not use.")


def _confirm(
    path: Path, space: Space, workers: Workers, best: TrialResult, count: int
) -> dict[int, float | None]:
    """The best trial was picked partly for its luck, so it is trained again on other seeds."""
    first = workers.settings.seed + _FRESH_SEEDS
    seeds = [(first + n) % 2**32 for n in range(count)]
    runs = {seed: path / f"confirm-{best.number}" / f"seed-{seed}" for seed in seeds}

    def report(job: Job, error: str | None) -> None:
        result = (
            f"failed: {error}" if error else sweep_report.return_in_words(final_return(job.path))
        )
        say(f"trial {best.number} again, on seed {job.overrides['seed']}: {result}")

    overrides = space.overrides(best.values)
    left = [seed for seed in seeds if final_return(runs[seed]) is None]
    workers.run(Job(runs[seed], overrides | {"seed": seed}, report) for seed in left)
    return {seed: final_return(run) for seed, run in runs.items()}


def _write_results(path: Path, space: Space, settings: Settings, outcome: Outcome) -> None:
    assert outcome.best is not None
    best = space.overrides(outcome.best.values)
    for name in ("seed", "address"):
        best.pop(name, None)
    store.write(path / _BEST, tomli_w.dumps(best).encode())
    text = io.StringIO()
    csv.writer(text).writerows(outcome.table(exact=True))
    store.write(path / _TRIALS, text.getvalue().encode())
    logarithmic = [name for name, each in space.ranges.items() if getattr(each, "log", False)]
    page = sweep_report.page(f"{path.name}: {settings.env}", outcome, logarithmic)
    store.write(path / folder.REPORT, page.encode())

    rows = outcome.table(exact=False)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    say("")
    for row in rows:
        say("  ".join(map(str.ljust, row, widths)).rstrip())
    say("")
    for sentence in outcome.verdict():
        say(sentence)
    say(f"The plots are in {path / folder.REPORT}")
    say(f"Train with the best: headrace train --config {shlex.quote(str(path / _BEST))}")
