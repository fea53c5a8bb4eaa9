import sys
from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from ray.exceptions import ActorDiedError, RayActorError, RayTaskError

from headrace.core.clients import ActorClient, LearnerClient
from headrace.core.errors import Crashed, RunFailed
from headrace.launch.runtime.ray.peer import RayPeer
from tests.running import started


def peer_that_answers_with(future, on_reply=None):
    reference = SimpleNamespace(future=lambda: future)
    handle = SimpleNamespace(call=SimpleNamespace(remote=lambda *args: reference))
    return RayPeer(handle, 0, on_reply)


def raised_by_role(error):
    wrapped = RayTaskError("call", "Traceback: it raised\n", error, "title", ip="127.0.0.1")
    return wrapped.as_instanceof_cause()


def test_a_reply_is_there_by_the_time_it_is_announced():
    rays_reply = Future()
    seen = []
    peer = peer_that_answers_with(rays_reply, on_reply=lambda: seen.append(reply.result(0)))
    reply = peer.send("sample", 3)
    assert not reply.done()
    rays_reply.set_result("rows")
    assert seen == ["rows"]


@pytest.mark.parametrize(
    ("rays_error", "kind", "text"),
    [
        (raised_by_role(RunFailed("no cure")), RunFailed, "no cure"),
        (raised_by_role(Crashed("a bug")), Crashed, "a bug"),
        (raised_by_role(KeyError(7)), Crashed, "KeyError(7)"),
        (ActorDiedError(), ConnectionError, "its process died"),
        (
            RayActorError(error_msg="The actor died because its node has died. Node Id: 7"),
            ConnectionError,
            "its node was lost",
        ),
    ],
)
def test_a_call_fails_with_an_error_of_our_own(rays_error, kind, text):
    rays_reply = Future()
    rays_reply.set_exception(rays_error)
    error = peer_that_answers_with(rays_reply).send("status").exception(0)
    assert (type(error), str(error)) == (kind, text)


@pytest.mark.slow
def test_weights_for_many_actors_are_stored_once_and_not_sent_to_each():
    script = """
from headrace.launch.plan import Placement
from headrace.launch.runtime.ray import private_ray

with private_ray.private(Placement(0, 0, "cpu", 1, 10**8)):
    from headrace.launch.runtime.ray.peer import RayPeers

    for size, readers in ((20_000, 2), (20_000, 64), (200_000, 1)):
        print(type(RayPeers().share(bytes(size), size, readers)).__name__)
"""
    with started([sys.executable, "-c", script]) as job:
        assert job.finish()[0].split() == ["bytes", "ObjectRef", "ObjectRef"]


def test_a_lease_or_a_report_is_sent_with_no_reply_to_wait_for():
    sent = []
    handle = SimpleNamespace(call=SimpleNamespace(remote=lambda *args: sent.append(args)))
    peer = RayPeer(handle, 0)
    assert ActorClient(peer).grant("lease", None).done()
    assert LearnerClient(peer).report("chunk").done()
    assert sent == [("grant", "lease", None), ("report", "chunk")]
