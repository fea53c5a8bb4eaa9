"""The part of the verdict that names a run's bottleneck, and the flags that would ease it."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from headrace.core.events import BUSY_SHARE
from headrace.report.formats import duration
from headrace.report.reading import Run, is_number, mean, time_shares

_MOSTLY_IDLE = 0.5  # a role that works for less of its time than this is not overloaded
_MAX_PREFETCH = 64  # the most that the setting takes
_SLOW_START_SECONDS = 30


@dataclass(frozen=True)
class _Load:
    """The mean shares of time that the roles spent working and waiting."""

    actors: int  # how many there were, on average
    learner_busy: float
    learner_wait_actors: float
    learner_wait_replay: float
    actors_busy: float
    actors_wait_replay: float
    replay_busy: float


def advice(runs: Sequence[Run]) -> Iterator[str]:
    """Sentences about the speed of one run, or of the seeds of a group."""
    load = _load_of(runs)
    if load is None:
        return
    run = runs[0]
    learner_waits_for_replay = load.learner_wait_replay > load.learner_wait_actors
    actors_wait_for_replay = load.actors_wait_replay > load.actors_busy
    if run.settings.in_process:
        yield "The roles took turns in one process. Drop `--in-process` to let them overlap."
    elif load.learner_busy >= BUSY_SHARE:
        yield from _slow_learner(run, load)
    elif learner_waits_for_replay or actors_wait_for_replay:
        yield _slow_replay(run, load)
    else:
        yield from _slow_actors(run, load)
    yield from _slow_start(run)


def _load_of(runs: Sequence[Run]) -> _Load | None:
    """None if the runs have not logged how their time was spent."""
    shares = time_shares(runs)
    if "learner_busy" not in shares or "actors_busy" not in shares:
        return None
    # Older runs logged what held the learner back, but not for how long.
    waits = {"learner_wait_actors": 0.0, "learner_wait_replay": 0.0}
    blamed = Counter(line.get("bottleneck") for run in runs for line in run.periodic)
    cause = "replay" if blamed["replay"] > blamed["actors"] else "actors"
    waits[f"learner_wait_{cause}"] = 1 - shares["learner_busy"]
    shares = waits | shares
    return _Load(
        actors=round(mean(runs, "actors") or runs[0].count("actors") or 1),
        learner_busy=shares["learner_busy"],
        learner_wait_actors=shares["learner_wait_actors"],
        learner_wait_replay=shares["learner_wait_replay"],
        actors_busy=shares["actors_busy"],
        actors_wait_replay=shares.get("actors_wait_replay", 0),
        replay_busy=shares.get("replay_busy", 1),
    )


def _slow_learner(run: Run, load: _Load) -> Iterator[str]:
    remedies = []
    if run.summary.get("device") == "cpu":
        remedies.append("a GPU")
    ratio = run.settings.ratio
    if ratio and (ratio > 1 or not run.settings.on_policy):  # PPO needs at least one epoch
        remedies.append(f"a `--samples-per-insert` below {ratio:g}")
    remedies.append("smaller `--critic-layers`")
    yield (
        f"The learner set the pace, busy {load.learner_busy:.0%} of the time, so more actors "
        f"would not help. For more steps a second, try {', or '.join(remedies)}."
    )
    enough = max(1, math.ceil(load.actors * load.actors_busy / BUSY_SHARE))
    if enough < load.actors:
        yield (
            f"The {load.actors} actors were busy {load.actors_busy:.0%} of the time; "
            f"{enough} would do."
        )


def _slow_replay(run: Run, load: _Load) -> str:
    remedy = f"`--shards {(run.count('shards') or 1) + 1}`"
    if load.actors_wait_replay > load.learner_wait_replay:
        return f"Actors waited for replay {load.actors_wait_replay:.0%} of the time; try {remedy}."
    if load.replay_busy < _MOSTLY_IDLE:
        prefetch = min(_MAX_PREFETCH, 2 * run.settings.prefetch)
        remedy = f"`--prefetch {prefetch}`, as replay was mostly idle"
    share = load.learner_wait_replay
    return f"The learner waited for replay {share:.0%} of the time; try {remedy}."


def _slow_actors(run: Run, load: _Load) -> Iterator[str]:
    opening = f"The learner waited for data {load.learner_wait_actors:.0%} of the time"
    if run.settings.on_policy and run.settings.max_lag == 0:
        yield (
            f"{opening}: with `--max-lag 0`, it and the actors take turns. More actors would "
            "shorten their turn, and `--max-lag 1` would let the two overlap."
        )
    elif load.actors_busy < _MOSTLY_IDLE:
        yield (
            f"{opening}, yet actors were busy only {load.actors_busy:.0%} of theirs, so the time "
            "went on messages. Try a larger `--chunk-steps` or `--envs-per-actor`."
        )
    else:
        available = load.learner_busy + load.learner_wait_actors
        in_proportion = round(load.actors * available / max(load.learner_busy, 0.01))
        needed = max(load.actors + 1, in_proportion)
        yield f"{opening}; about {needed} actors would feed it. It had {load.actors}."
    if run.summary.get("engine") == "xla":
        yield "The envs ran on XLA, which is far slower than lanes. `headrace check` says why."


def _slow_start(run: Run) -> Iterator[str]:
    seconds = run.summary.get("first_update_seconds")
    if is_number(seconds) and seconds > max(_SLOW_START_SECONDS, run.wall_seconds / 2):
        yield (
            f"Start-up took {duration(seconds)}, over half of the run. Compiled code is cached, so "
            "the next run of this env should start sooner."
        )
