"""Builds `Settings` from a preset, a TOML file, and flags or keywords. The later source wins.

What the user gave is a dict of checked values, called the overrides. `gather` makes it, and
`with_preset` completes it once the learner's device is known.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from headrace.config import algorithms, conflicts, keywords, presets, short_runs, toml_file
from headrace.config.declaration import Mark
from headrace.config.kinds import Kind, Text
from headrace.config.settings import SETTINGS, Settings, is_read_by, marked
from headrace.core.errors import BadInput, suggestion


def parse(name: str, value: Any, kind: Kind, origin: str = "") -> Any:
    """One checked value. An error starts with `origin`, such as a file's name and line."""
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
        if name not in SETTINGS:
            hint = suggestion(name, SETTINGS) or " `headrace train --help` lists them."
            if isinstance(value, dict):
                hint = " Settings go at the top level, under no [table]."
            if name == "sweep":
                hint = " A file with that table is for `headrace sweep`."
            raise BadInput(f"{origin(key)}{key!r} is not a setting.{hint}")
        if name in values:
            raise BadInput(f"{origin(key)}{name} is given twice.")
        if value is not None:
            values[name] = parse(name, value, SETTINGS[name].kind, origin(key))
    return values


def read(path: Path) -> dict[str, Any]:
    """The checked values in a TOML file."""
    return clean(*read_table(path))


def read_table(path: Path) -> tuple[dict[str, Any], Callable[[str], str]]:
    """A TOML file as it is written, and a function that says where a key is in it."""
    try:
        with path.open("rb") as file:
            data = file.read(toml_file.MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    return toml_file.parse(data, str(path))


def gather(given: Mapping[str, Any], file: Any = None) -> dict[str, Any]:
    """The overrides: the flags or keywords in `given`, over the values in a config file."""
    from_file = {} if file is None else _read_config(file)
    flags = clean(given)
    for source in (from_file, flags):
        if "seed" in source and "seeds" in source:
            raise BadInput("seed and seeds are both given. Drop one.")
    if "seed" in flags:
        from_file.pop("seeds", None)
    overrides = from_file | over(from_file, flags)
    if "env" not in overrides:
        raise BadInput("env: none was given. Name one, as in `headrace train --env ant`.")
    if overrides.get("resume") and "out" not in overrides:
        raise BadInput("resume: it needs --out, to know which run to go on with.")
    conflicts.refuse_two_runtimes(overrides)
    return overrides


def over(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The `new` overrides, whose keywords go over the old ones unless they are other code's."""
    overrides = dict(new)
    old_algo = old.get("algo", Settings.algo)
    if "algo_args" in new and algorithms.is_same(old_algo, new.get("algo", old_algo)):
        overrides["algo_args"] = keywords.merged(old.get("algo_args") or {}, new["algo_args"])
    if "env" in old and "env" in new and is_another_env(old["env"], new["env"]):
        return overrides
    for name in ("env_args", "eval_env_args"):
        if name in new and old.get(name):
            overrides[name] = keywords.merged(old[name], new[name])
    return overrides


def for_evaluation(settings: Settings) -> Settings:
    """The settings of the env that a run's evaluations play."""
    if not settings.eval_env_args:
        return settings
    env_args = keywords.merged(settings.env_args or {}, settings.eval_env_args)
    return replace(settings, env_args=env_args)


def is_another_env(old: str, new: str) -> bool:
    """An env keeps its last name when its file moves. A program's function may stand for any."""
    if old.startswith("<") or new.startswith("<"):
        return False
    old_name, new_name = (presets.canonical_name(re.split("[:/]", env)[-1]) for env in (old, new))
    return old_name != new_name


def _read_config(file: Any) -> dict[str, Any]:
    """The overrides in a `--config` file.

    A run's own config.toml must repeat that run. So a setting that it lacks, being newer than the
    run, takes its fixed default and not a preset's value.
    """
    path = Path(parse("config", file, Text("FILE"))).expanduser()
    values = read(path)
    is_stored_run = path.name == "config.toml" and path.with_name("run.json").exists()
    if not is_stored_run:
        return values
    defaults = as_overrides(Settings(algo=values.get("algo", Settings.algo)))
    del defaults["env"]
    return defaults | values


def preset(
    algo: str,
    env: str = "",
    device: str = "cpu",
    is_gymnasium: bool = False,
    steps: int | None = None,
    symmetry: bool | None = None,
) -> dict[str, Any]:
    """The tuned values that this algorithm reads, for an env and a device.

    `steps` is the length of the run, if it is not the preset's own.
    """
    if is_gymnasium and not env.startswith("gymnasium:"):
        env = "gymnasium:"  # a user's own Gymnasium env gets the general Gymnasium preset
    tuned = presets.lookup(algo, env, device, symmetry)
    values = clean(tuned | dict(algorithms.described(algo).defaults))
    if device == "gpu":
        values = short_runs.fitted(algo, values, steps or values["steps"])
    return {name: value for name, value in values.items() if is_read_by(name, algo)}


def with_algorithm(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides with an `algo`: the env's preset's, unless they are meant for the default."""
    if "algo" in overrides:
        return dict(overrides)
    default = algorithms.DEFAULT_ALGO
    algo = presets.algorithm_for(overrides["env"])
    is_for_default = "samples_per_insert" in overrides or any(
        is_read_by(name, default) for name in unread(overrides, algo)
    )
    return {**overrides, "algo": default if is_for_default else algo}


def _may_defeat_symmetry(overrides: Mapping[str, Any]) -> bool:
    """Whether the user's networks cannot be tied, so that a preset must not ask for it."""
    widths = (*overrides.get("policy_layers", ()), *overrides.get("critic_layers", ()))
    return any(width % 2 for width in widths)


def with_preset(
    overrides: Mapping[str, Any], device: str = "cpu", is_gymnasium: bool = False
) -> Settings:
    """A run's settings: the overrides, over the preset for their env and this device."""
    preset_name = overrides.get("preset", "auto")
    if preset_name == "auto":
        preset_name = device
    overrides = with_algorithm(overrides)
    if "symmetry" not in overrides and _may_defeat_symmetry(overrides):
        overrides["symmetry"] = False
    if "init_from" in overrides:  # those networks are past the start, which the ramp is for
        overrides.setdefault("penalty_ramp", 0)
    algo = overrides["algo"]
    steps = overrides.get("steps")
    symmetry = overrides.get("symmetry")
    tuned = preset(algo, overrides["env"], preset_name, is_gymnasium, steps, symmetry)
    if "steps" in overrides or "seconds" in overrides:
        tuned |= {"steps": None, "seconds": None}
    settings = Settings(**{**tuned, **overrides, "preset": preset_name})
    if "warmup_steps" not in overrides and not settings.on_policy:
        settings = _with_shorter_warm_up(settings)
    if "batch_size" not in overrides and settings.memory:
        sequences = max(1, settings.batch_size // settings.chunk_steps)
        settings = replace(settings, batch_size=sequences * settings.chunk_steps)
    options = settings.algorithm_options.reconciled(given=overrides)
    settings = replace(settings, **vars(options))
    conflicts.refuse_conflicts(settings)
    return settings


def _with_shorter_warm_up(settings: Settings) -> Settings:
    """Caps the warm-up at half of the run and of the replay buffer, so that short trials learn."""
    rows = settings.replay_capacity
    if settings.steps:
        rows = min(rows, settings.steps)
    return replace(settings, warmup_steps=min(settings.warmup_steps, rows // 2))


def resolve(given: Mapping[str, Any], file: Any = None) -> Settings:
    """`gather` and `with_preset` in one step, for a command that has no learner to place."""
    return with_preset(gather(given, file))


def unread(names: Iterable[str], algo: str) -> list[str]:
    """Those of these settings that the algorithm does not read."""
    return [name for name in names if not is_read_by(name, algo)]


def as_overrides(settings: Settings) -> dict[str, Any]:
    """Overrides that give these settings again, whatever the presets say."""
    return {
        name: value
        for name, value in asdict(settings).items()
        if value is not None and is_read_by(name, settings.algo)
    }


def to_toml(settings: Settings) -> str:
    """The text of a run's config.toml."""
    import tomli_w  # a bare GPU machine lacks it, and reads presets through this module

    left_out = set(marked(Mark.NOT_STORED))
    if not settings.init_from:
        left_out.add("checkpoint")
    stored = {name: value for name, value in as_overrides(settings).items() if name not in left_out}
    return tomli_w.dumps(stored)
