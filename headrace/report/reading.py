"""What a report knows of a run, however that run ended, and which runs are seeds of each other."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple, TypeGuard

from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.runs import folder, store

Line = dict[str, Any]

_MOST_LINES = 2000  # parsing every line of a long run would take seconds
_SHARE_WORDS = ("_busy", "_wait_")


def is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


@dataclass(frozen=True)
class Run:
    name: str
    settings: Settings
    summary: dict[str, Any]
    progress: list[Line]  # evenly thinned, with the first and the last
    evaluations: list[Line]
    restarts: list[Line]

    @property
    def status(self) -> str:
        return self.summary.get("status", "running")

    def total(self, key: str) -> float:
        """`env_steps` or `wall_seconds`. The summary of a live or killed run is out of date."""
        last = [lines[-1] for lines in (self.progress, self.evaluations, self.restarts) if lines]
        if self.status != "running" and is_number(self.summary.get(key)):
            return self.summary[key]
        return max(last, key=lambda line: line["wall_seconds"])[key] if last else 0

    @cached_property
    def scores(self) -> list[Line]:
        """The evaluations, less those of policies that a resume went back on."""
        kept: list[Line] = []
        for line in self.evaluations:
            while kept and kept[-1]["eval_env_steps"] >= line["eval_env_steps"]:
                kept.pop()
            kept.append(line)
        return kept

    @property
    def last_return(self) -> float | None:
        return self.scores[-1]["eval_return"] if self.scores else None

    @property
    def best_return(self) -> float | None:
        if self.status != "running" and is_number(saved := self.summary.get("best_eval_return")):
            return saved
        return max((line["eval_return"] for line in self.scores), default=None)

    def count(self, key: str) -> int:
        return int(self.summary[key]) if is_number(self.summary.get(key)) else 0

    @property
    def restarted(self) -> Counter[str]:
        """By kind of role; "run" counts resumes."""
        seen = Counter(str(line["restart"]).partition("-")[0] for line in self.restarts)
        totals: dict[str, int] = self.summary.get("restarts") or {}
        return seen | Counter(totals | {"run": self.count("resumes")})


class Group(NamedTuple):
    """Runs that differ only in their seed."""

    name: str
    runs: list[Run]


def mean(runs: Iterable[Run], key: str) -> float | None:
    values = [x for run in runs for line in run.progress if is_number(x := line.get(key))]
    return fmean(values) if values else None


def shares(runs: Sequence[Run]) -> dict[str, float]:
    """The mean share of time that each stage spent working or waiting, where the runs logged it."""
    keys = {key for run in runs for line in run.progress for key in line if "/" not in key}
    found = {key: mean(runs, key) for key in keys if any(word in key for word in _SHARE_WORDS)}
    return {key: share for key, share in found.items() if share is not None}


def _read(path: Any) -> bytes:
    try:
        return store.read(path)
    except FileNotFoundError:  # a run that has only just begun
        return b""
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {store.reason(error)}.") from None


def _objects(texts: Iterable[bytes]) -> Iterator[Line]:
    """A kill may have cut any line short."""
    for text in texts:
        try:
            value = json.loads(text.decode())
        except ValueError:
            continue
        if isinstance(value, dict):
            yield value


def _lines(texts: Iterable[bytes], *needed: str) -> list[Line]:
    needed += ("wall_seconds", "env_steps")
    return [line for line in _objects(texts) if all(is_number(line.get(key)) for key in needed)]


def _run(path: Any, name: str) -> Run:
    progress, evaluations, restarts = [], [], []
    for text in _read(path / folder.METRICS).splitlines():
        if b'"eval_return":' in text:
            evaluations.append(text)
        elif b'"restart":' in text:
            restarts.append(text)
        else:
            progress.append(text)
    stride = len(progress) // _MOST_LINES + 1
    return Run(
        name,
        folder.stored_settings(path),
        next(_objects([_read(path / folder.SUMMARY)]), {}),
        _lines(progress[:-2:stride] + progress[-2:]),
        _lines(evaluations, "eval_return", "eval_env_steps"),
        [line for line in _lines(restarts) if "restart" in line],
    )


def _seeds_in(place: Any) -> list[Any]:
    """The runs of a `--seeds` folder that have begun."""
    try:
        if not store.exists(place / folder.SEEDS):
            return []
    except OSError:  # `open_run` will say why
        return []
    runs = [path for path in place.glob("seed-*") if (path / folder.CONFIG).exists()]
    if not runs:
        raise BadInput(f"{place} holds no run yet: its first seed has not begun.")
    return sorted(runs, key=lambda path: (len(path.name), path.name))


def groups(folders: Sequence[Any]) -> list[Group]:
    places = list({str(place): place for place in map(store.locate, folders)}.values())
    taken, seen = Counter(place.name for place in places), set()
    found: list[tuple[Settings, dict[str, None], list[Run]]] = []
    for place in places:
        label = place.name if place.name and taken[place.name] == 1 else str(place)
        named = {f"{label}/{path.name}": path for path in _seeds_in(place)} or {label: place}
        for name, path in named.items():
            if str(path) in seen:
                continue
            seen.add(str(path))
            run = _run(folder.open_run(path), name)
            recipe = replace(run.settings, seed=0, seeds=None)
            if not (alike := [entry for entry in found if entry[0] == recipe]):
                found += (alike := [(recipe, {}, [])])
            alike[0][1][label] = None
            alike[0][2].append(run)
    return [Group(_joined(list(labels)), runs) for _, labels, runs in found]


def _joined(labels: list[str]) -> str:
    return ", ".join(labels) if len(labels) <= 2 else f"{labels[0]} and {len(labels) - 1} more"
