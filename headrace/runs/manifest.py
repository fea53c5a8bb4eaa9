"""checkpoints/manifest.json: the list of a run's checkpoints.

Each checkpoint's folder also holds its own entry, from which a lost manifest is rebuilt.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from headrace.core.errors import BadInput
from headrace.core.messages import Score
from headrace.core.status import Totals
from headrace.runs import folder, records, store
from headrace.runs.store import Place

POLICY_ARRAYS = "policy.safetensors"
POLICY_SPEC = "policy.json"  # the last of a checkpoint's files to be written

_ENTRY = "entry.json"  # the first to be written. Older checkpoints have none
_NAME = re.compile(r"(?P<env_steps>\d+)-(?P<gradient_steps>\d+)")


@dataclass(frozen=True)
class CheckpointEntry:
    """What the manifest records of one checkpoint."""

    env_steps: int
    gradient_steps: int
    eval_return: float | None  # None until an evaluation has scored it
    # The ledger's counters, since format 3.
    totals: dict[str, Any] | None = field(default=None, kw_only=True)
    sha256: dict[str, str]  # of each of its files, by the file's name
    eval_bad_episodes: int = 0  # stored only if there were any
    # Stored only if the run has gone on with another task, in which that score means nothing.
    is_of_earlier_task: bool = False
    earlier_eval_return: float | None = None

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

    @classmethod
    def of(cls, entries: dict[str, CheckpointEntry]) -> "Manifest":
        names = sorted(entries, key=lambda name: entries[name].position)
        top_score = best_return(entries.values())
        best = [name for name in names if entries[name].score.ranked_return == top_score][-1]
        return cls(names[-1], best, {name: entries[name] for name in names})


def position_of(name: str) -> tuple[int, int] | None:
    """The `position` of the checkpoint with this name. None if it is no checkpoint's name."""
    match = _NAME.fullmatch(name)
    return (int(match["gradient_steps"]), int(match["env_steps"])) if match else None


def best_return(entries: Iterable[CheckpointEntry]) -> float | None:
    """The highest return of an entry with no bad episodes, or None if there is no such entry."""
    returns = [entry.score.ranked_return for entry in entries]
    return max((value for value in returns if value is not None), default=None)


def read_manifest(run: Place, warn: Callable[[str], None] = lambda text: None) -> Manifest | None:
    """None only if the run has saved nothing. `warn` is told if the manifest had to be rebuilt."""
    root = run / folder.CHECKPOINTS
    with folder.using(root):
        if sound := records.read_index(root, Manifest, _check):
            return _truer(root, sound[0], sound[-1])
        entries = _entries_in_folders(root)
    if not entries:
        return None
    warn(f"{root / records.MANIFEST} is missing or damaged, so each checkpoint's {_ENTRY} is used.")
    return Manifest.of(entries)


def write_manifest(run: Place, manifest: Manifest) -> bool:
    """Commits the checkpoints that `manifest` lists. Returns whether the copy was written too."""
    entries = {name: _as_json(entry) for name, entry in manifest.checkpoints.items()}
    stored = asdict(manifest) | {"checkpoints": entries}
    return records.write_index(run / folder.CHECKPOINTS, stored)


def write_entry(checkpoint_folder: Place, entry: CheckpointEntry) -> None:
    records.write_sealed(checkpoint_folder / _ENTRY, _as_json(entry))


def read_listed(checkpoint_folder: Place, entry: CheckpointEntry, file: str) -> bytes | None:
    """One of a checkpoint's files. None if it is missing, or is not what the entry records."""
    with suppress(FileNotFoundError):
        data = store.read(checkpoint_folder / file)
        if hashlib.sha256(data).hexdigest() == entry.sha256.get(file):
            return data
    return None


def _as_json(entry: CheckpointEntry) -> dict[str, Any]:
    stored = asdict(entry)
    if entry.totals is None:  # an entry from format 2 stays as it was
        del stored["totals"]
    if not entry.eval_bad_episodes:
        del stored["eval_bad_episodes"]
    if not entry.is_of_earlier_task:
        del stored["is_of_earlier_task"]
        del stored["earlier_eval_return"]
    return stored


def _check(manifest: Manifest) -> None:
    """Raises if a manifest that has no seal contradicts itself."""
    entries = manifest.checkpoints
    if manifest.best not in entries or manifest.final not in entries:
        raise records.Damaged("it names a checkpoint that it does not list")
    for name, entry in entries.items():
        totals = records.parse(Totals | None, entry.totals)
        if position_of(name) != entry.position or (totals and totals.env_steps != entry.env_steps):
            raise records.Damaged(f"the steps of {name} differ")
        if not all(file == POLICY_SPEC or file.endswith(".safetensors") for file in entry.sha256):
            raise records.Damaged(f"{name} has a file of no known kind")


def _truer(root: Place, manifest: Manifest, copy: Manifest) -> Manifest:
    """The manifest, unless the files bear out a checksum that only the copy has."""
    for name in manifest.checkpoints.keys() & copy.checkpoints.keys():
        entry = copy.checkpoints[name]
        disputed = entry.sha256.items() - manifest.checkpoints[name].sha256.items()
        if any(read_listed(root / name, entry, file) for file, _ in disputed):
            return copy
    return manifest


def _entries_in_folders(root: Place) -> dict[str, CheckpointEntry]:
    """The entry of each checkpoint whose save ran to its end. Raises if one has lost its entry."""
    entries = {}
    for name in filter(position_of, store.names(root)):
        if not store.exists(root / name / POLICY_SPEC):
            continue
        try:
            entries[name] = records.read_sealed(root / name / _ENTRY, CheckpointEntry)
        except (FileNotFoundError, records.Damaged):
            raise BadInput(
                f"{root / records.MANIFEST} is missing or damaged, and so is "
                f"{root / name / _ENTRY}. Put either back from a copy of the run, or move "
                f"{root / name} elsewhere to do without that checkpoint."
            ) from None
    return entries
