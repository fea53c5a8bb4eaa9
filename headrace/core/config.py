"""Settings from a preset, a TOML file and flags or keywords, each beating the one before."""

import codecs
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w

from headrace.core.errors import BadInput, suggestion
from headrace.core.kinds import Kind, Text
from headrace.core.settings import Settings

KINDS: dict[str, Kind] = {field.name: field.metadata["kind"] for field in fields(Settings)}

# Where a run was put says nothing of the experiment, and would stop `--config` from repeating it.
_NOT_STORED = ("out", "address")


def parse(name: str, value: Any, kind: Kind, origin: str = "") -> Any:
    try:
        return kind.parse(value)
    except ValueError as error:
        raise BadInput(f"{origin}{name}: {value!r} is not allowed. {error}") from None


def clean(given: Mapping[str, Any], origin: str = "") -> dict[str, Any]:
    """Checked values under their proper names. None stands for a setting that was not given."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in KINDS:
            hint = suggestion(name, KINDS) or " `headrace train --help` lists them."
            if isinstance(value, dict):
                hint = " Settings go at the top level, under no [table]."
            raise BadInput(f"{origin}{key!r} is not a setting.{hint}")
        if name in values:
            raise BadInput(f"{origin}{name} is given twice.")
        if value is not None:
            values[name] = parse(name, value, KINDS[name], origin)
    return values


def read(path: Path) -> dict[str, Any]:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        table = tomllib.loads(data.decode("utf-16" if is_wide else "utf-8-sig"))
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not Unicode text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}.") from None
    return clean(table, f"{path}: ")


def preset(algo: str) -> dict[str, Any]:
    return clean(tomllib.loads((files(__package__) / "presets.toml").read_text("utf-8"))[algo])


def resolve(given: Mapping[str, Any], file: Any = None) -> Settings:
    from_file = {} if file is None else read(Path(parse("config", file, Text("FILE"))).expanduser())
    chosen = from_file | clean(given)
    if "env" not in chosen:
        raise BadInput("env: none was given. Name one, as in `headrace train --env ant`.")
    tuned = preset(chosen.get("algo", Settings.algo))
    if "steps" in chosen or "seconds" in chosen:
        tuned |= {"steps": None, "seconds": None}
    settings = Settings(**tuned | chosen)
    if "warmup_steps" not in chosen:  # a short trial should not have to lower it too
        room = min(settings.replay_capacity, settings.steps or settings.replay_capacity)
        settings = replace(settings, warmup_steps=min(settings.warmup_steps, room // 2))
    _refuse_conflicts(settings)
    return settings


def _refuse_conflicts(s: Settings) -> None:
    if s.in_process and s.address:
        raise BadInput("in_process runs without Ray, and address names a Ray cluster. Drop one.")
    for name, limit in (("replay_capacity", s.replay_capacity), ("steps", s.steps)):
        if limit is not None and s.warmup_steps > limit:
            raise BadInput(
                f"warmup_steps: learning would wait for {s.warmup_steps:,} rows, and {name} is "
                f"{limit:,}. Lower warmup_steps, or raise {name}."
            )
    if s.batch_size > s.replay_capacity:
        raise BadInput(
            f"batch_size: {s.batch_size:,} rows are more than the replay_capacity of "
            f"{s.replay_capacity:,}. Lower batch_size, or raise replay_capacity."
        )


def to_toml(settings: Settings) -> str:
    values = asdict(settings).items()
    return tomli_w.dumps({k: v for k, v in values if v is not None and k not in _NOT_STORED})
