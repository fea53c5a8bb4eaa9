"""The names in a run folder, and how to claim a new folder or open an existing one."""

import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any

from headrace.config import loader, toml_file
from headrace.config.settings import Settings
from headrace.core.errors import BadInput
from headrace.runs import records, store
from headrace.runs.store import Place

logger = logging.getLogger(__name__)

FORMAT = 4  # docs/run-folder.md describes it and the earlier ones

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
CONFIG_COPY = "resume/config-copy.json"  # not every run of format 3 has it
REPORT = "report.html"
ROLLOUTS = "rollouts"
BAD_STEP = "first-bad-step.safetensors"
# This came with format 4.
TEACHER = "resume/teacher"

_OUTCOME = ("status", "env_steps", "eval_return")  # keys of every summary
_MARK_ADVICE = f'For a run of this release, write {{"format": {FORMAT}}} in it'
_DEFAULT_PARENT = "runs"  # of the folder of a run that has no `out`


@dataclass(frozen=True)
class _ConfigCopy:
    """config.toml as the run wrote it. A user may edit that file, so only this one is sealed."""

    text: str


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
def using(
    place: object, setting: str = "", error_type: type[Exception] = BadInput
) -> Iterator[None]:
    """Reports a store that fails as `BadInput`, as is right before a run has begun.

    The message names `place`, after `setting` if one is at fault, as in "out: ".
    """
    try:
        yield
    except OSError as error:
        raise error_type(f"{setting}{place} cannot be used: {store.reason(error)}.") from None


def holds(out: str, name: str) -> bool:
    """Whether the folder `out` has a file of this name."""
    with using(out, "out: "):
        return store.exists(store.locate(out, "out: ") / name)


def has_begun(path: Place) -> bool:
    """Whether a run got as far as storing its settings, even if config.toml is lost since."""
    return any(store.exists(path / name) for name in (CONFIG, CONFIG_COPY, CHECKPOINTS))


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
            if not store.bounded(nearest.is_dir)():
                raise BadInput(f"out: {nearest} is a file. Choose a folder.")
    return path


def is_known_to_be_writable(out: str | None) -> bool:
    """Whether a run folder can be made at `out`. False for an object store: only a write tells."""
    if out and "://" in out:
        return False
    try:
        nearest = _nearest_existing(Path(out or _DEFAULT_PARENT).expanduser().absolute())
        return store.bounded(_is_writable_folder)(nearest)
    except OSError:
        return False


def _is_writable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.W_OK)


@store.bounded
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
    text = loader.to_toml(settings)
    store.write(path / CONFIG, text.encode())
    records.write_sealed(path / CONFIG_COPY, asdict(_ConfigCopy(text)))


@store.bounded
def _new_folder(settings: Settings) -> Path:
    """Makes runs/ENV-ALGO-TIME, with a number after it if that is taken."""
    env = _as_file_name(settings.env)
    algo = _as_file_name(settings.algo.rpartition(":")[2])
    stem = f"{env}-{algo}-{time.strftime('%Y%m%d-%H%M%S')}"
    Path(_DEFAULT_PARENT).mkdir(exist_ok=True)
    for attempt in count(1):
        path = Path(_DEFAULT_PARENT, stem if attempt == 1 else f"{stem}-{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


def _as_file_name(name: str) -> str:
    return re.sub(r"[^\w.]+", "-", Path(name).name.replace(".py:", ":")).strip("-")


def open_run(folder: str | os.PathLike[str]) -> Place:
    """The path of an existing run. Raises `BadInput` unless this release can read it."""
    path = store.locate(folder)
    try:
        version = int(json.loads(store.read(path / MARK))["format"])
    except (FileNotFoundError, NotADirectoryError):
        with using(folder):
            problem = _why_not_a_run(path)
        raise BadInput(f"{folder} is not a run folder: {problem}.") from None
    except OSError as error:
        raise BadInput(f"{path / MARK} cannot be read: {store.reason(error)}.") from None
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{path / MARK} is damaged. {_MARK_ADVICE}.") from None
    refuse_newer(path / MARK, version)
    return path


def _why_not_a_run(path: Place) -> str:
    seed_folders = [name for name in store.names(path) if name.startswith("seed-")]
    if seed_folders and store.exists(path / SEEDS):
        return f"it holds one for each seed, such as {path / seed_folders[0]}"
    if seed_folders:
        return f"it has no {MARK} or {SEEDS}. Name one run, such as {path / seed_folders[0]}"
    if store.exists(path / CONFIG):
        return f"it has no {MARK}. {_MARK_ADVICE}"
    return f"it has no {MARK}" if store.exists(path) else "it does not exist"


def refuse_newer(mark: Place, version: int) -> None:
    """Raises if a later release of Headrace wrote the folder that this file marks."""
    if version > FORMAT:
        raise BadInput(
            f"{mark} has format {version}, and this Headrace reads up to {FORMAT}. Upgrade it."
        )


def stored_settings(path: Place, warn: Callable[[str], None] = logger.warning) -> Settings:
    """The settings in config.toml. No preset applies: a missing key takes its fixed default.

    The run's copy stands in for a file that is lost, cut short or unreadable. `warn` is told of
    that, and of each setting that is no longer as the run wrote it.
    """
    file = path / CONFIG
    copy = _config_copy(path)
    try:
        with using(file):
            data = store.read(file)
        if copy and copy.startswith(data) and copy.rstrip() != data.rstrip():
            raise BadInput(f"{file} is cut short.")
        settings = _parse_settings(data, file)
    except BadInput as error:
        if copy is None:
            raise
        warn(f"{error} The copy in {CONFIG_COPY} is used.")
        return _parse_settings(copy, path / CONFIG_COPY)
    for name, written in edited_settings(path, settings).items():
        warn(f"{file} has changed: {name} was {written}, and is {getattr(settings, name)}.")
    return settings


def edited_settings(path: Place, settings: Settings) -> dict[str, Any]:
    """What the run wrote for each of these stored settings that has changed since."""
    copy = _config_copy(path)
    if copy is None:
        return {}
    written = vars(_parse_settings(copy, path / CONFIG_COPY))
    now = vars(settings)
    return {name: value for name, value in written.items() if repr(value) != repr(now[name])}


def written_names(path: Place) -> set[str]:
    """The settings that the run wrote, as against those that take their defaults."""
    with using(path / CONFIG):
        data = _config_copy(path) or store.read(path / CONFIG)
    return set(loader.clean(*toml_file.parse(data, str(path / CONFIG))))


def _config_copy(path: Place) -> bytes | None:
    with using(path / CONFIG_COPY), suppress(FileNotFoundError, records.Damaged):
        return records.read_sealed(path / CONFIG_COPY, _ConfigCopy).text.encode()
    return None


def _parse_settings(data: bytes, file: Place) -> Settings:
    values = loader.clean(*toml_file.parse(data, str(file)))
    if "env" not in values:
        raise BadInput(f"{file} names no env.")
    try:
        return Settings(**values)
    except BadInput as error:
        raise BadInput(f"{file}: {error}") from None


def read_summary(path: Place) -> dict[str, Any]:
    """summary.json. Empty if it is absent, or so damaged that it does not say how the run ended."""
    summary = read_json(path / SUMMARY)
    is_sound = isinstance(summary, dict) and all(key in summary for key in _OUTCOME)
    return summary if is_sound else {}
