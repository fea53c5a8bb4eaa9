"""checkpoints/manifest.json: the list of a run's checkpoints. Only what it lists exists."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from headrace.core.errors import BadInput
from headrace.core.messages import Score
from headrace.runs import folder, store
from headrace.runs.store import Place

_FILE = "manifest.json"
_COPY = "manifest-copy.json"  # since format 3


@dataclass(frozen=True)
class CheckpointEntry:
    """What the manifest records of one checkpoint."""

    env_steps: int
    gradient_steps: int
    eval_return: float | None  # None until an evaluation has scored it
    totals: dict[str, Any] | None  # the ledger's counters, since format 3
    sha256: dict[str, str]  # of each of its files, by the file's name
    eval_bad_episodes: int = 0  # stored only if there were any

    @property
    def score(self) -> Score:
        return Score(self.eval_return, self.eval_bad_episodes)

    @property
    def position(self) -> tuple[int, int]:
        """Sorts checkpoints from the oldest to the newest."""
        return self.gradient_steps, self.env_steps


@dataclass(frozen=True)
class Manifest:
    """A checkpoint's name is that of its folder, and `checkpoints` has the oldest first."""

    final: str
    best: str
    checkpoints: dict[str, CheckpointEntry]


def best_return(entries: Iterable[CheckpointEntry]) -> float | None:
    """The highest return of an entry with no bad episodes, or None if there is no such entry."""
    returns = [entry.score.ranked_return for entry in entries]
    return max((value for value in returns if value is not None), default=None)


def read_manifest(run: Place) -> Manifest | None:
    """None if the run has saved nothing. The copy stands in for a manifest that is damaged."""
    root = run / folder.CHECKPOINTS
    first_error = None
    for file in (_FILE, _COPY):
        try:
            return _parse(json.loads(store.read(root / file)))
        except FileNotFoundError:
            continue
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            first_error = first_error or error
    if first_error:
        raise BadInput(f"the checkpoints in {root} cannot be read: {first_error}.")
    return None


def write_manifest(run: Place, manifest: Manifest) -> bool:
    """Commits the checkpoints that `manifest` lists. Returns whether the copy was written too."""
    root = run / folder.CHECKPOINTS
    stored = asdict(manifest)
    for entry in stored["checkpoints"].values():
        if entry["totals"] is None:  # an entry from format 2 stays as it was
            del entry["totals"]
        if not entry["eval_bad_episodes"]:
            del entry["eval_bad_episodes"]
    folder.write_json(root / _FILE, stored)
    with suppress(OSError):
        folder.write_json(root / _COPY, stored)
        return True
    return False


def _parse(stored: dict[str, Any]) -> Manifest:
    entries = {
        name: CheckpointEntry(
            env_steps=entry["env_steps"],
            gradient_steps=entry["gradient_steps"],
            eval_return=entry["eval_return"],
            totals=entry.get("totals"),
            sha256=entry["sha256"],
            eval_bad_episodes=entry.get("eval_bad_episodes", 0),
        )
        for name, entry in stored["checkpoints"].items()
    }
    for name in (stored["final"], stored["best"]):
        if name not in entries:
            raise KeyError(name)
    return Manifest(stored["final"], stored["best"], entries)
