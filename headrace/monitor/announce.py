"""The last lines of a run."""

import shlex
from collections.abc import Iterator
from typing import Any

from headrace.core.messages import Score
from headrace.monitor.figures import duration
from headrace.monitor.summary import RunStatus, Summary
from headrace.runs import folder
from headrace.runs.store import Place


def score_in_words(score: Score) -> str:
    """A phrase such as "return 9.5"."""
    bad = f"{score.bad_episodes:,} gave NaN or huge numbers"
    if score.eval_return is None:
        return f"no return (of its episodes, all {bad})" if score.bad_episodes else "no return"
    words = f"return {score.eval_return:,.1f}"
    return f"{words} (of its episodes, {bad} and are left out)" if score.bad_episodes else words


def closing(summary: Summary, path: Place, has_policy: bool) -> Iterator[str]:
    work = f"{summary.env_steps:,} steps and {summary.gradient_steps:,} updates"
    yield f"{summary.status.capitalize()}: {work} in {duration(summary.wall_seconds)}."
    if summary.bad_steps:
        yield (
            f"{summary.bad_steps:,} steps gave NaN or huge numbers, and were left out. What led "
            f"to the first is in {folder.BAD_STEP}."
        )
    if summary.skipped_updates:
        yield f"{summary.skipped_updates:,} updates were not finite, and were skipped."
    restarts = [f"{kind} {count}" for kind, count in summary.restarts.items() if count]
    if restarts:
        yield f"Restarts: {', '.join(restarts)}. {summary.all_rows_lost:,} rows were lost."
    score = Score(summary.eval_return, summary.eval_bad_episodes)
    if score.is_known:
        best = summary.best_eval_return
        ranking = "no policy counts as the best" if best is None else f"the best was {best:,.1f}"
        words = score_in_words(score)
        yield f"{words[0].upper()}{words[1:]}; {ranking}."
    if not has_policy:
        yield "No policy was saved: training had not begun, or the kernels were not yet checked."
    elif summary.status is RunStatus.DONE:
        yield f"The policy is saved. Score it with: headrace eval {shlex.quote(str(path))}"
    else:
        yield f"The run is saved. Go on with: headrace resume {shlex.quote(str(path))}"


def finished(summary: dict[str, Any], path: Place) -> Iterator[str]:
    """For a resume that has nothing left to do."""
    work = f"{summary['env_steps']:,} steps, {score_in_words(Score.of_run(summary))}"
    yield f"{path} has finished: {work}."
    yield "To train it further, give headrace resume more --steps or --seconds."
