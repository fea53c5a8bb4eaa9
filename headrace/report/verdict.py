"""What a person should know of some runs, and do next, in sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, stdev

from headrace.config.kinds import short
from headrace.report.bottleneck import BUSY_SHARE
from headrace.report.reading import Run, is_number, mean, shares

_NOTABLE = 0.1  # of the range that the return has covered
_FEWEST_SCORES = 6  # for a trend

_LOSSES = {
    "rows_lost": "Rows lost before or in replay: {:,}.",
    "bad_steps": "Steps that gave NaN or a huge value, and were dropped: {:,}. "
    "`headrace check` names the field.",
    "skipped_updates": "Updates skipped as not finite: {:,}. Try a lower `--learning-rate`.",
    "failed_saves": "Saves that failed: {:,}. Check the room in the run's folder, and train.log.",
}


def verdict(runs: Sequence[Run]) -> list[str]:
    """For one run, or for seeds of each other. Backticks mark flags and commands."""
    outcome = _outcome(runs[0]) if len(runs) == 1 else _outcomes(runs)
    return [*outcome, *_learning(runs), *_speed(runs), *_trouble(runs)]


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _ending(run: Run) -> str:
    span = f"{short(run.total('env_steps'))} steps in {duration(run.total('wall_seconds'))}"
    if run.status == "done":
        return f"finished {span}"
    if run.status == "running":
        return f"is still going, or was killed, after {span}"
    if run.status == "failed":
        error = str(run.summary.get("error") or "see train.log").strip()
        return f"failed after {span}: {error.rstrip('.')}"
    return f"was {run.status} after {span}"


def _outcome(run: Run) -> Iterator[str]:
    ending, last = _ending(run), run.last_return
    if last is None:
        yield f"The run {ending}."
        yield "No policy has been evaluated."
    elif run.status == "done":
        yield f"The run {ending}, with a return of {figure(last)}."
    else:
        yield f"The run {ending}."
        yield f"Its last evaluation gave a return of {figure(last)}."
    target = run.settings.target_return
    if run.status == "done" and target is not None and last is not None and last < target:
        yield f"It did not reach the target of {figure(target)}."


def _outcomes(runs: Sequence[Run]) -> Iterator[str]:
    done = [run for run in runs if run.status == "done"]
    returns = [run.last_return for run in done if run.last_return is not None]
    sentence = f"{len(done)} of {len(runs)} seeds finished"
    if len(returns) > 1:
        sentence += (
            f", with a return of {figure(fmean(returns))} ± {figure(stdev(returns))} "
            f"(from {figure(min(returns))} to {figure(max(returns))})"
        )
    elif returns:
        sentence += f", with a return of {figure(returns[0])}"
    yield f"{sentence}."
    for run in runs:
        if run.status != "done":
            yield f"Seed {run.settings.seed} {_ending(run)}."


def _trend(run: Run) -> str | None:
    returns = [line["eval_return"] for line in run.scores]
    if len(returns) < _FEWEST_SCORES:
        return None
    spreads = [x for line in run.scores if is_number(x := line.get("eval_return_std"))]
    noise = 2 * fmean(spreads or [0]) / math.sqrt(run.settings.eval_episodes)
    notable = max(noise, _NOTABLE * (max(returns) - min(returns)))
    quarter = max(2, len(returns) // 4)
    late, before = fmean(returns[-quarter:]), fmean(returns[-2 * quarter : -quarter])
    if max(returns) - returns[0] <= notable:
        return "stuck"
    if max(returns) - returns[-1] > notable + noise:
        return "fell"
    return "rising" if late - before > notable else "level"


def _learning(runs: Sequence[Run]) -> Iterator[str]:
    sentences = {
        "stuck": "The return never rose above its start{}. Check the reward with `headrace check`, "
        "or try another `--algo`.",
        "fell": "The return ended well below its best{}. Use `--checkpoint best`, or train with a "
        "lower `--learning-rate`.",
        "rising": "The return was still rising{}, so more `--steps` should raise it.",
        "level": "The return had levelled off{}.",
    }
    if runs[0].settings.learning_rate_schedule != "constant":
        sentences["level"] += (
            " The step size falls as a run goes on, so a longer one may do better."
        )
    trends = Counter(map(_trend, runs))
    for trend, sentence in sentences.items():
        if count := trends[trend]:
            detail = f" in {count} of {len(runs)} seeds" * (len(runs) > 1)
            if trend == "fell" and len(runs) == 1:
                detail = f" of {figure(runs[0].best_return or 0)}"
            yield sentence.format(detail)


def _speed(runs: Sequence[Run]) -> Iterator[str]:
    run, time = runs[0], shares(runs)
    if "learner_busy" not in time or "actors_busy" not in time:
        return
    busy = time["learner_busy"]
    actors = round(mean(runs, "actors") or run.count("actors") or 1)
    # Older runs logged what held the learner back, and not for how long.
    blamed = Counter(line.get("bottleneck") for each in runs for line in each.progress)
    to_replay = blamed["replay"] > blamed["actors"]
    for_replay = time.get("learner_wait_replay", (1 - busy) * to_replay)
    for_actors = time.get("learner_wait_actors", (1 - busy) * (not to_replay))
    held_up = time.get("actors_wait_replay", 0)
    if run.settings.in_process:
        yield "The stages took turns in one process. Drop `--in-process` to let them overlap."
    elif busy >= BUSY_SHARE:
        yield from _slow_learner(run, busy, time["actors_busy"], actors)
    elif for_replay > for_actors or held_up > time["actors_busy"]:
        who, share = max(("The learner", for_replay), ("Actors", held_up), key=lambda x: x[1])
        remedy = f"`--shards {(run.count('shards') or 1) + 1}`"
        if time.get("replay_busy", 1) < 0.5 and who == "The learner":
            remedy = f"`--prefetch {min(64, 2 * run.settings.prefetch)}`, as replay was mostly idle"
        yield f"{who} waited for replay {share:.0%} of the time; try {remedy}."
    else:
        yield from _slow_actors(run, busy, for_actors, time["actors_busy"], actors)
    first = run.summary.get("first_update_seconds")
    if is_number(first) and first > max(30, run.total("wall_seconds") / 2):
        yield (
            f"Start-up took {duration(first)}, over half of the run. Compiled code is cached, so "
            "the next run of this env should start sooner."
        )


def _slow_learner(run: Run, busy: float, actors_busy: float, actors: int) -> Iterator[str]:
    remedies = ["a GPU"] * (run.summary.get("device") == "cpu")
    if (ratio := run.settings.ratio) and (ratio > 1 or not run.settings.on_policy):
        remedies.append(f"a `--samples-per-insert` below {ratio:g}")
    remedies.append("smaller `--critic-layers`")
    yield (
        f"The learner set the pace, busy {busy:.0%} of the time, so more actors would not help. "
        f"For more steps a second, try {', or '.join(remedies)}."
    )
    enough = max(1, math.ceil(actors * actors_busy / BUSY_SHARE))
    if enough < actors:
        yield f"The {actors} actors were busy {actors_busy:.0%} of the time; {enough} would do."


def _slow_actors(
    run: Run, busy: float, waited: float, actors_busy: float, actors: int
) -> Iterator[str]:
    s, opening = run.settings, f"The learner waited for data {waited:.0%} of the time"
    if s.on_policy and s.max_lag == 0:
        yield (
            f"{opening}: with `--max-lag 0`, it and the actors take turns. More actors would "
            "shorten their turn, and `--max-lag 1` would let the two overlap."
        )
    elif actors_busy < 0.5:
        yield (
            f"{opening}, yet actors were busy only {actors_busy:.0%} of theirs, so the time went "
            "on messages. Try a larger `--chunk-steps` or `--envs-per-actor`."
        )
    else:
        needed = max(actors + 1, round(actors * (busy + waited) / max(busy, 0.01)))
        yield f"{opening}; about {needed} actors would feed it. It had {actors}."
    if run.summary.get("engine") == "xla":
        yield "The envs ran on XLA, which is far slower than lanes. `headrace check` says why."


def _trouble(runs: Sequence[Run]) -> Iterator[str]:
    restarted = sum((run.restarted for run in runs), Counter[str]())
    if resumes := restarted.pop("run", 0):
        yield f"Training was resumed {_counted(resumes, 'time')}."
    if restarted:
        parts = ", ".join(_counted(n, f"{kind} restart") for kind, n in restarted.items())
        yield f"It took {parts}; see Restarts for why."
    for key, sentence in _LOSSES.items():
        if count := sum(run.count(key) for run in runs):
            yield sentence.format(count)
