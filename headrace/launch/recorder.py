"""Puts what happens in a run into its folder and onto the display."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

from headrace.core.messages import Candidate, Evaluation
from headrace.launch.display import Display
from headrace.runs import folder
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.logs import Logs

_LIBRARIES = ("headrace", "jax", "brax", "mujoco", "ray")


class Recorder:
    """Holds results back until `release`, since their kernel may yet fail its check."""

    def __init__(self, path: Path, display: Display) -> None:
        self.path, self._display = path, display
        self._logs, self._checkpoints = Logs(path), Checkpoints(path)
        self._lines: list[dict[str, Any]] = []
        self._policies: list[tuple[Candidate, float | None]] = []
        self._released = False
        self._summary: dict[str, Any] = {}
        self.final: tuple[Candidate, float | None] | None = None  # as saved, with its return
        display.begin(self._logs.say)
        self._logs.say(", ".join(f"{name} {version(name)}" for name in _LIBRARIES))

    def release(self) -> None:
        self._released = True
        self._flush()

    def discard(self) -> None:
        self._lines, self._policies = [], []

    def line(self, line: dict[str, Any]) -> None:
        self._lines.append(line)
        self._flush()

    def policy(self, candidate: Candidate, score: Evaluation | None, at: dict[str, Any]) -> None:
        """`at` holds the run's wall seconds and env steps now."""
        mean = None if score is None else float(score.returns.mean())
        self._policies.append((candidate, mean))
        if score is not None:
            scores = {
                "eval_env_steps": candidate.env_steps,
                "eval_return": mean,
                "eval_return_std": float(score.returns.std()),
                "eval_episode_length": float(score.lengths.mean()),
            }
            self._lines.append(at | scores)
            self._display.note(scores)
        self._flush()

    def _flush(self) -> None:
        while self._released and self._policies:
            self._checkpoints.save(*self._policies[0])
            self.final = self._policies.pop(0)
            self._display.note({"best_eval_return": self._checkpoints.best_return})
        while self._released and self._lines:
            self._logs.record(self._lines.pop(0))

    def summarise(self, **facts: Any) -> dict[str, Any]:
        """Add to summary.json."""
        self._summary |= facts
        self._summary["eval_return"] = self.final[1] if self.final else None
        self._summary["best_eval_return"] = self._checkpoints.best_return
        folder.write_json(self.path / folder.SUMMARY, self._summary)
        return dict(self._summary)

    def close(self) -> None:
        self._logs.close()
