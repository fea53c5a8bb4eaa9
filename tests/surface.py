"""Lists what programs may rely on, as the one-line facts that public_surface.toml holds."""

import argparse
import inspect
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import pytest

import headrace
from headrace import ext
from headrace.cli.parser import build_parser
from headrace.config.settings import Settings

FILE = Path(__file__).with_name("public_surface.toml")


def released(section: str) -> set[str]:
    """The facts in one section of the file."""
    return set(tomllib.loads(FILE.read_text()).get(section, ()))


def assert_as_released(section: str, facts: Iterable[str]) -> None:
    """Fails unless `facts` are exactly those of a section of the file."""
    current = set(facts)
    complaints = []
    if gone := released(section) - current:
        complaints.append(
            f"These entries of {section!r} are gone or changed, which breaks users' programs. "
            f"Restore them in the product, and leave {FILE.name} as it is:\n{_listed(gone)}"
        )
    if added := current - released(section):
        complaints.append(
            f"These entries are new. If they are meant to be public for good, add them to "
            f"{section!r} in tests/{FILE.name}, in sorted order:\n{_listed(added)}"
        )
    if complaints:
        pytest.fail("\n\n".join(complaints), pytrace=False)


def _listed(facts: set[str]) -> str:
    return "\n".join(f'    "{fact}",' for fact in sorted(facts))


def python_api() -> Iterator[str]:
    """Each public name, with its parameters, or its built-in bases and tuple fields."""
    for name in headrace.__all__:
        item = getattr(headrace, name)
        yield name
        if not inspect.isclass(item):
            yield from _parameters(name, item)
            continue
        for base in item.__mro__[1:]:
            if base.__module__ == "builtins" and base not in (object, BaseException, Exception):
                yield f"{name} derives from {base.__name__}"
        for position, field in enumerate(getattr(item, "_fields", ())):
            yield f"{name}.{field} is item {position}"


def extension_api() -> Iterator[str]:
    """Each class of `headrace.ext`, with the attributes and methods that it adds."""
    for name in ext.__all__:
        algorithm = getattr(ext, name)
        yield name
        for base in algorithm.__mro__[1:]:
            if base in vars(ext).values():
                yield f"{name} derives from {base.__name__}"
        for member, value in vars(algorithm).items():
            is_inherited = name != "Algorithm" and hasattr(ext.Algorithm, member)
            if member.startswith("_") or is_inherited:
                continue
            if inspect.isfunction(value):
                yield f"{name}.{member}({', '.join(inspect.signature(value).parameters)})"
            else:
                yield f"{name}.{member}"


def walking_api() -> Iterator[str]:
    """What a walking task's subclass and its keywords may use."""
    from headrace import walking
    from headrace.envs.walking.model.options import Options
    from headrace.envs.walking.rewards import WEIGHTS

    yield from walking.__all__
    yield from (f"Step.{field}" for field in walking.Step._fields)
    yield from (f"Walk takes {field.name}" for field in fields(Options))
    yield from (f"Walk.weights has {name}" for name in WEIGHTS)
    yield f"Walk.reward_terms({', '.join(inspect.signature(walking.Walk.reward_terms).parameters)})"


def _parameters(name: str, function: Any) -> Iterator[str]:
    """Each parameter. Keyword-only ones have no position, so a new one may go anywhere."""
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        written = parameter.replace(annotation=parameter.empty)
        kind = parameter.kind.description
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            yield f"{name}({written}) is {kind}"
        else:
            yield f"{name}({written}) is {kind}, at {position}"


def commands(
    parser: argparse.ArgumentParser | None = None, command: str = "headrace"
) -> Iterator[str]:
    """Each command, with its positional arguments, flags and choices."""
    parser = parser or build_parser()
    yield command
    for action in parser._actions:  # argparse has no public list of them
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from commands(subparser, f"{command} {name}")
        elif not action.option_strings:
            repeats = "..." if action.nargs == "+" else ""
            yield f"{command} {action.metavar}{repeats}"
        elif not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings:
                yield from _uses(f"{command} {flag}", action)


def _uses(flag: str, action: argparse.Action) -> Iterator[str]:
    if action.nargs == 0:
        yield flag
        return
    use = f"{flag} VALUE..." if action.nargs == "+" else f"{flag} VALUE"
    if action.required:
        use += " (required)"
    yield use
    if action.default is not None:
        yield f"{flag} defaults to {action.default}"
    for word in str(action.metavar).split("|"):
        if word.islower():  # a word in capitals is a placeholder
            yield f"{flag} takes {word}"


def fixed_defaults() -> Iterator[str]:
    """What a stored config means when it lacks a key."""
    for name, default in asdict(Settings()).items():
        yield f"{name} = {default!r}"


def keys(*objects: Mapping[str, Any], nested: Iterable[str] = ()) -> set[str]:
    """The keys of JSON objects, and as `outer.inner` those of the objects named in `nested`."""
    found: set[str] = set()
    for each in objects:
        found.update(each)
        for outer in nested:
            found.update(f"{outer}.{inner}" for inner in each[outer])
    return found
