"""The folder of `--seeds`: a run folder for each seed, and seeds.json."""

import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from headrace.core.errors import BadInput
from headrace.core.settings import Settings
from headrace.runs import folder


class SeedsFolder:
    def __init__(self, settings: Settings, seeds: Sequence[int]) -> None:
        self.path, self.seeds = folder.claim(settings, folder.SEEDS), seeds
        self.summarise("running")

    @staticmethod
    def refuse_if_taken(out: str, seeds: Sequence[int]) -> None:
        path = folder.refuse_if_taken(out)
        for seed in seeds:
            if os.path.lexists(run := path / f"seed-{seed}"):
                raise BadInput(f"out: a run would overwrite {run}. Choose a new folder.")

    def run(self, seed: int) -> Path:
        return self.path / f"seed-{seed}"

    def _summary_of(self, seed: int) -> dict[str, Any]:
        try:
            return json.loads((self.run(seed) / folder.SUMMARY).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return {"status": "not started", "eval_return": None}

    def summarise(self, status: str | None = None) -> dict[str, Any]:
        """Writes seeds.json. The mean and the spread are over the seeds that are done."""
        runs = [{"seed": seed, **self._summary_of(seed)} for seed in self.seeds]
        returns = [run["eval_return"] for run in runs if run["status"] == "done"]
        summary = {
            "format": folder.FORMAT,
            "status": status or ("done" if len(returns) == len(runs) else "incomplete"),
            "eval_return": statistics.fmean(returns) if returns else None,
            "eval_return_std": statistics.stdev(returns) if len(returns) > 1 else None,
            "runs": runs,
        }
        folder.write_json(self.path / folder.SEEDS, summary)
        return summary
