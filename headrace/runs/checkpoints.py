"""Saves and loads checkpoints. Each is a folder with the policy and a file for each named part.

The manifest is written last, so a save that is cut short changes nothing. A checkpoint is removed
only once a newer one is committed.
"""

import hashlib
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import safetensors.numpy

from headrace.config.kinds import Count
from headrace.core.errors import BadInput
from headrace.core.messages import NETWORKS, Checkpoint, Part, Score
from headrace.policies.policy import Policy
from headrace.runs import folder, store
from headrace.runs.manifest import (
    POLICY_ARRAYS,
    POLICY_SPEC,
    CheckpointEntry,
    Manifest,
    best_return,
    position_of,
    read_listed,
    read_manifest,
    write_entry,
    write_manifest,
)
from headrace.runs.store import Place

KEPT = 3  # how many of the newest are kept, besides the best

_PART_SUFFIX = ".safetensors"  # format 2 added the networks, and format 3 the optimisers
_PART_NAME = re.compile(r"\w[\w.-]*")
_DRAFT_PREFIX = ".manifest"  # of what a killed write of the manifest leaves


class _Damaged(BadInput):
    """A file of one checkpoint is missing, or is not what was written."""


class Checkpoints:
    """Writes a run's checkpoints, and keeps the best, the newest few and those of earlier tasks.

    The newest is `final`, so a run that is killed still has one. `confirm` is called before each
    write, and raises if this process no longer holds the run.

    One thread at a time may save. Others may read the properties, since the entries are replaced
    as a whole and never changed in place.
    """

    def __init__(self, run: Place, confirm: Callable[[], None] = lambda: None) -> None:
        self._run = run
        self._root = run / folder.CHECKPOINTS
        self._confirm = confirm
        manifest = read_manifest(run)
        self._entries = manifest.checkpoints if manifest else {}
        self._in_folders: dict[str, CheckpointEntry] = {}  # as this process wrote them there
        self._spared: set[str] = set()  # damaged and unlisted, and left for the user to look at

    @property
    def best_return(self) -> float | None:
        return best_return(self._entries.values())

    @property
    def newest(self) -> CheckpointEntry | None:
        """The entry of the checkpoint that users call `final`."""
        return next(reversed(self._entries.values()), None)

    def save(
        self,
        checkpoint: Checkpoint,
        eval_return: float | None,
        is_last: bool = False,
        bad_episodes: int = 0,
    ) -> None:
        """Saves a checkpoint, or only its score if it is saved already.

        With `is_last` it becomes `final`, and any newer ones are no longer listed.
        """
        name = f"{checkpoint.env_steps}-{checkpoint.gradient_steps}"
        # In an object store, a commit may land in spite of an error, so nothing is taken back.
        is_removable = store.is_local(self._root) and not store.exists(self._root / name)
        try:
            entry = self._entries.get(name) or self._write_files(name, checkpoint)
            if Score(eval_return, bad_episodes).is_known:
                entry = replace(entry, eval_return=eval_return, eval_bad_episodes=bad_episodes)
            entries = self._entries | {name: entry}
            if is_last:
                entries = _up_to(entries, entry.position)
            self._commit(entries)
        except OSError:
            if is_removable:
                store.remove(self._root / name)
            raise

    def go_back_to(self, checkpoint: Checkpoint | None) -> None:
        """Forgets the checkpoints after this one, which are damaged. They stay until surpassed."""
        if checkpoint is None:
            self._entries = {}
        else:
            self._entries = _up_to(self._entries, (checkpoint.gradient_steps, checkpoint.env_steps))

    def forget_damaged_best(self) -> list[str]:
        """Lets the best that is sound take the place of any that is not.

        Returns the damaged files, by their paths within the run.
        """
        damaged: list[str] = []
        while self.best_return is not None:
            name = Manifest.of(self._entries).best
            files = [
                f"{folder.CHECKPOINTS}/{name}/{file}"
                for file in (POLICY_SPEC, POLICY_ARRAYS)
                if read_listed(self._root / name, self._entries[name], file) is None
            ]
            if not files:
                break
            damaged += files
            self._spared.add(name)
            self._entries = {key: entry for key, entry in self._entries.items() if key != name}
        return damaged

    def end_task(self) -> None:
        """Takes the saved checkpoints out of the running for `best`, and keeps them for good."""
        entries = dict(self._entries)
        for name, entry in self._entries.items():
            if entry.score.is_known or not entry.is_of_earlier_task:
                entries[name] = replace(
                    entry,
                    eval_return=None,
                    eval_bad_episodes=0,
                    is_of_earlier_task=True,
                    earlier_eval_return=entry.eval_return,
                )
        if entries:
            self._commit(entries)

    def _write_files(self, name: str, checkpoint: Checkpoint) -> CheckpointEntry:
        self._confirm()
        files = _encode(checkpoint)
        entry = CheckpointEntry(
            env_steps=checkpoint.env_steps,
            gradient_steps=checkpoint.gradient_steps,
            eval_return=None,
            totals=checkpoint.totals,
            sha256={file: hashlib.sha256(data).hexdigest() for file, data in files.items()},
        )
        self._write_entry(name, entry)
        for file, data in files.items():
            store.write(self._root / name / file, data)
        return entry

    def _write_entry(self, name: str, entry: CheckpointEntry) -> None:
        write_entry(self._root / name, entry)
        self._in_folders[name] = entry

    def _commit(self, entries: dict[str, CheckpointEntry]) -> None:
        of_all = Manifest.of(entries)
        names = [of_all.best, *list(of_all.checkpoints)[-KEPT:]]
        names += [name for name, entry in entries.items() if entry.is_of_earlier_task]
        kept = {name: entry for name, entry in of_all.checkpoints.items() if name in names}
        self._confirm()
        for name, entry in kept.items():
            if self._in_folders.get(name) != entry:
                self._write_entry(name, entry)
        has_copy = write_manifest(self._run, replace(of_all, checkpoints=kept))
        self._entries = kept
        self._in_folders = dict(kept)
        if has_copy:  # otherwise the old copy still lists what would be removed
            self._remove_replaced(newest=kept[of_all.final].position)

    def _remove_replaced(self, newest: tuple[int, int]) -> None:
        """Removes the unlisted checkpoints that are older than `newest`, and unfinished drafts."""
        with suppress(OSError):
            for name in store.names(self._root):
                position = position_of(name)
                is_kept = name in self._entries or name in self._spared
                is_replaced = position and position < newest and not is_kept
                if is_replaced or name.startswith(_DRAFT_PREFIX):
                    store.remove(self._root / name)


def _up_to(
    entries: dict[str, CheckpointEntry], position: tuple[int, int]
) -> dict[str, CheckpointEntry]:
    return {name: entry for name, entry in entries.items() if entry.position <= position}


def _encode(checkpoint: Checkpoint) -> dict[str, bytes]:
    """The contents of a checkpoint's files, by name. A part with no arrays gets no file."""
    files = {POLICY_ARRAYS: _encode_arrays(checkpoint.policy.arrays)}
    for name, part in checkpoint.parts.items():
        file = name + _PART_SUFFIX
        if file == POLICY_ARRAYS or not _PART_NAME.fullmatch(name):
            raise ValueError(f"{name!r} cannot name a part: use a plain file name but 'policy'.")
        if part:
            files[file] = _encode_arrays(part)
    files[POLICY_SPEC] = folder.encoded(checkpoint.policy.description())
    return files


def _encode_arrays(arrays: Part) -> bytes:
    # safetensors takes an array's memory as it lies, which is wrong for a transposed view.
    return safetensors.numpy.save({name: np.asarray(x, order="C") for name, x in arrays.items()})


def any_saved(run: Place) -> bool:
    return read_manifest(run) is not None


def refuse_if_lost(run: Place) -> None:
    """For a run with no checkpoints. Raises if its summary shows that it had one."""
    with folder.using(run):
        summary = folder.read_summary(run)
    if Score.of_run(summary).is_known or summary.get("best_eval_return") is not None:
        raise BadInput(
            f"{run / folder.CHECKPOINTS} holds no checkpoint, though the run had saved one. Put "
            f"it back from a copy of the run, or delete {run / folder.SUMMARY} to start again."
        )


def load(
    run: Place,
    checkpoint: str | int = "final",
    whole: bool = False,
    warn: Callable[[str], None] = warnings.warn,
) -> Checkpoint:
    """Loads "final", "best" or the checkpoint at a number of env steps.

    Only the policy is read, unless `whole` asks for all the parts too. If "final" is damaged, the
    newest sound checkpoint is loaded in its place, and `warn` is told.
    """
    while True:
        manifest = read_manifest(run, warn)
        if manifest is None:
            refuse_if_lost(run)
            raise BadInput(f"{run} has no saved policy: the run has not reached a checkpoint.")
        damage = None
        for name in _names_to_try(manifest, checkpoint):
            try:
                loaded = _load_one(run, name, manifest.checkpoints[name], whole)
            except _Damaged as error:
                damage = damage or error
                continue
            if damage:
                warn(f"{damage}, so the checkpoint at {loaded.env_steps:,} steps is used.")
            return loaded
        # If the manifest has changed, a live run has just removed those files, so try again.
        if read_manifest(run) == manifest:
            others = "So are the others." if checkpoint == "final" else "Try another checkpoint."
            raise BadInput(f"{damage}. {others}")


def _names_to_try(manifest: Manifest, checkpoint: str | int) -> list[str]:
    if checkpoint == "final":
        return list(reversed(manifest.checkpoints))
    if checkpoint == "best":
        return [manifest.best]
    by_step = {entry.env_steps: name for name, entry in manifest.checkpoints.items()}
    try:
        return [by_step[int(Count(0, 10**15).parse(checkpoint))]]
    except (KeyError, ValueError):
        steps = ", ".join(map(str, by_step))
        raise BadInput(
            f"checkpoint: there is no {checkpoint!r}. Choose from final, best, {steps}."
        ) from None


def _load_one(run: Place, name: str, entry: CheckpointEntry, whole: bool) -> Checkpoint:
    def read(file: str) -> bytes:
        path = run / folder.CHECKPOINTS / name / file
        with folder.using(path):
            data = read_listed(path.parent, entry, file)
        if data is None:
            raise _Damaged(f"{path} is damaged")
        return data

    description = json.loads(read(POLICY_SPEC))
    policy = Policy.from_description(description, safetensors.numpy.load(read(POLICY_ARRAYS)))
    parts = {}
    if whole:
        for file in entry.sha256:
            if file not in (POLICY_ARRAYS, POLICY_SPEC):
                parts[file.removesuffix(_PART_SUFFIX)] = safetensors.numpy.load(read(file))
        if NETWORKS not in parts:
            raise BadInput(f"{run} has format 1, which saved the policy and no critics.")
    return Checkpoint(policy, entry.env_steps, entry.gradient_steps, parts, entry.totals)
