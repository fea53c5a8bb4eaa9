"""Saved policies and networks. The manifest is written last, and only what it lists exists."""

import hashlib
import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.numpy

from headrace.core.errors import BadInput
from headrace.core.files import write_atomically
from headrace.core.kinds import Count
from headrace.core.messages import Candidate
from headrace.core.policy import Design, Policy
from headrace.runs import folder

_MANIFEST = "manifest.json"
_ARRAYS = "policy.safetensors"
_DESIGN = "policy.json"
_NETWORKS = "networks.safetensors"  # from format 2
_KEPT = 3  # the newest, besides the best


class Checkpoints:
    """The newest policy saved is `final`, so a run that is killed still has one."""

    def __init__(self, run: Path) -> None:
        self._root = run / folder.CHECKPOINTS
        self._entries: dict[str, dict[str, Any]] = {}

    @property
    def best_return(self) -> float | None:
        scores = (entry["eval_return"] for entry in self._entries.values())
        return max((score for score in scores if score is not None), default=None)

    def save(self, candidate: Candidate, eval_return: float | None) -> None:
        name = f"{candidate.env_steps}-{candidate.gradient_steps}"
        files = {
            _ARRAYS: safetensors.numpy.save(candidate.policy.arrays),
            _DESIGN: json.dumps(asdict(candidate.policy.design), indent=2).encode() + b"\n",
        }
        if candidate.networks:
            files[_NETWORKS] = safetensors.numpy.save(candidate.networks)
        (self._root / name).mkdir(parents=True, exist_ok=True)
        for file, data in files.items():
            write_atomically(self._root / name / file, data)
        earlier = self._entries.pop(name, {})
        self._entries[name] = {
            "env_steps": candidate.env_steps,
            "gradient_steps": candidate.gradient_steps,
            "eval_return": earlier.get("eval_return") if eval_return is None else eval_return,
            "sha256": {file: hashlib.sha256(data).hexdigest() for file, data in files.items()},
        }
        names, top = list(self._entries), self.best_return
        best = next(n for n in reversed(names) if self._entries[n]["eval_return"] == top)
        dropped = [old for old in names[:-_KEPT] if old != best]
        for old in dropped:
            del self._entries[old]
        manifest = {"final": name, "best": best, "checkpoints": self._entries}
        folder.write_json(self._root / _MANIFEST, manifest)
        for old in dropped:
            shutil.rmtree(self._root / old, ignore_errors=True)


def _read(
    run: Path, checkpoint: str | int, *wanted: str
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The checkpoint's entry in the manifest, and these files of it."""
    root = run / folder.CHECKPOINTS
    if not (root / _MANIFEST).exists():
        raise BadInput(f"{run} has no saved policy: the run has not reached its first evaluation.")
    try:
        manifest = json.loads((root / _MANIFEST).read_bytes())
        name = _find(manifest, checkpoint)
        entry = manifest["checkpoints"][name]
        if _NETWORKS in wanted and _NETWORKS not in entry["sha256"]:
            raise BadInput(f"{run} has format 1, which saved the policy and no critics.")
        files = {file: (root / name / file).read_bytes() for file in wanted}
        for file, data in files.items():
            if hashlib.sha256(data).hexdigest() != entry["sha256"][file]:
                raise BadInput(f"{root / name / file} is damaged. Try another checkpoint.")
    except BadInput:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"the checkpoints in {root} cannot be read: {error}.") from None
    return entry, files


def load_networks(run: Path, checkpoint: str | int) -> dict[str, Any]:
    return safetensors.numpy.load(_read(run, checkpoint, _NETWORKS)[1][_NETWORKS])


def load(run: Path, checkpoint: str | int = "final") -> Candidate:
    entry, files = _read(run, checkpoint, _ARRAYS, _DESIGN)
    design: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in json.loads(files[_DESIGN]).items()
    }
    policy = Policy(Design(**design), safetensors.numpy.load(files[_ARRAYS]))
    return Candidate(policy, entry["env_steps"], entry["gradient_steps"])


def _find(manifest: dict[str, Any], checkpoint: str | int) -> str:
    if checkpoint in ("final", "best"):
        return manifest[str(checkpoint)]
    by_step = {entry["env_steps"]: name for name, entry in manifest["checkpoints"].items()}
    try:
        return by_step[Count(0, 10**15).parse(checkpoint)]
    except (KeyError, ValueError):
        steps = ", ".join(map(str, by_step))
        raise BadInput(
            f"checkpoint: there is no {checkpoint!r}. Choose from final, best, {steps}."
        ) from None
