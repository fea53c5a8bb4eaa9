"""The names in a run folder, and how to claim a new folder or open an existing one."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from headrace.config import loader, toml_file
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.runs import store
from headrace.runs.store import Place

FORMAT = 3  # docs/run-folder.md describes it and the earlier ones

MARK = "run.json"  # marks a run folder, and gives its format
SEEDS = "seeds.json"  # marks a folder with a run for each seed
CONFIG = "config.toml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
LOG = "train.log"
# These came with format 3.
LOCKS = "resume/locks"
REPLAY = "resume/replay"
ORIGIN = "resume/origin.json"
SOURCE = "resume/source"
REPORT = "report.html"
ROLLOUTS = "rollouts"
BAD_STEP = "first-bad-step.safetensors"

_DEFAULT_PARENT = "runs"  # of the folder of a run that has no `out`


def encoded(value: object) -> bytes:
    """The contents of a JSON file, as all of a run's are laid out."""
    return json.dumps(value, indent=2).encode() + b"\n"


def write_json(path: Place, value: object) -> None:
    store.write(path, encoded(value))


def read_json(path: Place, missing: Any = None) -> Any:
    """The parsed file, or `missing` if it is absent or cut off."""
    try:
        return json.loads(store.read(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return missing


@contextmanager
def using(place: object, setting: str = "") -> Iterator[None]:
    """Reports a store that fails as `BadInput`, as is right before a run has begun.

    The message names `place`, after `setting` if one is at fault, as in "out: ".
    """
    try:
        yield
    except OSError as error:
        raise BadInput(f"{setting}{place} cannot be used: {store.reason(error)}.") from None


def holds(out: str, name: str) -> bool:
    """Whether the folder `out` has a file of this name."""
    with using(out, "out: "):
        return store.exists(store.locate(out, "out: ") / name)


def refuse_if_taken(out: str) -> Place:
    """The path of `out`. Raises unless a run could be written there without overwriting."""
    path = store.locate(out, "out: ")
    with using(out, "out: "):
        present = store.names(path)
        if MARK in present or SEEDS in present:
            raise BadInput(
                f"out: {out} holds another run. Choose a new folder, or go on with it: --resume."
            )
        for name in (CONFIG, METRICS, SUMMARY, TENSORBOARD, CHECKPOINTS, LOG):
            if name in present:
                raise BadInput(f"out: a run would overwrite {path / name}. Choose a new folder.")
        if store.is_local(path):
            nearest = _nearest_existing(path)
            if not nearest.is_dir():
                raise BadInput(f"out: {nearest} is a file. Choose a folder.")
    return path


def is_known_to_be_writable(out: str | None) -> bool:
    """Whether a run folder can be made at `out`. False for an object store: only a write tells."""
    if out and "://" in out:
        return False
    try:
        nearest = _nearest_existing(Path(out or _DEFAULT_PARENT).expanduser().absolute())
    except OSError:
        return False
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def claim(settings: Settings, mark: str) -> Place:
    """Takes `out`, or else a new folder, by creating the file `mark` in it: `MARK` or `SEEDS`."""
    with using(settings.out or _DEFAULT_PARENT, "out: "):
        path = refuse_if_taken(settings.out) if settings.out else _new_folder(settings)
        # Of two runs that race for a folder, one fails here.
        store.create(path / mark, encoded({"format": FORMAT}))
    return path


def store_settings(path: Place, settings: Settings) -> None:
    """Writes config.toml, and marks the folder with the current format if it had an earlier one."""
    if read_json(path / MARK) != {"format": FORMAT}:
        write_json(path / MARK, {"format": FORMAT})
    store.write(path / CONFIG, loader.to_toml(settings).encode())


def _new_folder(settings: Settings) -> Path:
    """Makes runs/ENV-ALGO-TIME, with a number after it if that is taken."""
    env = Path(settings.env).name.replace(".py:", ":")
    env = re.sub(r"[^\w.]+", "-", env).strip("-")
    stem = f"{env}-{settings.algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path(_DEFAULT_PARENT).mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path(_DEFAULT_PARENT, stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def open_run(folder: str | os.PathLike[str]) -> Place:
    """The path of an existing run. Raises `BadInput` unless this release can read it."""
    path = store.locate(folder)
    try:
        version = int(json.loads(store.read(path / MARK))["format"])
    except (FileNotFoundError, NotADirectoryError):
        with using(folder):
            problem = _why_not_a_run(path)
        raise BadInput(f"{folder} is not a run folder: {problem}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path / MARK} cannot be read: {error}.") from None
    refuse_newer(folder, version)
    return path


def _why_not_a_run(path: Place) -> str:
    seed_folders = [name for name in store.names(path) if name.startswith("seed-")]
    if seed_folders and store.exists(path / SEEDS):
        return f"it holds one for each seed, such as {path / seed_folders[0]}"
    return f"it has no {MARK}" if store.exists(path) else "it does not exist"


def refuse_newer(folder: object, version: int) -> None:
    """Raises if a later release of Headrace wrote the folder."""
    if version > FORMAT:
        raise BadInput(
            f"{folder} has format {version}, and this Headrace reads up to {FORMAT}. Upgrade it."
        )


def stored_settings(path: Place) -> Settings:
    """The settings that the run had. No preset applies: a missing key takes its fixed default."""
    with using(path / CONFIG):
        data = store.read(path / CONFIG)
    return Settings(**loader.clean(*toml_file.parse(data, str(path / CONFIG))))
