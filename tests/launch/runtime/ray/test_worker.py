from types import SimpleNamespace

from headrace.core.status import Pace, RoleStatus
from headrace.launch.runtime.ray import worker


def test_a_slow_actors_usual_step_is_known_before_its_steps_are_held_to_it(monkeypatch):
    """Two chunks of a minute, whose receipts come during the second and then in a quick step."""
    monkeypatch.setattr(worker, "xla_cache", dict)
    monkeypatch.setattr(worker.gc, "freeze", lambda: None)
    process, now = worker.RayWorker("actor-0", {}, []), [0]
    steps = iter([(300, 0, True), (60, 1, True), (0, 2, False)])

    def step():
        seconds, role.done, has_worked = next(steps)
        now[0] += seconds
        return has_worked

    role = SimpleNamespace(done=0, step=step, status=RoleStatus)
    process._role, process._clock = role, SimpleNamespace(now=lambda: now[0])
    for _ in range(3):
        process._step()
    assert process.call("status").pace == Pace(2, 0, 60)
