"""Loads a user's algorithm and networks, which the settings marked `AGENT_CODE` name.

The driver loads the algorithm, to learn what it reads. The inspection and the learner load all of
them. No other role does, and nor does any command that only plays or exports a policy.
"""

import copy
import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from headrace.agents import Supplied
from headrace.agents.algorithm import Algorithm
from headrace.config.algorithms import Description
from headrace.config.declaration import AlgorithmOptions
from headrace.config.pickled import CodeName
from headrace.config.settings import Settings, agent_code
from headrace.core.agent import Reads
from headrace.core.errors import BadInput
from headrace.envs import task_files
from headrace.envs.sources import user_code
from headrace.system.origins import place_of
from headrace.system.processes import environment, without_preallocation

_REQUIRED_METHODS = ("init", "explore", "update")


def located(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The overrides with their files' full paths, and with a user's `algo` described."""
    names = agent_code(Settings(**overrides))
    changes = {setting: user_code.locate(setting, name) for setting, name in names.items()}
    if "algo" in changes:
        settings = Settings(**{**overrides, **changes})
        # The file may start JAX, and the GPU is the learner's.
        with environment(without_preallocation()), task_files.loading_agent(settings):
            algorithm = _find_algorithm(settings.algo)
        is_pickled = isinstance(settings.algo, CodeName)
        changes["algo"] = copy.copy(settings.algo) if is_pickled else CodeName(settings.algo)
        changes["algo"].description = Description.of(algorithm)  # type: ignore[attr-defined]
    return {**overrides, **changes}


def load(settings: Settings) -> tuple[Supplied, dict[str, str]]:
    """What the located settings name, and the text of the user's modules, for the run's record."""
    names = agent_code(settings)
    if not names:
        return Supplied(), {}
    with task_files.loading_agent(settings) as texts:
        algorithm = _find_algorithm(names.pop("algo")) if "algo" in names else None
        factories = {setting: _find_factory(setting, name) for setting, name in names.items()}
    supplied = Supplied(algorithm, factories.get("policy_network"), factories.get("critic_network"))
    return supplied, texts


def _find_algorithm(name: str) -> type[Algorithm]:
    found = user_code.find("algo", name)
    if not (inspect.isclass(found) and issubclass(found, Algorithm)):
        raise BadInput(f"algo: {place_of(found)} is not a subclass of headrace.ext.Algorithm.")
    if problem := _problem_with(found):
        raise BadInput(f"algo: {place_of(found)} {problem}")
    return found


def _problem_with(algorithm: type[Algorithm]) -> str | None:
    missing = [
        name for name in _REQUIRED_METHODS if getattr(algorithm, name) is vars(Algorithm)[name]
    ]
    if missing:
        return f"must define {' and '.join(missing)}."
    if algorithm.reads not in list(Reads):
        return f"has reads = {algorithm.reads!r}. Give 'transitions' or 'trajectories'."
    if not isinstance(algorithm.outputs_per_action, int) or algorithm.outputs_per_action < 1:
        return f"has outputs_per_action = {algorithm.outputs_per_action!r}. Give 1 or more."
    options = algorithm.Options
    if not (inspect.isclass(options) and issubclass(options, AlgorithmOptions)):
        return "has Options that do not derive from those of its base class."
    if "__dataclass_fields__" not in vars(options):
        return "has Options that lack @dataclass(frozen=True)."
    for field in dataclasses.fields(options):
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            return f"has the option {field.name} with no default. Give it one."
    return None


def _find_factory(setting: str, name: str) -> Callable[[int], Any]:
    """The user's factory, which reports its own faults under the name of its setting."""
    factory = user_code.find(setting, name)

    def make_module(outputs: int) -> Any:
        import flax.linen as nn

        with user_code.as_bad_input(setting, place_of(factory)):
            module = factory(outputs)
        if not isinstance(module, nn.Module):
            raise BadInput(
                f"{setting}: {place_of(factory)} gave a {type(module).__name__}. It must take the "
                "number of outputs, and give a flax.linen.Module."
            )
        return module

    return make_module
