"""Makes the requests that resume a run or a folder of seeds, and finds the run that one names."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from headrace.config import conflicts, loader
from headrace.config.settings import SETTINGS
from headrace.core.errors import BadInput
from headrace.launch.prepare.request import RunRequest
from headrace.launch.prepare.stored_run import StoredRun
from headrace.runs import folder, store
from headrace.runs.seeds import SeedsFolder


def request_for(path: str | os.PathLike[str], given: Mapping[str, Any]) -> RunRequest:
    """The request of `headrace resume`, for a run or for a folder of seeds."""
    out = loader.parse("DIR", path if store.is_local(path) else str(path), SETTINGS["out"].kind)
    overrides = loader.clean(given) | {"out": out, "resume": True}
    conflicts.refuse_two_runtimes(overrides)
    if group := SeedsFolder.open(out):
        overrides["seeds"] = tuple(group.seeds)
    else:
        folder.open_run(out)  # refuses a folder that holds no run
    return RunRequest(overrides, is_resume_command=True)


def requests_by_seed(group: SeedsFolder, request: RunRequest) -> dict[int, RunRequest]:
    """The request for each seed of a folder.

    `headrace resume` is given no settings, so under it a seed that has not begun takes those of the
    first seed that has.
    """
    common = request.without_seeds().overrides
    by_seed = {seed: {**common, "seed": seed, "out": str(group.run(seed))} for seed in group.seeds}
    begun = [seed for seed in group.seeds if folder.has_begun(group.run(seed))]
    not_begun = [seed for seed in group.seeds if seed not in begun]
    if request.is_resume_command and not_begun:
        if not begun:
            raise BadInput(f"no seed of {group.path} has begun. Repeat its command, with --resume.")
        first = StoredRun(RunRequest(by_seed[begun[0]]))
        for seed in not_begun:
            by_seed[seed] = first.overrides | loader.over(first.overrides, by_seed[seed])
    return {seed: replace(request, overrides=own) for seed, own in by_seed.items()}


def find_stored_run(request: RunRequest) -> StoredRun | None:
    """The run that the request resumes. None if it asks for no resume, or the run has not begun."""
    overrides = request.overrides
    if not overrides.get("resume"):
        return None
    # A run that has lost its mark is refused by `StoredRun`, which says how to mend it.
    if any(folder.holds(overrides["out"], name) for name in (folder.MARK, folder.ORIGIN)):
        return StoredRun(request)
    return None
