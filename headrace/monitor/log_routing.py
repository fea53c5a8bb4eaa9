"""Sends each message of the `headrace` logger to the display of the run that logged it."""

import logging
import threading
from collections.abc import Callable

Receiver = Callable[[int, str], None]  # of a message's level and text

_LOGGER = logging.getLogger("headrace")


class _Router(logging.Handler):
    """Picks the newest receiver that the logging thread added, or else the newest of all.

    So runs on different threads of one program do not get each other's lines.
    """

    def __init__(self) -> None:
        super().__init__()
        self.receivers: dict[Receiver, int] = {}  # with the thread that added each

    def handle(self, record: logging.LogRecord) -> bool:
        """Unlike `emit`, this holds no lock, so a receiver may take locks of its own."""
        receivers = list(self.receivers.items())
        own = [entry for entry in receivers if entry[1] == threading.get_ident()]
        for receiver, _ in (own or receivers)[-1:]:
            receiver(record.levelno, record.getMessage())
        return True


_router = _Router()


def add(receiver: Receiver) -> None:
    """While there is a receiver, messages are kept from the program's own root logger."""
    _router.receivers[receiver] = threading.get_ident()
    _LOGGER.addHandler(_router)
    _LOGGER.setLevel(logging.DEBUG)
    _LOGGER.propagate = False


def remove(receiver: Receiver) -> None:
    _router.receivers.pop(receiver, None)
    if not _router.receivers:
        _LOGGER.removeHandler(_router)
        _LOGGER.setLevel(logging.NOTSET)
        _LOGGER.propagate = True
