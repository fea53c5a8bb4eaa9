"""`headrace envs`: what `--env` takes."""

import contextlib
import io
import textwrap
from collections.abc import Iterator

from headrace.core.errors import BadInput
from headrace.envs import sources


def lines() -> Iterator[str]:
    yield "Built in, with their backends (the default first):"
    for name, backends in sources.BUILT_IN.items():
        yield f"  {name:<26}{', '.join(backends) or '-'}"
    for prefix, shown in (("playground", "NAME"), ("gymnasium", "ID")):
        yield f"\n{prefix}:{shown}"
        try:
            sources.require(prefix)
        except BadInput as error:
            text = str(error).removeprefix("env: ")
        else:
            text = _playground() if prefix == "playground" else "Any with a bounded Box of actions."
        yield textwrap.fill(text, 80, initial_indent="  ", subsequent_indent="  ")
    yield "\nYour own:\n  file.py:factory or package.module:factory"


def _playground() -> str:
    with contextlib.redirect_stdout(io.StringIO()):
        from mujoco_playground import registry
    return ", ".join(registry.ALL_ENVS)
