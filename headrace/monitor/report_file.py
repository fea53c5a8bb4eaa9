"""Writes report.html into a run folder."""

import logging
from collections.abc import Callable
from contextlib import suppress

from headrace.core.errors import BadInput
from headrace.runs import folder, store
from headrace.runs.store import Place

logger = logging.getLogger(__name__)

_OUR_PAGE = b'<meta name="generator" content="Headrace">'


def write_report(path: Place, warn: Callable[[str], None] = logger.warning) -> None:
    """Write the page of a run, or of a folder of seeds. A user's own page by that name stays."""
    from headrace import report

    try:
        with suppress(FileNotFoundError):
            if _OUR_PAGE not in store.read(path / folder.REPORT)[:1000]:
                return
        store.write(path / folder.REPORT, report.page([path]).encode())
    except (OSError, BadInput) as error:
        warn(f"{folder.REPORT} could not be written: {error}")
