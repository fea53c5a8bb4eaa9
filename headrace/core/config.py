"""Settings from a preset, a TOML file and flags or keywords, each beating the one before."""

import codecs
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from headrace.core import presets
from headrace.core.errors import BadInput, suggestion
from headrace.core.kinds import Kind, Text
from headrace.core.settings import Settings

KINDS: dict[str, Kind] = {field.name: field.metadata["kind"] for field in fields(Settings)}
_READERS = {field.name: field.metadata["algos"] for field in fields(Settings)}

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


def _read_given(file: Any) -> dict[str, Any]:
    """In a run's own config, a setting newer than the run has its fixed default, not a preset's."""
    path = Path(parse("config", file, Text("FILE"))).expanduser()
    values = read(path)
    if path.name != "config.toml" or not path.with_name("run.json").exists():
        return values
    fixed = asdict(Settings())
    left_out = ("env", *unread(fixed, values.get("algo", Settings.algo)))
    return {k: v for k, v in fixed.items() if v is not None and k not in left_out} | values


def preset(algo: str, env: str = "", device: str = "cpu") -> dict[str, Any]:
    return {
        k: v for k, v in clean(presets.lookup(algo, env, device)).items() if algo in _READERS[k]
    }


def gather(given: Mapping[str, Any], file: Any = None) -> dict[str, Any]:
    """What the user chose. It is not yet `Settings`, since the preset depends on the device."""
    from_file = {} if file is None else _read_given(file)
    flags = clean(given)
    for source in (from_file, flags):
        if "seed" in source and "seeds" in source:
            raise BadInput("seed and seeds are both given. Drop one.")
    if "seed" in flags:
        from_file.pop("seeds", None)
    chosen = from_file | flags
    if "env" not in chosen:
        raise BadInput("env: none was given. Name one, as in `headrace train --env ant`.")
    if chosen.get("in_process") and "address" in chosen:
        raise BadInput("in_process runs without Ray, and address names a Ray cluster. Drop one.")
    return chosen


def settle(chosen: Mapping[str, Any], device: str = "cpu", like: str | None = None) -> Settings:
    """The choices over the preset for this device and their env, or for the env `like`."""
    name = device if chosen.get("preset", "auto") == "auto" else chosen["preset"]
    tuned = preset(chosen.get("algo", Settings.algo), like or chosen["env"], name)
    if "steps" in chosen or "seconds" in chosen:
        tuned |= {"steps": None, "seconds": None}
    s = Settings(**{**tuned, **chosen, "preset": name})
    if "warmup_steps" not in chosen and not s.on_policy:  # a short trial need not lower it too
        room = min(s.replay_capacity, s.steps or s.replay_capacity)
        s = replace(s, warmup_steps=min(s.warmup_steps, room // 2))
    if "noise_min" not in chosen:
        s = replace(s, noise_min=min(s.noise_min, s.noise_max))
    _refuse_conflicts(s)
    return s


def resolve(given: Mapping[str, Any], file: Any = None) -> Settings:
    return settle(gather(given, file))


def unread(chosen: Mapping[str, Any], algo: str) -> list[str]:
    """The choices that mean nothing to this algorithm."""
    return [name for name in chosen if algo not in _READERS[name]]


def _refuse_conflicts(s: Settings) -> None:
    if s.checkpoint != Settings.checkpoint and not s.init_from:
        raise BadInput("checkpoint: it picks among those of init_from, which is not given.")
    if s.noise_min > s.noise_max:
        raise BadInput(f"noise_min: {s.noise_min:g} is above noise_max, {s.noise_max:g}.")
    if s.on_policy:
        if s.ratio is None or s.ratio % 1 or s.ratio > 100:
            raise BadInput(
                f"samples_per_insert: for ppo it is the number of epochs, and "
                f"{s.samples_per_insert} is not allowed. Give a whole number from 1 to 100."
            )
        return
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
    values = asdict(settings)
    left_out = (*_NOT_STORED, *unread(values, settings.algo))
    left_out += () if settings.init_from else ("checkpoint",)
    return tomli_w.dumps({k: v for k, v in values.items() if v is not None and k not in left_out})
