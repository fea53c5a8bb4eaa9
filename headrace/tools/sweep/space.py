"""A sweep's config file: the settings that stay fixed, and under `[sweep]` those that vary."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from headrace.config import keywords, loader
from headrace.config.declaration import Group
from headrace.config.kinds import Count, Keywords, Real
from headrace.config.settings import SETTINGS
from headrace.core.errors import BadInput

if TYPE_CHECKING:
    from optuna import Trial

TABLE = "sweep"
_RANGE_KEYS = {"low", "high", "log"}
_FORMS = "Give a list of values, or a range such as { low = 1e-4, high = 1e-2, log = true }."
_SET_BY_THE_SWEEP = ("seeds", "resume", "target_return")
_UNSWEPT_GROUPS = (Group.RUN, Group.PLACEMENT, Group.SAFETY)
_MOST_CHOICES = 1000

Origin = Callable[[str], str]  # from a key to its file and line, as the start of a message


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    log: bool
    is_whole: bool

    def suggest(self, trial: "Trial", name: str) -> Any:
        if self.is_whole:
            return trial.suggest_int(name, int(self.low), int(self.high), log=self.log)
        return trial.suggest_float(name, self.low, self.high, log=self.log)

    def parameter_for(self, value: Any) -> Any:
        """What `suggest` would record for this value. None if the value is outside."""
        is_inside = isinstance(value, int | float) and self.low <= value <= self.high
        return value if is_inside else None


@dataclass(frozen=True)
class Choices:
    """Optuna records only plain values, so it is given each as JSON."""

    texts: tuple[str, ...]

    def suggest(self, trial: "Trial", name: str) -> Any:
        return json.loads(str(trial.suggest_categorical(name, self.texts)))

    def parameter_for(self, value: Any) -> Any:
        return json.dumps(value) if json.dumps(value) in self.texts else None


@dataclass(frozen=True)
class Space:
    """A range's name is a setting's, or a dotted path into one such as `env_args`."""

    fixed: dict[str, Any]  # checked overrides
    ranges: dict[str, Interval | Choices]
    table: dict[str, Any]  # `[sweep]`, as it was written

    def suggest(self, trial: "Trial") -> dict[str, Any]:
        """The trial's value for each range. Asked again, a trial gives the same."""
        return {name: each.suggest(trial, name) for name, each in self.ranges.items()}

    def overrides(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The settings of a run with these values."""
        overrides = dict(self.fixed)
        for name, value in values.items():
            setting, _, path = name.partition(".")
            if path:
                value = keywords.merged(overrides.get(setting) or {}, _nested(path, value))
            overrides[setting] = SETTINGS[setting].kind.parse(value)
        return overrides


def _nested(path: str, value: Any) -> dict[str, Any]:
    head, _, rest = path.partition(".")
    return {head: _nested(rest, value) if rest else value}


def read_space(path: Path) -> Space:
    """Raises `BadInput` with the line at fault."""
    document, origin = loader.read_table(path)
    table = document.pop(TABLE, None)
    if not isinstance(table, dict) or not table:
        raise BadInput(
            f"{path} has no [{TABLE}] table of settings to vary, with a line such as "
            "learning_rate = { low = 1e-4, high = 1e-2, log = true }."
        )
    fixed = loader.clean(document, origin)
    if "env" not in fixed:
        raise BadInput(f'{path} names no env. Add one above [{TABLE}], as in env = "ant".')
    for name in _SET_BY_THE_SWEEP:
        if name in fixed:
            raise BadInput(f"{origin(name)}a sweep cannot use {name}. Leave it out.")
    ranges = {}
    for key, written in table.items():
        name = _setting_name(key, origin)
        for path_in_setting, form in _forms(name, written):
            if path_in_setting in fixed:
                raise BadInput(f"{origin(key)}{name} is both fixed and under [{TABLE}]. Drop one.")
            ranges[path_in_setting] = _range(path_in_setting, form, origin(key))
    return Space(fixed, ranges, table)


def _setting_name(key: str, origin: Origin) -> str:
    setting, dot, path = key.partition(".")
    loader.clean({setting: None}, lambda _: origin(key))  # which refuses an unknown name
    setting = setting.lower().replace("-", "_")
    if SETTINGS[setting].group in _UNSWEPT_GROUPS or setting == "env":
        raise BadInput(
            f"{origin(key)}{setting} cannot vary, since trials must compare like with like. "
            f"Set it above [{TABLE}]."
        )
    if path and not isinstance(SETTINGS[setting].kind, Keywords):
        raise BadInput(f"{origin(key)}{setting} has no parts. {_FORMS}")
    return setting + dot + path


def _forms(name: str, written: Any) -> Iterator[tuple[str, Any]]:
    """Each range at or below `name`, by its dotted path."""
    has_parts = isinstance(SETTINGS[name.partition(".")[0]].kind, Keywords)
    if has_parts and isinstance(written, dict) and written and not written.keys() & {"low", "high"}:
        for key, inner in written.items():
            yield from _forms(f"{name}.{key}", inner)
    else:
        yield name, written


def _range(name: str, form: Any, place: str) -> Interval | Choices:
    kind = SETTINGS[name].kind if name in SETTINGS else None

    def checked(value: Any) -> Any:
        return loader.parse(name, value, kind, place) if kind else value

    if isinstance(form, list) and 0 < len(form) <= _MOST_CHOICES:
        texts = (json.dumps(checked(value), default=str) for value in form)
        return Choices(tuple(dict.fromkeys(texts)))
    is_interval = isinstance(form, dict) and {"low", "high"} <= form.keys() <= _RANGE_KEYS
    if not is_interval or not isinstance(form.get("log", False), bool):
        raise BadInput(f"{place}{name}: {form!r:.200} is not allowed. {_FORMS}")
    if kind and not isinstance(kind, Real | Count):
        raise BadInput(f"{place}{name} is not a number, so give it a list of values.")
    low, high = (loader.parse(name, checked(form[end]), Real(), place) for end in ("low", "high"))
    if low >= high:
        raise BadInput(f"{place}{name}: low, {low:g}, must be below high, {high:g}.")
    if form.get("log") and low <= 0:
        raise BadInput(f"{place}{name}: with log = true, low must be above 0.")
    is_whole = isinstance(kind, Count)
    if kind is None or name == "samples_per_insert":  # for PPO, that is a number of epochs
        is_whole = type(form["low"]) is type(form["high"]) is int
    return Interval(low, high, form.get("log", False), is_whole)
