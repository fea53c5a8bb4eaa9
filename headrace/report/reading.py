"""Reads a run folder for the report, whether the run is live, finished, failed or killed."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, TypeGuard

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.runs import folder, logs, store
from headrace.runs.manifest import read_manifest
from headrace.runs.store import Place

Line = dict[str, Any]  # of metrics.jsonl, whose keys depend on the algorithm, env and release

RESUMED = "run"  # the `restart` of a line that records a resume, where others name a role

# Parsing every line of a long run would take seconds.
_MAX_PERIODIC_LINES = 2000
_MAX_EVALUATIONS = 10_000
_TIME_SHARE_WORDS = ("_busy", "_wait_")


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


@dataclass(frozen=True)
class Run:
    """What the report knows of one run."""

    name: str
    settings: Settings
    summary: dict[str, Any]  # summary.json, which may be missing or from an older release
    periodic: list[Line]  # the lines of rates and losses, evenly thinned, with the first and last
    evaluations: list[Line]
    restarts: list[Line]
    task_changed_at: int = -1  # the env steps at which a resume last changed the task

    @property
    def status(self) -> str:
        return self.summary.get("status", "running")

    @property
    def is_done(self) -> bool:
        return self.status == "done"

    @property
    def is_running(self) -> bool:
        """Whether it is live or was killed. Either way, its summary is out of date."""
        return self.status == "running"

    @property
    def has_failed(self) -> bool:
        return self.status == "failed"

    @property
    def env_steps(self) -> float:
        return self._total("env_steps")

    @property
    def wall_seconds(self) -> float:
        return self._total("wall_seconds")

    def _total(self, key: str) -> float:
        if not self.is_running and is_number(self.summary.get(key)):
            return self.summary[key]
        last_lines = [*self.periodic[-1:], *self.evaluations[-1:], *self.restarts[-1:]]
        if not last_lines:
            return 0
        return max(last_lines, key=lambda line: line["wall_seconds"])[key]

    @cached_property
    def kept_evaluations(self) -> list[Line]:
        """The evaluations, without those of policies that a resume rolled back."""
        kept: list[Line] = []
        for line in self.evaluations:
            while kept and kept[-1]["eval_env_steps"] >= line["eval_env_steps"]:
                kept.pop()
            kept.append(line)
        return kept

    @property
    def _of_present_task(self) -> list[Line]:
        evaluations = self.kept_evaluations
        return [line for line in evaluations if line["eval_env_steps"] > self.task_changed_at]

    @property
    def returns(self) -> list[float]:
        """Those of the present task, which alone can be compared."""
        logged = (line.get("eval_return") for line in self._of_present_task)
        return [value for value in logged if is_number(value)]

    @property
    def last_return(self) -> float | None:
        """None if there was no evaluation, or if every episode of the last one was bad."""
        logged = self.kept_evaluations[-1].get("eval_return") if self.kept_evaluations else None
        return logged if is_number(logged) else None

    @property
    def baseline_return(self) -> float | None:
        """The return of doing nothing. None for discrete actions, and from an older release."""
        last = self.kept_evaluations[-1] if self.kept_evaluations else {}
        logged = last.get("eval_baseline_return")
        return logged if is_number(logged) else None

    def logged(self, key: str) -> list[float]:
        """A periodic metric's values, in order."""
        return [line[key] for line in self.periodic if is_number(line.get(key))]

    @property
    def bad_episodes(self) -> int:
        """How many episodes of all the evaluations gave NaN or huge numbers."""
        logged = (line.get("eval_bad_episodes") for line in self.kept_evaluations)
        return int(sum(count for count in logged if is_number(count)))

    @property
    def best_return(self) -> float | None:
        saved = self.summary.get("best_eval_return")
        if not self.is_running and is_number(saved):
            return saved
        clean = (line for line in self._of_present_task if not line.get("eval_bad_episodes"))
        logged = (line.get("eval_return") for line in clean)
        return max((value for value in logged if is_number(value)), default=None)

    def count(self, key: str) -> int:
        """A count in the summary, or 0 if it has none."""
        return int(self.summary[key]) if is_number(self.summary.get(key)) else 0

    @property
    def restart_counts(self) -> Counter[str]:
        """The restarts of each kind of role, and the resumes under `RESUMED`."""
        logged = Counter(str(line["restart"]).partition("-")[0] for line in self.restarts)
        summarised = Counter[str](self.summary.get("restarts") or {})
        summarised[RESUMED] = self.count("resumes")
        return logged | summarised  # the higher count, since either may be incomplete


def mean(runs: Iterable[Run], key: str) -> float | None:
    """The mean of a metric over the periodic lines of all the runs."""
    values = [line[key] for run in runs for line in run.periodic if is_number(line.get(key))]
    return fmean(values) if values else None


def time_shares(runs: Sequence[Run]) -> dict[str, float]:
    """The mean of each logged share of time, such as `learner_busy` or `actors_wait_replay`."""
    shares = {}
    for key in {key for run in runs for line in run.periodic for key in line}:
        is_share = "/" not in key and any(word in key for word in _TIME_SHARE_WORDS)
        if is_share and (share := mean(runs, key)) is not None:
            shares[key] = share
    return shares


class _Thinned:
    """Keeps at most about `limit` of the texts that it is given, evenly spaced, and the last."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._stride = 1
        self._count = 0
        self._kept: list[bytes] = []
        self._last: list[bytes] = []  # unless it is among those kept

    def add(self, text: bytes) -> None:
        if len(self._kept) == self._limit:
            del self._kept[1::2]
            self._stride *= 2
        if self._count % self._stride == 0:
            self._kept.append(text)
            self._last = []
        else:
            self._last = [text]
        self._count += 1

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._kept + self._last)


def read_run(path: Place, name: str) -> Run:
    periodic = _Thinned(_MAX_PERIODIC_LINES)
    evaluations = _Thinned(_MAX_EVALUATIONS)
    restarts = []
    with folder.using(path / folder.METRICS):
        for text in logs.metrics_texts(path):
            if b'"eval_env_steps":' in text:
                evaluations.add(text)
            elif b'"restart":' in text:
                restarts.append(text)
            else:
                periodic.add(text)
    return Run(
        name=name,
        settings=folder.stored_settings(path),
        summary=next(_json_objects([_read(path / folder.SUMMARY)]), {}),
        periodic=_parse_lines(periodic),
        evaluations=_parse_lines(evaluations, "eval_env_steps"),
        restarts=[line for line in _parse_lines(restarts) if "restart" in line],
        task_changed_at=_task_changed_at(path),
    )


def _task_changed_at(path: Place) -> int:
    try:
        manifest = read_manifest(path)
    except BadInput:  # a report needs no checkpoints
        manifest = None
    entries = manifest.checkpoints.values() if manifest else ()
    return max((entry.env_steps for entry in entries if entry.is_of_earlier_task), default=-1)


def _read(path: Place) -> bytes:
    try:
        return store.read(path)
    except FileNotFoundError:  # the run has only just begun
        return b""
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {store.reason(error)}.") from None


def _json_objects(texts: Iterable[bytes]) -> Iterator[Line]:
    """The texts that parse as objects. A kill may have cut any of them short."""
    for text in texts:
        try:
            value = json.loads(text.decode())
        except ValueError:
            continue
        if isinstance(value, dict):
            yield value


def _parse_lines(texts: Iterable[bytes], *required: str) -> list[Line]:
    """The lines that have a time, a step count, and a number for each required key."""
    keys = ("wall_seconds", "env_steps", *required)
    return [line for line in _json_objects(texts) if all(is_number(line.get(key)) for key in keys)]
