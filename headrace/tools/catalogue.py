"""`headrace envs`: lists what `--env` takes."""

from collections.abc import Iterator

from headrace.envs.sources import SOURCES
from headrace.envs.sources.base import paragraph


def lines() -> Iterator[str]:
    """A section for each source: its envs, or else how to install it."""
    for index, source in enumerate(SOURCES):
        if index > 0:
            yield ""
        yield source.heading
        if source.extra and not source.extra.is_installed:
            yield paragraph(source.extra.how_to_install)
        else:
            yield from source.listing()
