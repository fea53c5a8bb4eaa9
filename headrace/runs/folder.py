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

from headrace.core import config
from headrace.core.errors import BadInput
from headrace.core.files import write_atomically
from headrace.core.settings import Settings

FORMAT = 2

MARK = "run.json"
SEEDS = "seeds.json"  # marks a folder of runs
CONFIG = "config.toml"
METRICS = "metrics.jsonl"
SUMMARY = "summary.json"
TENSORBOARD = "tensorboard"
CHECKPOINTS = "checkpoints"
LOG = "train.log"


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")


def refuse_if_taken(out: str) -> Path:
    """Raises unless a run could be written to `out` without overwriting anything."""
    if "://" in out:
        raise BadInput(f"out: {out} is a URL. Give a local folder.")
    path = Path(out).expanduser()
    try:
        if (path / MARK).exists() or (path / SEEDS).exists():
            raise BadInput(f"out: {out} holds another run. Choose a new folder.")
        for name in (CONFIG, METRICS, SUMMARY, TENSORBOARD, CHECKPOINTS, LOG):
            if os.path.lexists(path / name):
                raise BadInput(f"out: a run would overwrite {path / name}. Choose a new folder.")
        nearest = next(place for place in (path, *path.parents) if place.exists())
    except OSError as error:
        raise BadInput(f"out: {out} cannot be used: {error.strerror}.") from None
    if not nearest.is_dir():
        raise BadInput(f"out: {nearest} is a file. Choose a folder.")
    return path


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BadInput(f"out: {error.filename} cannot be written: {error.strerror}.") from None


def claim(settings: Settings, mark: str) -> Path:
    with _writing():
        path = refuse_if_taken(settings.out) if settings.out else _new_folder(settings)
        path.mkdir(parents=True, exist_ok=True)
        with (path / mark).open("x") as file:  # of two runs that race for a folder, one fails here
            file.write(json.dumps({"format": FORMAT}) + "\n")
    return path


def create(settings: Settings) -> Path:
    path = claim(settings, MARK)
    with _writing():
        write_atomically(path / CONFIG, config.to_toml(settings).encode())
    return path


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


def open_run(folder: str | os.PathLike[str]) -> Path:
    path = Path(folder).expanduser()
    try:
        version = int(json.loads((path / MARK).read_bytes())["format"])
    except (FileNotFoundError, NotADirectoryError):
        problem = f"it has no {MARK}" if path.exists() else "it does not exist"
        if (path / SEEDS).exists() and (runs := sorted(path.glob("seed-*"))):
            problem = f"it holds one for each seed, such as {runs[0]}"
        raise BadInput(f"{folder} is not a run folder: {problem}.") from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BadInput(f"{path / MARK} cannot be read: {error}.") from None
    if version > FORMAT:
        raise BadInput(
            f"{folder} has format {version}, and this Headrace reads up to {FORMAT}. Upgrade it."
        )
    return path


def stored_settings(path: Path) -> Settings:
    """As the run had them. No preset applies: a missing key takes its fixed default."""
    return Settings(**config.read(path / CONFIG))
