"""The folder that `--seeds` writes: a run folder for each seed, and seeds.json."""

import logging
import math
import re
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from headrace.core.errors import BadInput
from headrace.core.messages import Score
from headrace.runs import folder, records, store
from headrace.runs.store import Place

logger = logging.getLogger(__name__)

_RUN_NAME = re.compile(r"seed-(\d+)")
_NOT_STARTED = {"status": "not started", "eval_return": None}


@dataclass(frozen=True)
class SeedsSummary:
    """The contents of seeds.json. Its figures are over the finished seeds that have a return."""

    status: str  # "running", "done" or "incomplete"
    eval_return: float | None
    eval_return_std: float | None
    runs: list[dict[str, Any]]  # each seed's summary.json, with its `seed`

    def as_json(self) -> dict[str, Any]:
        return {"format": folder.FORMAT, **asdict(self)}


@dataclass(frozen=True)
class SeedsFolder:
    """A folder of runs that differ only in their seeds."""

    path: Place
    seeds: Sequence[int]

    @classmethod
    def open(cls, out: str) -> "SeedsFolder | None":
        """None if `out` is not such a folder."""
        path = store.locate(out)
        with folder.using(out):
            if not store.exists(path / folder.SEEDS):
                return None
            try:
                listed = _listed_seeds(path / folder.SEEDS)
            except (KeyError, records.Damaged):
                listed = None
            matches = map(_RUN_NAME.fullmatch, store.names(path))
        found = sorted(int(match[1]) for match in matches if match)
        if listed is None:
            logger.warning(
                f"{path / folder.SEEDS} is damaged, so the seeds are those of its folders."
            )
            return cls(path, found)
        for seed in found:
            if seed not in listed:
                logger.warning(
                    f"{path / folder.SEEDS} does not list seed-{seed}, so it is left out."
                )
        return cls(path, listed)

    @classmethod
    def refuse_if_taken(cls, out: str, seeds: Sequence[int]) -> None:
        """Raises unless these seeds could be written to `out` without overwriting anything."""
        group = cls(folder.refuse_if_taken(out), seeds)
        for run in map(group.run, seeds):
            if store.exists(run):
                raise BadInput(f"out: a run would overwrite {run}. Choose a new folder.")

    def run(self, seed: int) -> Place:
        """The run folder of one seed."""
        return self.path / f"seed-{seed}"

    def write_summary(self, is_running: bool = False) -> SeedsSummary:
        """Writes seeds.json from the summaries that the seeds have now."""
        runs = [
            {"seed": seed, **(folder.read_summary(self.run(seed)) or _NOT_STARTED)}
            for seed in self.seeds
        ]
        done = [run for run in runs if run["status"] == "done"]
        returns = [run["eval_return"] for run in done if run["eval_return"] is not None]
        if is_running:
            status = "running"
        elif len(done) == len(runs):
            status = "done"
        else:
            status = "incomplete"
        mean = statistics.fmean(returns) if returns else None
        spread = statistics.stdev(returns) if len(returns) > 1 else None
        summary = SeedsSummary(status, mean, spread, runs)
        folder.write_json(self.path / folder.SEEDS, summary.as_json())
        return summary


def best_seed(runs: Sequence[dict[str, Any]]) -> int:
    """Among the finished `runs` with the fewest bad episodes, the seed of the highest return."""

    def rank(run: dict[str, Any]) -> tuple[int, float]:
        eval_return, bad_episodes = Score.of_run(run)
        return -bad_episodes, -math.inf if eval_return is None else eval_return

    return max((run for run in runs if run["status"] == "done"), key=rank)["seed"]


def _listed_seeds(file: Place) -> list[int]:
    stored = records.parse(dict, folder.read_json(file))
    folder.refuse_newer(file, records.parse(int, stored["format"]))
    if stored.keys() == {"format"}:  # the folder has only just been claimed
        return []
    return [records.parse(int, run["seed"]) for run in records.parse(list[dict], stored["runs"])]
