"""A real `ray up` of the on-premise config onto test machines. The tests share it, in order."""

import re
import time
from typing import NamedTuple

import pytest

from headrace.runs.logs import read_metrics
from tests.deployment.machines import HOME
from tests.deployment.on_premise import ray_up
from tests.running import summary
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

GAUGES = {"env_steps_per_second", "samples_per_second", "policy_lag", "replay_rows", "restarts"}
ROBOT = {"env": "robot.py:Homing", "actors": 2, "out": "~/runs/robot"}
SCRAPE = """
import pathlib, sys, urllib.request as web
token = {"Authorization": "Bearer " + pathlib.Path(".ray/auth_token").read_text().strip()}
print(web.urlopen(web.Request(f"http://{sys.argv[1]}:8080/metrics", headers=token)).read().decode())
"""


class StoppedJob(NamedTuple):
    """What was seen of a job that trained for a while and was then stopped."""

    gauges: dict[str, float]
    roles: list[set[str]]  # on the head, and on each worker
    env_steps: int  # in the time that `bytes_sent` covers
    bytes_sent: int  # by all workers
    summary: dict


def latest(out, name):
    """The last value of a metric, or 0."""
    lines = read_metrics(out) if (out / "metrics.jsonl").exists() else []
    return next((line[name] for line in reversed(lines) if name in line), 0)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ray_up(tmp_path_factory.mktemp("machines")) as cluster:
        yield cluster


def test_doctor_lists_the_head_and_both_workers(cluster):
    lines = cluster.ray("exec", "headrace doctor --address auto")
    assert re.findall(r"^(head|worker) +([\d.]+): 1 core", lines, re.MULTILINE) == [
        ("head", cluster.head.address),
        *(("worker", worker.address) for worker in cluster.workers),
    ]


def test_the_dashboard_listens_on_loopback_alone(cluster):
    assert re.findall(r"(\S+):8265 ", cluster.head.run("ss -ltn")) == ["127.0.0.1"]


def test_a_client_with_a_wrong_token_is_refused(cluster):
    wrong = {"RAY_AUTH_TOKEN": "not the cluster's"}
    assert "Invalid authentication token" in cluster.job("list", expected=1, **wrong)
    train = ["headrace", "train", "--env=ant", f"--address={cluster.head.address}:6379"]
    message = cluster.workers[0].run(train, 2, **wrong)
    assert "token is missing or incorrect" in message
    assert "Traceback" not in message


def test_a_machine_that_is_no_node_is_told_to_submit_a_job(cluster):
    doctor = ["headrace", "doctor", f"--address={cluster.head.address}:6379"]
    assert "ray job submit" in cluster.launcher.run(doctor, 2)


@pytest.fixture(scope="module")
def stopped(cluster):
    out = cluster.head.home / "runs/robot"
    cluster.submit("first", "--no-wait", **ROBOT, steps="1G")
    cluster.wait_for("first", lambda: latest(out, "actors") == 2 and latest(out, "gradient_steps"))

    def gauges_in_training():
        page = cluster.launcher.run(["python", "-c", SCRAPE, cluster.head.address])
        found = re.findall(r"^ray_headrace_(\w+)\{.*\} (\S+)$", page, re.MULTILINE)
        values = {name: float(value) for name, value in found}
        time.sleep(1)
        if values.keys() >= GAUGES and values["samples_per_second"] > 0:
            return values
        return None

    def bytes_sent():
        return sum(worker.bytes_sent() for worker in cluster.workers)

    bytes_before = bytes_sent()
    steps_before = latest(out, "env_steps")
    gauges = cluster.wait_for("first", gauges_in_training)
    roles = [machine.roles() for machine in (cluster.head, *cluster.workers)]
    cluster.wait_for("first", lambda: latest(out, "env_steps") > steps_before + 10_000)
    env_steps = latest(out, "env_steps") - steps_before
    sent = bytes_sent() - bytes_before
    cluster.job("stop", "first")
    return StoppedJob(gauges, roles, env_steps, sent, summary(out))


def test_an_env_that_only_the_launcher_has_trains_with_chunks_crossing_machines(stopped):
    assert stopped.roles == [{"learner", "shard", "evaluator"}, {"actor"}, {"actor"}]
    # A row holds at least two observations, an action and a reward, of 4 bytes each.
    assert stopped.bytes_sent > 16 * stopped.env_steps
    assert stopped.summary["engine"] == "lanes"


def test_rays_metrics_endpoint_carries_our_gauges(stopped):
    gauges = stopped.gauges
    assert 0 < gauges["replay_rows"] <= stopped.summary["env_steps"]
    assert gauges["env_steps_per_second"] > 0
    assert gauges["policy_lag"] >= 0
    assert gauges["restarts"] == 0


def test_a_stopped_job_saves_and_the_same_job_goes_on_from_there(cluster, stopped):
    before = stopped.summary
    assert before["status"] == "interrupted"
    steps = before["env_steps"] + 2000
    cluster.submit("second", **ROBOT, steps=steps)
    cluster.ray("rsync-down", "~/runs/robot/", f"{HOME}/fetched")
    fetched = cluster.launcher.home / "fetched"
    assert (summary(fetched)["status"], summary(fetched)["env_steps"] >= steps) == ("done", True)
    counts = [line["gradient_steps"] for line in read_metrics(fetched) if "gradient_steps" in line]
    assert counts == sorted(counts)


def test_training_outlasts_a_worker_that_is_cut_off_and_one_that_is_killed(cluster):
    out = cluster.head.home / "runs/waiting"
    returning, killed = cluster.workers
    given = {"env": "waiting.py:Waiting", "steps": "1G", "target_return": 10, "eval_every": 4000}
    given["samples_per_insert"] = 4  # so that the learner can use both workers
    cluster.submit("third", "--no-wait", **given, out="~/runs/waiting")

    def log():
        return cluster.head.read("runs/waiting/train.log")

    def logged(pattern, start):
        return cluster.wait_for("third", lambda: re.search(pattern, log()[start:]))

    def trains_on():
        for name, more in (("env_steps", 2000), ("gradient_steps", 100)):
            goal = latest(out, name) + more
            cluster.wait_for("third", lambda: latest(out, name) > goal)  # noqa: B023

    def starts_work(worker, start):
        return logged(rf"(actor-\d+) is at work on {re.escape(worker.address)}\b", start)[1]

    actors = {worker: starts_work(worker, 0) for worker in cluster.workers}
    trains_on()

    start = len(log())
    returning.cut_off()
    logged(f"{actors[returning]} was lost", start)
    trains_on()
    missing = f"3 nodes were expected, and 2 came up (missing: {returning.address})"
    wait_for(lambda: missing in " ".join(cluster.doctor()["problems"]), seconds=300)

    start = len(log())
    returning.reconnect()
    starts_work(returning, start)
    assert killed.attempts_to_leave() == 0

    start = len(log())
    killed.kill()
    logged(f"{actors[killed]} was lost", start)
    trains_on()  # on the worker that came back, since the head has no core for an actor

    cluster.head.write("finish", "")
    cluster.wait_for("third", lambda: summary(out)["status"] != "running")
    assert (summary(out)["status"], summary(out)["eval_return"]) == ("done", 10)


def test_ray_down_stops_the_head_and_no_machine_ever_tried_the_outside(cluster):
    cluster.ray("down", "--yes")
    assert not re.search("raylet|gcs_server", cluster.head.run("ps -e"))
    for machine in (cluster.launcher, cluster.head, cluster.workers[0]):
        assert machine.attempts_to_leave() == 0, machine.name
