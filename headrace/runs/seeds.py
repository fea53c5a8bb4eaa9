"""The folder of `--seeds`: a run folder for each seed, and seeds.json."""

import statistics
from collections.abc import Sequence
from typing import Any

from headrace.core.errors import BadInput
from headrace.runs import folder, store
from headrace.runs.store import Place


class SeedsFolder:
    def __init__(self, path: Place, seeds: Sequence[int]) -> None:
        self.path, self.seeds = path, seeds

    @classmethod
    def open(cls, out: str) -> "SeedsFolder | None":
        path = store.locate(out)
        with folder.using(out):
            if (summary := folder.read_json(path / folder.SEEDS)) is None:
                return None
        folder.refuse_newer(out, summary["format"])
        return cls(path, [run["seed"] for run in summary.get("runs", ())])

    @staticmethod
    def refuse_if_taken(out: str, seeds: Sequence[int]) -> None:
        path = folder.refuse_if_taken(out)
        for seed in seeds:
            if store.exists(run := path / f"seed-{seed}"):
                raise BadInput(f"out: a run would overwrite {run}. Choose a new folder.")

    def run(self, seed: int) -> Place:
        return self.path / f"seed-{seed}"

    def summarise(self, status: str | None = None) -> dict[str, Any]:
        """Writes seeds.json. The mean and the spread are over the seeds that are done."""
        unbegun = {"status": "not started", "eval_return": None}
        runs = [
            {"seed": seed, **folder.read_json(self.run(seed) / folder.SUMMARY, unbegun)}
            for seed in self.seeds
        ]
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
