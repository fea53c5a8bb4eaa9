"""Saved states of the learner. The manifest is written last, and only what it lists exists."""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import safetensors.numpy

from headrace.config.kinds import Count
from headrace.core.errors import BadInput
from headrace.core.messages import NETWORKS, Checkpoint
from headrace.policies.policy import Policy, PolicySpec
from headrace.runs import folder, store
from headrace.runs.store import Place

KEPT = 3  # the newest, besides the best

_MANIFESTS = ("manifest.json", "manifest-copy.json")  # the copy is from format 3
_ARRAYS = "policy.safetensors"
_DESIGN = "policy.json"
_PART_SUFFIX = ".safetensors"  # format 2 added the networks, and format 3 the optimisers

Entries = dict[str, dict[str, Any]]
Warn = Callable[[str], None]


class Damaged(BadInput):
    """A file of one checkpoint is missing, or is not what was written."""


def _name(candidate: Checkpoint) -> str:
    return f"{candidate.env_steps}-{candidate.gradient_steps}"


def _age(entry: dict[str, Any]) -> tuple[int, int]:
    return entry["gradient_steps"], entry["env_steps"]


class Checkpoints:
    """The newest is `final`, so a run that is killed still has one. `confirm` guards a commit."""

    def __init__(self, run: Place, confirm: Callable[[], None] = lambda: None) -> None:
        self._root, self._confirm = run / folder.CHECKPOINTS, confirm
        self._entries: Entries = _manifest(run).get("checkpoints", {})

    @property
    def best_return(self) -> float | None:
        return _best_return(self._entries)

    @property
    def final(self) -> dict[str, Any] | None:
        """Its entry in the manifest."""
        return next(reversed(self._entries.values()), None)

    def save(self, candidate: Checkpoint, eval_return: float | None, is_last: bool = False) -> None:
        """One that is there already only gets its score. `is_last` drops any that are newer."""
        name = _name(candidate)
        try:
            entry = self._entries.get(name) or self._write(candidate)
            entry = entry | ({} if eval_return is None else {"eval_return": eval_return})
            entries = self._entries | {name: entry}
            self._commit(
                {k: e for k, e in entries.items() if not is_last or _age(e) <= _age(entry)}
            )
        except OSError:
            if name not in self._entries and store.is_local(self._root):
                store.remove(self._root / name)  # in an object store, the commit may have landed
            raise

    def _write(self, candidate: Checkpoint) -> dict[str, Any]:
        self._confirm()
        parts = {name + _PART_SUFFIX: part for name, part in candidate.parts.items()}
        parts[_ARRAYS] = candidate.policy.arrays
        files = {file: safetensors.numpy.save(arrays) for file, arrays in parts.items() if arrays}
        files[_DESIGN] = json.dumps(asdict(candidate.policy.spec), indent=2).encode() + b"\n"
        for file, data in files.items():
            store.write(self._root / _name(candidate) / file, data)
        return {
            "env_steps": candidate.env_steps,
            "gradient_steps": candidate.gradient_steps,
            "eval_return": None,
            "totals": candidate.totals,
            "sha256": {file: hashlib.sha256(data).hexdigest() for file, data in files.items()},
        }

    def _commit(self, entries: Entries) -> None:
        names, top = sorted(entries, key=lambda name: _age(entries[name])), _best_return(entries)
        best = next(name for name in reversed(names) if entries[name]["eval_return"] == top)
        kept = {name: entries[name] for name in names if name in (best, *names[-KEPT:])}
        manifest = {"final": names[-1], "best": best, "checkpoints": kept}
        self._confirm()
        folder.write_json(self._root / _MANIFESTS[0], manifest)
        self._entries = kept
        with suppress(OSError):
            folder.write_json(self._root / _MANIFESTS[1], manifest)
            for name in store.names(self._root):  # what a killed save has left goes too
                if name not in kept and re.fullmatch(r"\d+-\d+|\.manifest.*", name):
                    store.remove(self._root / name)

    def go_back_to(self, candidate: Checkpoint | None) -> None:
        """Forget those after it, which are damaged. They go at the next commit."""
        last = (candidate.gradient_steps, candidate.env_steps) if candidate else (-1, -1)
        self._entries = {k: entry for k, entry in self._entries.items() if _age(entry) <= last}


def _best_return(entries: Entries) -> float | None:
    scores = (entry["eval_return"] for entry in entries.values())
    return max((score for score in scores if score is not None), default=None)


def _manifest(run: Place) -> dict[str, Any]:
    """Empty if nothing has been saved."""
    root, problem = run / folder.CHECKPOINTS, None
    for file in _MANIFESTS:
        try:
            manifest = json.loads(store.read(root / file))
            for name in (manifest["final"], manifest["best"], *manifest["checkpoints"]):
                _age(manifest["checkpoints"][name])
            return manifest
        except FileNotFoundError:
            continue
        except (OSError, ValueError, KeyError, TypeError) as error:
            problem = problem or error
    if problem:
        raise BadInput(f"the checkpoints in {root} cannot be read: {problem}.")
    return {}


def any_saved(run: Place) -> bool:
    return bool(_manifest(run))


def _load(run: Place, name: str, entry: dict[str, Any], whole: bool) -> Checkpoint:
    def read(file: str) -> bytes:
        path = run / folder.CHECKPOINTS / name / file
        with folder.using(path), suppress(FileNotFoundError):
            data = store.read(path)
            if hashlib.sha256(data).hexdigest() == entry["sha256"][file]:
                return data
        raise Damaged(f"{path} is damaged")

    if whole and NETWORKS + _PART_SUFFIX not in entry["sha256"]:
        raise BadInput(f"{run} has format 1, which saved the policy and no critics.")
    policy_spec: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(read(_DESIGN)).items()
    }
    policy = Policy(PolicySpec(**policy_spec), safetensors.numpy.load(read(_ARRAYS)))
    counts = entry["env_steps"], entry["gradient_steps"]
    parts = {}
    for file in entry["sha256"]:
        if whole and file not in (_ARRAYS, _DESIGN):
            parts[file.removesuffix(_PART_SUFFIX)] = safetensors.numpy.load(read(file))
    return Checkpoint(policy, *counts, parts, entry.get("totals"))


def load(
    run: Place, checkpoint: str | int = "final", whole: bool = False, warn: Warn = warnings.warn
) -> Checkpoint:
    """The policy, or if `whole`, all. For a damaged `final`, the newest that is sound."""
    while True:
        if not (manifest := _manifest(run)):
            raise BadInput(f"{run} has no saved policy: the run has not reached a checkpoint.")
        entries, damage = manifest["checkpoints"], None
        for name in reversed(entries) if checkpoint == "final" else [_find(manifest, checkpoint)]:
            try:
                candidate = _load(run, name, entries[name], whole)
            except Damaged as error:
                damage = damage or error
                continue
            if damage:
                warn(f"{damage}, so the checkpoint at {candidate.env_steps:,} steps is used.")
            return candidate
        if _manifest(run) == manifest:  # else a live run has just pruned it
            others = "So are the others." if checkpoint == "final" else "Try another checkpoint."
            raise BadInput(f"{damage}. {others}")


def _find(manifest: dict[str, Any], checkpoint: str | int) -> str:
    if checkpoint == "best":
        return manifest["best"]
    by_step = {entry["env_steps"]: name for name, entry in manifest["checkpoints"].items()}
    try:
        return by_step[Count(0, 10**15).parse(checkpoint)]
    except (KeyError, ValueError):
        steps = ", ".join(map(str, by_step))
        raise BadInput(
            f"checkpoint: there is no {checkpoint!r}. Choose from final, best, {steps}."
        ) from None
