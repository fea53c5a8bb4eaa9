"""Fills in an algorithm's `Options`, from the flags that it inherits and from `algo_args`."""

import dataclasses
from typing import Any

from headrace.config import loader
from headrace.config.declaration import AlgorithmOptions, declared_in
from headrace.config.kinds import Count, Kind, Label, Real, Switch
from headrace.config.settings import Settings
from headrace.core.errors import BadInput, suggestion

# An option with no declaration takes values like its default.
_KINDS: dict[type, Kind] = {
    bool: Switch(),
    int: Count(-(10**18), 10**18),
    float: Real(),
    str: Label("TEXT"),
}


def options_for(options_class: type[AlgorithmOptions], settings: Settings) -> AlgorithmOptions:
    """Raises `BadInput` for an argument that the class lacks, or that has the wrong type."""
    flags = declared_in(options_class)
    fields = {field.name: field for field in dataclasses.fields(options_class)}
    values = {name: getattr(settings, name) for name in flags}
    for name, value in (settings.algo_args or {}).items():
        if name not in fields:
            known = f"It has {', '.join(fields)}." if fields else "It has none."
            raise BadInput(
                f"algo_args: {settings.algo} has no option {name!r}.{suggestion(name, fields)} "
                f"{known}"
            )
        kind = flags[name].kind if name in flags else _kind_of(fields[name])
        values[name] = loader.parse(name, value, kind, "algo_args: ") if kind else _frozen(value)
    return options_class(**values)


def _kind_of(field: dataclasses.Field[Any]) -> Kind | None:
    is_float = field.type in (float, "float")  # whose default may be written as a whole number
    return _KINDS.get(float if is_float else type(field.default))


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
