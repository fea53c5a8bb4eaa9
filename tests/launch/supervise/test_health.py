from types import SimpleNamespace

import pytest

from headrace.core.peers import LocalPeer, Peers
from headrace.core.status import Pace, RoleStatus
from headrace.launch.supervise.health import Health


def first_failure(status_at, tick=1):
    """Its cause, and the polls until then. `status_at` is a function of the simulated time."""
    now = 0
    role = SimpleNamespace(status=lambda: status_at(now))
    health = Health(Peers({"learner": LocalPeer(role)}), lambda name: 20, 900, clock=lambda: now)
    health.add("learner")
    for polls in range(1000):
        now = polls * tick
        for failure in health.poll():
            return failure.cause, polls


@pytest.mark.parametrize(
    ("done", "longest", "seconds"), [(0, 0, 451), (1, 0, 451), (2, 0.1, 41), (2, 30, 301)]
)
def test_work_is_hung_by_what_is_known_of_its_length(done, longest, seconds):
    def status_at(now):
        return RoleStatus(pace=Pace(done, step_seconds=now, longest_step_seconds=longest))

    assert first_failure(status_at)[1] == seconds


def test_a_role_that_is_never_built_is_lost():
    assert first_failure(lambda now: None) == ("it is not built after 450 s (stuck_seconds)", 451)


def test_time_for_which_the_driver_slept_does_not_count():
    cause, polls = first_failure(lambda now: None, tick=3600)
    assert (cause, polls) == ("it is not built after 450 s (stuck_seconds)", 226)
