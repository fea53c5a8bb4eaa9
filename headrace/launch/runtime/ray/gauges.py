"""A run's figures on the metrics endpoint of the cluster's node that runs the driver."""

from ray.util.metrics import Gauge

from headrace.runs.logs import Line

_FIGURES = {
    "env_steps": "Policy decisions so far",
    "env_steps_per_second": "Policy decisions a second",
    "samples_per_second": "Rows that the learner trains on a second",
    "policy_lag": "Gradient steps between collecting a chunk and storing it",
    "replay_rows": "Rows in replay",
    "actors": "Actors at work",
    "eval_return": "The latest evaluation",
}


class Gauges:
    """`restarts` is the run's own count, by kind of role, which goes on changing."""

    def __init__(self, run: str, restarts: dict[str, int]) -> None:
        self._run, self._counts = {"run": run}, restarts
        self._figures = {
            k: Gauge(f"headrace_{k}", about, ("run",)) for k, about in _FIGURES.items()
        }
        self._restarts = Gauge("headrace_restarts", "Roles lost so far", ("run", "role"))

    def record(self, line: Line) -> None:
        for name in self._figures.keys() & line.keys():
            self._figures[name].set(line[name], self._run)
        for kind, count in self._counts.items():
            self._restarts.set(count, self._run | {"role": kind})
