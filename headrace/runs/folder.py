"""Claiming a run folder, and opening one."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from headrace.config import loader, toml_file
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.runs import store
from headrace.runs.store import Place

FORMAT = 3

MARK = "run.json"
SEEDS = "seeds.json"  # marks a folder of runs
CONFIG = "config.toml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
LOG = "train.log"
# These are from format 3.
LOCKS = "resume/locks"
REPLAY = "resume/replay"
ORIGIN = "resume/origin.json"
SOURCE = "resume/source"
REPORT = "report.html"
ROLLOUTS = "rollouts"
BAD_STEP = "first-bad-step.safetensors"


def encoded(value: Any) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"


def write_json(path: Place, value: Any) -> None:
    store.write(path, encoded(value))


def read_json(path: Place, missing: Any = None) -> Any:
    """`missing` stands for a file that is absent or cut off."""
    try:
        return json.loads(store.read(path))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return missing


@contextmanager
def using(place: object, setting: str = "") -> Iterator[None]:
    """Before a run has begun, a store that fails is bad input."""
    try:
        yield
    except OSError as error:
        raise BadInput(f"{setting}{place} cannot be used: {store.reason(error)}.") from None


def holds(out: str, name: str) -> bool:
    with using(out, "out: "):
        return store.exists(store.locate(out, "out: ") / name)


def refuse_if_taken(out: str) -> Place:
    """Raises unless a run could be written to `out` without overwriting anything."""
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
            nearest = next(place for place in (path, *path.parents) if place.exists())
            if not nearest.is_dir():
                raise BadInput(f"out: {nearest} is a file. Choose a folder.")
    return path


def is_known_to_be_writable(out: str | None) -> bool:
    """Whether a run folder can be made at `out`. False for an object store: only a write tells."""
    if out and "://" in out:
        return False
    path = Path(out or "runs").expanduser().absolute()
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def claim(settings: Settings, mark: str) -> Place:
    with using(settings.out or "runs", "out: "):
        path = refuse_if_taken(settings.out) if settings.out else _new_folder(settings)
        # Of two runs that race for a folder, one fails here.
        store.create(path / mark, encoded({"format": FORMAT}))
    return path


def store_settings(path: Place, settings: Settings) -> None:
    """A folder of an earlier format is of this one from now on."""
    if read_json(path / MARK) != {"format": FORMAT}:
        write_json(path / MARK, {"format": FORMAT})
    store.write(path / CONFIG, loader.to_toml(settings).encode())


def _new_folder(settings: Settings) -> Path:
    env = re.sub(r"[^\w.]+", "-", Path(settings.env).name.replace(".py:", ":")).strip("-")
    stem = f"{env}-{settings.algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path("runs").mkdir(exist_ok=True)
    for n in count(1):
        path = Path("runs", stem if n == 1 else f"{stem}-{n}")
        try:
            path.mkdir()
            break
        except FileExistsError:
            continue
    return path


def open_run(folder: str | os.PathLike[str]) -> Place:
    path = store.locate(folder)
    try:
        version = int(json.loads(store.read(path / MARK))["format"])
    except (FileNotFoundError, NotADirectoryError):
        with using(folder):
            problem = f"it has no {MARK}" if store.exists(path) else "it does not exist"
            runs = [name for name in store.names(path) if name.startswith("seed-")]
            if runs and store.exists(path / SEEDS):
                problem = f"it holds one for each seed, such as {path / runs[0]}"
        raise BadInput(f"{folder} is not a run folder: {problem}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path / MARK} cannot be read: {error}.") from None
    refuse_newer(folder, version)
    return path


def refuse_newer(folder: object, version: int) -> None:
    if version > FORMAT:
        raise BadInput(
            f"{folder} has format {version}, and this Headrace reads up to {FORMAT}. Upgrade it."
        )


def stored_settings(path: Place) -> Settings:
    """As the run had them. No preset applies: a missing key takes its fixed default."""
    with using(path / CONFIG):
        data = store.read(path / CONFIG)
    return Settings(**loader.clean(*toml_file.parse(data, str(path / CONFIG))))
