"""Internal: turns the text of `--env` into a raw Brax, Playground or Gymnasium env.

Each source is a subclass of `base.Source` in a module of its own, and one line of `table.SOURCES`.
Importing this package imports no env library.
"""

from headrace.envs.sources.built_in import BUILT_IN
from headrace.envs.sources.table import (
    SOURCES,
    backends,
    factory,
    load,
    locate,
    model_file,
    randomizer,
    require,
    source_of,
)

__all__ = [
    "BUILT_IN",
    "SOURCES",
    "backends",
    "factory",
    "load",
    "locate",
    "model_file",
    "randomizer",
    "require",
    "source_of",
]
