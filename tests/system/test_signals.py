import signal

import pytest

from headrace.system.signals import Interrupted, Signals


@pytest.fixture
def on_hangup():
    """Sets what SIGHUP does in this process, for one test."""
    before = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, before)


def outcome(*numbers):
    """The signal that stops a block which gets these, and whether the block got to its end."""
    has_saved = False
    try:
        with Signals():
            for number in numbers:
                signal.raise_signal(number)
            has_saved = True
    except Interrupted as interrupt:
        return interrupt.number, has_saved
    return None, has_saved


@pytest.mark.parametrize("first", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_only_ctrl_c_cuts_short_the_save_after_a_signal(first, second, on_hangup):
    on_hangup(lambda *_: pytest.fail("the block did not take SIGHUP"))
    assert outcome(first, second) == (first, second != signal.SIGINT)


def test_an_ignored_hangup_stays_ignored(on_hangup):
    on_hangup(signal.SIG_IGN)
    assert outcome(signal.SIGHUP) == (None, True)
