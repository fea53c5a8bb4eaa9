"""Settings from a preset, a TOML file and flags or keywords, each beating the one before."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from headrace.config import presets, toml_file
from headrace.config.declaration import Mark
from headrace.config.kinds import Kind, Text
from headrace.config.settings import SETTINGS, Settings, marked
from headrace.core.errors import BadInput, suggestion

KINDS: dict[str, Kind] = {name: setting.kind for name, setting in SETTINGS.items()}
_NOT_STORED = marked(Mark.NOT_STORED)


def parse(name: str, value: Any, kind: Kind, origin: str = "") -> Any:
    try:
        return kind.parse(value)
    except ValueError as error:
        raise BadInput(f"{origin}{name}: {value!r} is not allowed. {error}") from None


def clean(
    given: Mapping[str, Any], origin: Callable[[str], str] = lambda key: ""
) -> dict[str, Any]:
    """Checked values under their proper names. None stands for a setting that was not given."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        name = key.lower().replace("-", "_")
        if name not in KINDS:
            hint = suggestion(name, KINDS) or " `headrace train --help` lists them."
            if isinstance(value, dict):
                hint = " Settings go at the top level, under no [table]."
            raise BadInput(f"{origin(key)}{key!r} is not a setting.{hint}")
        if name in values:
            raise BadInput(f"{origin(key)}{name} is given twice.")
        if value is not None:
            values[name] = parse(name, value, KINDS[name], origin(key))
    return values


def read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(toml_file.MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    return clean(*toml_file.parse(data, str(path)))


def as_choices(settings: Settings) -> dict[str, Any]:
    """Choices that give these settings again, whatever the presets say."""
    values = asdict(settings)
    left_out = unread(values, settings.algo)
    return {k: v for k, v in values.items() if v is not None and k not in left_out}


def _read_given(file: Any) -> dict[str, Any]:
    """In a run's own config, a setting newer than the run has its fixed default, not a preset's."""
    path = Path(parse("config", file, Text("FILE"))).expanduser()
    values = read(path)
    if path.name != "config.toml" or not path.with_name("run.json").exists():
        return values
    fixed = as_choices(Settings(algo=values.get("algo", Settings.algo)))
    del fixed["env"]
    return fixed | values


def preset(
    algo: str, env: str = "", device: str = "cpu", is_gymnasium: bool = False
) -> dict[str, Any]:
    """A user's own Gymnasium env gets what any other of Gymnasium's would."""
    env = "gymnasium:" if is_gymnasium and not env.startswith("gymnasium:") else env
    return {
        k: v
        for k, v in clean(presets.lookup(algo, env, device)).items()
        if SETTINGS[k].is_read_by(algo)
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
    overrides = from_file | flags
    if "env" not in overrides:
        raise BadInput("env: none was given. Name one, as in `headrace train --env ant`.")
    if overrides.get("resume") and "out" not in overrides:
        raise BadInput("resume: it needs --out, to know which run to go on with.")
    refuse_two_stages(overrides)
    return overrides


def refuse_two_stages(overrides: Mapping[str, Any]) -> None:
    if overrides.get("in_process") and "address" in overrides:
        raise BadInput("in_process runs without Ray, and address names a Ray cluster. Drop one.")


def with_preset(
    overrides: Mapping[str, Any], device: str = "cpu", is_gymnasium: bool = False
) -> Settings:
    """The choices over the preset for this device and their env."""
    name = device if overrides.get("preset", "auto") == "auto" else overrides["preset"]
    tuned = preset(overrides.get("algo", Settings.algo), overrides["env"], name, is_gymnasium)
    if "steps" in overrides or "seconds" in overrides:
        tuned |= {"steps": None, "seconds": None}
    s = Settings(**{**tuned, **overrides, "preset": name})
    if "warmup_steps" not in overrides and not s.on_policy:  # a short trial need not lower it too
        room = min(s.replay_capacity, s.steps or s.replay_capacity)
        s = replace(s, warmup_steps=min(s.warmup_steps, room // 2))
    if "noise_min" not in overrides:
        s = replace(s, noise_min=min(s.noise_min, s.noise_max))
    _refuse_conflicts(s)
    return s


def resolve(given: Mapping[str, Any], file: Any = None) -> Settings:
    return with_preset(gather(given, file))


def unread(overrides: Mapping[str, Any], algo: str) -> list[str]:
    """The choices that mean nothing to this algorithm."""
    return [name for name in overrides if not SETTINGS[name].is_read_by(algo)]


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
    import tomli_w  # a bare GPU machine lacks it, and reads presets through this module

    left_out = _NOT_STORED if settings.init_from else (*_NOT_STORED, "checkpoint")
    return tomli_w.dumps({k: v for k, v in as_choices(settings).items() if k not in left_out})
