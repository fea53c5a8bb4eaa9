from types import SimpleNamespace

import pytest

from headrace.core.errors import BadInput, Crashed, RunFailed
from headrace.core.status import Pace, RoleStatus
from headrace.launch.runtime.ray.worker import UNWATCHED_SECONDS, RoleRunner


class ScriptedRole:
    """Each step is its seconds, the pieces of work done by its end, and whether it worked."""

    def __init__(self, *steps):
        self.now = 0
        self.work_count = 0
        self._steps = iter(steps)

    def step(self):
        seconds, self.work_count, has_worked = next(self._steps)
        self.now += seconds
        return has_worked

    def status(self):
        return RoleStatus()


def test_a_slow_actors_usual_step_is_known_before_its_steps_are_held_to_it():
    """Its two chunks are acknowledged during the second of them, and then in a quick step."""
    role = ScriptedRole((300, 0, True), (60, 1, True), (0, 2, False))
    runner = RoleRunner("actor-0", lambda: role, clock=lambda: role.now)
    for _ in range(3):
        runner.step()
    assert runner.status().pace == Pace(2, 0, 60)


def test_a_role_pauses_until_the_driver_asks_for_its_status_again():
    role = ScriptedRole((UNWATCHED_SECONDS + 1, 1, True), (0, 2, True))
    runner = RoleRunner("learner", lambda: role, clock=lambda: role.now)
    runner.status()
    assert [runner.step(), runner.step()] == [True, False]
    assert runner.status().pace.work_count == 1
    assert runner.step()


def test_there_is_no_status_until_the_role_is_built():
    assert RoleRunner("actor-0", ScriptedRole, clock=float).status() is None


@pytest.mark.parametrize(
    ("error", "reported", "text"),
    [
        (RunFailed("no cure"), RunFailed, "^no cure$"),
        (BadInput("env: it raised"), Crashed, "^env: it raised$"),
        (ValueError("a bug"), Crashed, r"(?s)^Traceback.*ValueError: a bug$"),
    ],
)
def test_the_status_reports_a_call_that_failed(error, reported, text):
    def finish():
        raise error

    role = SimpleNamespace(step=bool, finish=finish)
    runner = RoleRunner("learner", lambda: role, clock=float)
    runner.step()
    with pytest.raises(type(error)):
        runner.call("finish")
    with pytest.raises(reported, match=text):
        runner.status()
