"""The report's verdict: sentences that say how a run went, and what to try next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from statistics import fmean, stdev

from headrace.config.formatting import short
from headrace.report import speed
from headrace.report.formats import counted, duration, number
from headrace.report.reading import RESUMED, Run, is_number

_NOTABLE_SHARE = 0.1  # of the range that the return has covered; a smaller change is no trend
_MIN_EVALUATIONS = 6  # for a trend
_STANDING_MARGIN = 0.1  # a robot that has learned to stand well beats doing nothing by up to this
# Of the entropy of one action after the tanh. A uniform action has the most, 0.69.
_COLLAPSED_ENTROPY = -2.0  # a spread of 0.03
_RUNAWAY_STD = 1.5  # before the tanh, where most actions are then near their limits
_RUNAWAY_GROWTH = 2.0


class Trend(Enum):
    """How a run's evaluation return developed."""

    NEVER_ROSE = auto()
    FELL = auto()
    RISING = auto()
    PLATEAU = auto()


_TREND_SENTENCES = {
    Trend.NEVER_ROSE: "The return never rose above its start{detail}. Check the reward with "
    "`headrace check`, or try another `--algo`.",
    Trend.FELL: "The return ended well below its best{detail}. Use `--checkpoint best`, or train "
    "with a lower `--learning-rate`.",
    Trend.RISING: "The return was still rising{detail}, so more `--steps` should raise it.",
    Trend.PLATEAU: "The return had levelled off{detail}.",
}

# For each count in the summary that should be zero.
_PROBLEM_SENTENCES = {
    "rows_lost": "Rows lost before or in replay: {:,}.",
    "bad_steps": "Steps that gave NaN or a huge value, and were dropped: {:,}. "
    "`headrace check` names the field.",
    "skipped_updates": "Updates skipped as not finite: {:,}. Try a lower `--learning-rate`.",
    "failed_saves": "Saves that failed: {:,}. Check the room in the run's folder, and train.log.",
}


def verdict(runs: Sequence[Run]) -> list[str]:
    """The sentences for one run, or for the seeds of a group. Backticks mark flags and commands."""
    result = _result_of_run(runs[0]) if len(runs) == 1 else _result_of_seeds(runs)
    learning = [*_against_doing_nothing(runs), *_learning(runs), *_exploration(runs)]
    return [*result, *learning, *speed.advice(runs), *_problems(runs)]


def _ending(run: Run) -> str:
    """How the run ended, as the rest of a sentence whose subject is the run."""
    span = f"{short(run.env_steps)} steps in {duration(run.wall_seconds)}"
    if run.is_done:
        return f"finished {span}"
    if run.is_running:
        return f"is still going, or was killed, after {span}"
    if run.has_failed:
        error = str(run.summary.get("error") or "see train.log").strip()
        return f"failed after {span}: {error.rstrip('.')}"
    return f"was {run.status} after {span}"


def _result_of_run(run: Run) -> Iterator[str]:
    last_return = run.last_return
    if last_return is None:
        yield f"The run {_ending(run)}."
        if run.bad_episodes:
            yield "Its last evaluation gave no return."
        else:
            yield "No policy has been evaluated."
    elif run.is_done:
        yield f"The run {_ending(run)}, with a return of {number(last_return)}."
        target = run.settings.target_return
        if target is not None and last_return < target:
            yield f"It did not reach the target of {number(target)}."
    else:
        yield f"The run {_ending(run)}."
        yield f"Its last evaluation gave a return of {number(last_return)}."


def _result_of_seeds(runs: Sequence[Run]) -> Iterator[str]:
    done = [run for run in runs if run.is_done]
    returns = [run.last_return for run in done if run.last_return is not None]
    sentence = f"{len(done)} of {len(runs)} seeds finished"
    if len(returns) > 1:
        sentence += (
            f", with a return of {number(fmean(returns))} ± {number(stdev(returns))} "
            f"(from {number(min(returns))} to {number(max(returns))})"
        )
    elif returns:
        sentence += f", with a return of {number(returns[0])}"
    yield f"{sentence}."
    for run in runs:
        if not run.is_done:
            yield f"Seed {run.settings.seed} {_ending(run)}."


def _trend(run: Run) -> Trend | None:
    """None if the run has too few evaluations to tell."""
    returns = run.returns
    if len(returns) < _MIN_EVALUATIONS:
        return None
    noise = _evaluation_noise(run)
    notable_change = max(noise, _NOTABLE_SHARE * (max(returns) - min(returns)))
    if max(returns) - returns[0] <= notable_change:
        return Trend.NEVER_ROSE
    if max(returns) - returns[-1] > notable_change + noise:
        return Trend.FELL
    quarter = max(2, len(returns) // 4)
    last_quarter = fmean(returns[-quarter:])
    third_quarter = fmean(returns[-2 * quarter : -quarter])
    return Trend.RISING if last_quarter - third_quarter > notable_change else Trend.PLATEAU


def _evaluation_noise(run: Run) -> float:
    """Two standard errors of an evaluation's mean return."""
    logged = (line.get("eval_return_std") for line in run.kept_evaluations)
    deviations = [value for value in logged if is_number(value)]
    return 2 * fmean(deviations or [0]) / math.sqrt(run.settings.eval_episodes)


def _learning(runs: Sequence[Run]) -> Iterator[str]:
    counts = Counter(map(_trend, runs))
    for trend, template in _TREND_SENTENCES.items():
        if not counts[trend]:
            continue
        detail = _in_seeds(counts[trend], runs)
        if len(runs) == 1 and trend is Trend.FELL:
            detail = f" of {number(runs[0].best_return or 0)}"
        sentence = template.format(detail=detail)
        if trend is Trend.PLATEAU and runs[0].settings.learning_rate_schedule != "constant":
            sentence += " The learning rate decays as a run goes on, so a longer one may do better."
        yield sentence


def _has_not_beaten_baseline(run: Run) -> bool:
    baseline = run.baseline_return
    if baseline is None or run.last_return is None:
        return False
    margin = max(_STANDING_MARGIN * abs(baseline), _evaluation_noise(run))
    return run.last_return <= baseline + margin


def _against_doing_nothing(runs: Sequence[Run]) -> Iterator[str]:
    baselines = [run.baseline_return for run in runs if run.baseline_return is not None]
    if not baselines:
        return
    baseline = number(fmean(baselines))
    count = sum(map(_has_not_beaten_baseline, runs))
    if not count:
        yield f"Doing nothing scores {baseline}."
        return
    yield (
        f"The policy has not clearly beaten doing nothing{_in_seeds(count, runs)}, which scores "
        f"{baseline}. See what it does with `headrace render`. If a robot only stands, let its "
        "penalties rise slowly, with `--penalty-ramp`."
    )


def _in_seeds(count: int, runs: Sequence[Run]) -> str:
    return f" in {count} of {len(runs)} seeds" if len(runs) > 1 else ""


def _has_collapsed(run: Run) -> bool:
    """SAC holds its entropy at a target, so only a miss of that counts."""
    entropies = run.logged("entropy")
    is_continuous = run.logged("action_std") or run.logged("temperature")
    floor = _COLLAPSED_ENTROPY
    if run.logged("temperature"):
        floor = min(floor, vars(run.settings)["target_entropy"] - 1)
    return bool(is_continuous and entropies and entropies[-1] < floor) and not _has_run_away(run)


def _has_run_away(run: Run) -> bool:
    spreads = run.logged("action_std")
    if not spreads:
        return False
    return (
        spreads[-1] > min(_RUNAWAY_STD, _RUNAWAY_GROWTH * spreads[0]) and spreads[-1] > spreads[0]
    )


def _exploration(runs: Sequence[Run]) -> Iterator[str]:
    flag = "`--entropy-cost`" if runs[0].logged("action_std") else "`--target-entropy`"
    if count := sum(map(_has_collapsed, runs)):
        yield (
            f"The spread of the actions has collapsed{_in_seeds(count, runs)}, so the policy no "
            f"longer explores. If it has more to learn, raise {flag}."
        )
    if count := sum(map(_has_run_away, runs)):
        yield (
            f"The spread of the actions has run away{_in_seeds(count, runs)}, so noise drowns the "
            f"policy. Lower {flag}."
        )


def _problems(runs: Sequence[Run]) -> Iterator[str]:
    restarts = sum((run.restart_counts for run in runs), Counter[str]())
    if resumes := restarts.pop(RESUMED, 0):
        yield f"Training was resumed {counted(resumes, 'time')}."
    if restarts:
        listed = ", ".join(counted(count, f"{kind} restart") for kind, count in restarts.items())
        yield f"It took {listed}; see Restarts for why."
    if count := sum(run.bad_episodes for run in runs):
        yield f"Evaluation episodes that gave NaN or a huge value, and were left out: {count:,}."
    for key, sentence in _PROBLEM_SENTENCES.items():
        if count := sum(run.count(key) for run in runs):
            yield sentence.format(count)
