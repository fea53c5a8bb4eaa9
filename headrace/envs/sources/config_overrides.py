"""Calls a factory in Playground's style, which takes its settings as `config_overrides`."""

import copy
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from inspect import Parameter
from typing import Any

from headrace.config.keywords import flattened
from headrace.envs.compat import replaced
from headrace.envs.sources.base import RawEnv

_KEYWORD = "config_overrides"


def make(factory: Callable[..., RawEnv], keywords: Mapping[str, Any]) -> RawEnv:
    """Calls any factory. If it takes overrides, they are the keywords that it has no name for."""
    if not any(_KEYWORD in _parameters(function) for function in _constructors(factory)):
        return factory(**keywords)
    parameters = _parameters(factory)
    takes_any = any(each.kind is Parameter.VAR_KEYWORD for each in parameters.values())
    if not (takes_any or _KEYWORD in parameters):
        return factory(**keywords)
    named = {name for function in _constructors(factory) for name in _parameters(function)}
    own = {}
    overrides: dict[str, Any] = {}
    for name, value in keywords.items():
        if name == _KEYWORD and isinstance(value, dict):
            overrides |= flattened(value)
        elif name in parameters or (takes_any and _is_own(name, named, factory)):
            own[name] = value
        else:
            overrides |= flattened({name: value})
    if overrides:
        own[_KEYWORD] = overrides
    with _new_default_configs(factory):
        return factory(**own)


def _is_own(name: str, named: set[str], factory: Callable[..., RawEnv]) -> bool:
    """Whether a factory with `**kwargs` gets this keyword as it is: unless its config has it."""
    if name in named:
        return True
    configs = [value for each in _constructors(factory) for value in _defaults(each)]
    return "." not in name and not any(_is_config(each) and name in each for each in configs)


@contextmanager
def _new_default_configs(factory: Callable[..., RawEnv]) -> Iterator[None]:
    """Playground writes overrides into the default of `config`, where later envs would get them."""
    with ExitStack() as stack:
        for function in _constructors(factory):
            defaults = _defaults(function)
            if inspect.isfunction(function) and any(map(_is_config, defaults)):
                copies = [copy.deepcopy(each) if _is_config(each) else each for each in defaults]
                stack.enter_context(replaced(function, "__defaults__", tuple(copies)))
        yield


def _constructors(factory: Callable[..., RawEnv]) -> list[Callable[..., Any]]:
    """The `__init__` of a class and of each of its bases, or else the factory itself."""
    if not inspect.isclass(factory):
        return [factory]
    return [vars(base)["__init__"] for base in factory.__mro__ if "__init__" in vars(base)]


def _parameters(function: Callable[..., Any]) -> Mapping[str, Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # it is written in C
        return {}


def _defaults(function: Callable[..., Any]) -> tuple[Any, ...]:
    return getattr(function, "__defaults__", None) or ()


def _is_config(value: object) -> bool:
    library = sys.modules.get("ml_collections")  # a config of its kind has imported it
    return library is not None and isinstance(value, library.ConfigDict)
