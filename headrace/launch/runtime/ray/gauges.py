"""Publishes a run's metrics on a cluster, at the metrics endpoint of the driver's node."""

from collections.abc import Mapping

from ray.util.metrics import Gauge

from headrace.runs.logs import Line

_DESCRIPTIONS = {
    "env_steps": "Policy decisions so far",
    "env_steps_per_second": "Policy decisions a second",
    "samples_per_second": "Rows that the learner trains on a second",
    "policy_lag": "Gradient steps between collecting a chunk and storing it",
    "replay_rows": "Rows in replay",
    "actors": "Actors at work",
    "eval_return": "The latest evaluation",
}


class Gauges:
    """Prometheus gauges for one run.

    `restarts` is the run's live count of restarts by kind of role. Each `record` reads it again.
    """

    def __init__(self, run: str, restarts: Mapping[str, int]) -> None:
        self._tags = {"run": run}
        self._restarts = restarts
        self._gauges = {
            name: Gauge(f"headrace_{name}", description, ("run",))
            for name, description in _DESCRIPTIONS.items()
        }
        self._restarts_gauge = Gauge("headrace_restarts", "Roles lost so far", ("run", "role"))

    def record(self, line: Line) -> None:
        """Publish the metrics in one line of metrics.jsonl."""
        for name in self._gauges.keys() & line.keys():
            self._gauges[name].set(line[name], self._tags)
        for kind, count in self._restarts.items():
            self._restarts_gauge.set(count, self._tags | {"role": kind})
