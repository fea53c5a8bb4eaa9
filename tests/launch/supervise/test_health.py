from types import SimpleNamespace

import pytest

from headrace.core.peers import LocalPeer, Peers
from headrace.core.status import Pace, RoleStatus
from headrace.launch.supervise.health import Health


def first_loss(monkeypatch, status, tick=1):
    """Its cause, and the polls until then. `status` is a function of the simulated time."""
    now = 0
    monkeypatch.setattr("headrace.system.stopwatch.monotonic", lambda: now)
    role = SimpleNamespace(status=lambda: status(now))
    watch = Health(Peers({"learner": LocalPeer(role)}), lambda name: 20, 900)
    watch.add("learner")
    for polls in range(1000):
        now = polls * tick
        for _, cause in watch.poll():
            return cause, polls


@pytest.mark.parametrize(
    ("done", "longest", "seconds"), [(0, 0, 451), (1, 0, 451), (2, 0.1, 41), (2, 30, 301)]
)
def test_work_is_hung_by_what_is_known_of_its_length(monkeypatch, done, longest, seconds):
    def status(now):
        return RoleStatus(pace=Pace(done, now, longest))

    assert first_loss(monkeypatch, status)[1] == seconds


def test_a_role_that_is_never_built_is_lost_and_the_drivers_own_sleep_does_not_count(monkeypatch):
    cause = "it is not built after 450 s (stuck_seconds)"
    assert first_loss(monkeypatch, lambda now: None) == (cause, 451)
    assert first_loss(monkeypatch, lambda now: None, tick=3600) == (cause, 226)
