"""The last lines of a run."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headrace.monitor.display import clock, labelled
from headrace.runs import folder


def closing(summary: dict[str, Any], path: Path, has_policy: bool) -> Iterator[str]:
    work = f"{summary['env_steps']:,} steps and {summary['gradient_steps']:,} updates"
    yield f"{summary['status'].capitalize()}: {work} in {clock(summary['wall_seconds'])}."
    if summary.get("bad_steps"):
        yield (
            f"{summary['bad_steps']:,} steps gave NaN or huge numbers, and were left out. What led "
            f"to the first is in {folder.BAD_STEP}."
        )
    if summary.get("skipped_updates"):
        yield f"{summary['skipped_updates']:,} updates were not finite, and were skipped."
    if restarts := [f"{kind} {n}" for kind, n in summary["restarts"].items() if n]:
        yield f"Restarts: {', '.join(restarts)}. {summary['rows_lost']:,} rows were lost."
    if summary["eval_return"] is not None:
        yield "Return {eval_return:,.1f}; the best was {best_eval_return:,.1f}.".format(**summary)
    if has_policy and summary["status"] != "done":
        yield f"The run is saved. Go on with: headrace resume {shlex.quote(str(path))}"
    elif has_policy:
        yield f"The policy is saved. Score it with: headrace eval {shlex.quote(str(path))}"
    else:
        yield "No policy was saved: training had not begun, or the kernels were not yet checked."


def finished(summary: dict[str, Any], path: Path) -> Iterator[str]:
    work = f"{summary['env_steps']:,} steps, with a return of {summary['eval_return']:,.1f}"
    yield f"{path} has finished: {work}."
    yield "To train it further, give headrace resume more --steps or --seconds."


def several(summary: dict[str, Any]) -> Iterator[str]:
    """The last lines of `--seeds`."""
    yield ""
    for run in summary["runs"]:
        is_done = run["status"] == "done"
        outcome = f"return {run['eval_return']:,.1f}" if is_done else run["status"]
        yield labelled(f"seed {run['seed']} ", outcome)
    if done := sum(run["status"] == "done" for run in summary["runs"]):
        spread = f", standard deviation {summary['eval_return_std']:,.1f}" if done > 1 else ""
        over = f"over {done} seed{'s' * (done > 1)}"
        yield f"Mean return {summary['eval_return']:,.1f}{spread}, {over}."
