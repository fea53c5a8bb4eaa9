"""Real runs on a real Ray."""

import ipaddress
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import headrace
from headrace.runs.logs import read_metrics
from tests import toys
from tests.compiling import first_run
from tests.running import HEADRACE, PPO, TOY, flags, started, summary, training

pytestmark = pytest.mark.slow


class FinishedRun(NamedTuple):
    out: Path
    stdout: str
    stderr: str
    processes_left: list


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("run") / "a run é"
    cold = {"env": first_run(tmp_path_factory.mktemp("cache"))}
    given = {"steps": 30_000, "actors": 2, "shards": 4, "priority_exponent": 0.3}
    with training(out, options=cold, **given) as job:
        stdout, stderr = job.finish()
        return FinishedRun(out, stdout, stderr, job.processes())


def test_it_learns_a_toy_env_to_its_known_best_return(finished):
    result = summary(finished.out)
    assert 9.3 <= result["eval_return"] <= result["best_eval_return"] <= 9.5
    actions = headrace.load_policy(finished.out)([[99], [100], [101]])
    np.testing.assert_allclose(actions.ravel(), [1, 0, -1], atol=0.1)


def test_the_summary_holds_the_counts_and_the_ratio(finished):
    result = summary(finished.out)
    assert (result["status"], result["engine"], result["shards"]) == ("done", "lanes", 4)
    assert result["env_steps"] == 118 * 256  # whole chunks
    assert result["gradient_steps"] == 30 * 4 * 16  # whole draws of a block a shard
    assert result["samples_per_insert"] == pytest.approx(4, rel=0.02)
    assert result["bottleneck"] in ("learner", "actors", "replay")
    assert 0 < result["first_update_seconds"] < result["wall_seconds"]


def test_metrics_and_tensorboard_tell_the_same_story(finished):
    lines = read_metrics(finished.out)
    for name in ("wall_seconds", "env_steps"):
        assert [line[name] for line in lines] == sorted(line[name] for line in lines)
    assert [line["replay_rows"] for line in lines if "replay_rows" in line][-1] == 118 * 256
    events = EventAccumulator(str(finished.out / "tensorboard")).Reload()
    assert [(event.step, event.value) for event in events.Scalars("eval_return")] == [
        (line["eval_env_steps"], pytest.approx(line["eval_return"]))
        for line in lines
        if "eval_return" in line
    ]
    scored = [line for line in lines if "eval_return" in line]
    assert all(0 < line["eval_wall_seconds"] <= line["wall_seconds"] for line in scored)
    assert {"policy_lag", "critic_loss"} <= set(events.Tags()["scalars"])


def test_off_a_terminal_it_prints_plain_lines_and_nothing_else(finished):
    out, stdout, stderr, _ = finished
    opening = stdout.splitlines()[:7]
    assert [line.split()[0] for line in opening] == [
        "task",
        "folder",
        "runs",
        "learner",
        "actors",
        "replay",
        "engine",
    ]
    assert "lanes" in opening[-1]
    assert "env steps/s" in stdout
    assert "\x1b" not in stdout
    assert stderr == ""
    assert opening[0] in (out / "train.log").read_text()


def test_it_leaves_no_process_behind(finished):
    assert finished.processes_left == []


def test_eval_repeats_the_runs_own_score(finished):
    with started([*HEADRACE, "eval", finished.out, "--json", "--checkpoint", "best"]) as job:
        result = json.loads(job.finish()[0])
    assert result["eval_return"] == pytest.approx(summary(finished.out)["best_eval_return"], 1e-5)


@pytest.mark.exhaustive
def test_ppo_learns_from_lagging_actors_over_several_shards(tmp_path):
    with training(tmp_path, **PPO, actors=2, shards=2) as job:
        assert "ppo does not use n_step" in job.finish()[0]
    result = summary(tmp_path)
    assert 9.3 <= result["eval_return"] <= 9.5
    assert (result["env_steps"], result["samples_per_insert"]) == (118 * 512, 4)  # whole blocks
    assert result["policy_lag"] <= 32  # the updates of one block


@pytest.mark.parametrize("shard", ["Shard(0, 100_000, 250, rng)", "QueueShard()"])
def test_a_gigabyte_goes_through_a_100_mb_object_store_and_nothing_spills(shard):
    script = f"""
import pathlib, numpy as np
from headrace.core.messages import Lease
from headrace.launch.runtime.ray import internals, private_ray
from headrace.launch.plan import Placement
from headrace.replay_server.queue import QueueShard
from headrace.replay_server.shard import Shard

with private_ray.private(Placement(1, 1, "cpu", 1, 10**8)):
    import ray

    @ray.remote
    class ShardActor:
        def __init__(self):
            rng = np.random.default_rng(0)
            self.shard = {shard}

        def insert(self, number, rows):
            self.shard.insert(Lease(0, number), rows)
            return len(self.shard)

    actor = ShardActor.remote()
    rows = np.ones((8000, 250), np.float32)
    rows = rows.reshape(8, -1, 250) if "Queue" in {shard!r} else rows
    for number in range(125):
        assert ray.get(actor.insert.remote(number, rows)) > 0
    session = pathlib.Path(internals.session_folder())
    assert "Spilled" not in (session / "logs/raylet.out").read_text()
    assert not list(session.glob("ray_spilled_objects*/*"))
"""
    with started([sys.executable, "-c", script]) as job:
        job.finish()


def loopback_only():
    """A prefix that gives a command no network but loopback, so that a fault reaches nobody."""
    prefix = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not all(map(shutil.which, ("strace", "unshare", "ip"))):
        pytest.skip("needs strace, unshare and ip")
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs root, for a network namespace")
    return prefix


def test_it_listens_on_loopback_and_contacts_nothing(tmp_path):
    """From Python, twice, in a program that imported Ray first: the hardest case for the guards."""
    script = f"""
import os, subprocess, sys, ray, headrace
os.environ["RAY_RUNTIME_ENV_HOOK"] = "no.such.hook"
before = dict(os.environ)
for n in range(2):
    result = headrace.train(**{TOY!r}, steps=1000, out=f"run{{n}}")
    assert result.summary["status"] == "done" and result.policy([100.0]).shape == (1,)
assert not ray.is_initialized() and "jax" not in sys.modules
assert not [name for name in os.environ if name.startswith("RAY_AUTH") and name not in before]
subprocess.run("nstat --json --ignore --noupdate --zeros '*OutNoRoutes' > unrouted", shell=True)
"""
    trace = tmp_path / "trace"
    strace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=bind,connect"]
    command = [*loopback_only(), *strace, "-s", "0", "-o", trace, sys.executable, "-c", script]
    with started(command, cwd=tmp_path) as job:
        job.finish()
    calls = re.findall(
        r'(\w+)\(.*?(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text()
    )
    assert {"bind", "connect"} <= {call for call, _ in calls}
    addresses = {(call, ipaddress.ip_address(text.removeprefix("::ffff:"))) for call, text in calls}
    assert not {pair for pair in addresses if not pair[1].is_loopback}
    # A datagram needs no `connect`, but the kernel counts those that it has no route for.
    assert set(json.loads((tmp_path / "unrouted").read_text())["kernel"].values()) == {0}


def test_a_kernel_that_fails_its_check_costs_nothing_but_time(tmp_path):
    cold = {"env": {"HEADRACE_CACHE_DIR": str(tmp_path / "cache")}}
    out = tmp_path / "run"
    with training(out, options=cold, env=toys.named("WrongOnLanes"), steps=3000) as job:
        stdout, _ = job.finish()
    assert "xla, because the kernel failed its check" in stdout
    assert (summary(out)["engine"], summary(out)["env_steps"]) == ("xla", 3072)
    returns = [
        line.get(name, 0) for line in read_metrics(out) for name in ("eval_return", "train_return")
    ]
    assert max(returns) <= 9.5  # the wrong kernel pays 1,000 a step


@pytest.mark.exhaustive
def test_a_users_file_and_what_lies_beside_it_reach_a_joined_cluster(tmp_path):
    home = tmp_path / "my robot"
    out = tmp_path / "run"
    (home / "assets").mkdir(parents=True)
    (home / "assets" / "last.txt").write_text("3")
    (home / "beside.py").write_text("from tests.toys import Counting")
    (home / "robot.py").write_text(f"""
import pathlib, sys, beside

def make():
    is_worker = "ray" in sys.modules
    for file in (__file__, beside.__file__):
        assert is_worker != file.startswith({str(home)!r}), "a worker read the driver's disk"
    return beside.Counting(int((pathlib.Path(__file__).parent / "assets/last.txt").read_text()))
""")
    given = {"env": f"{home}/robot.py:make", "engine": "xla", "steps": 1000, "actors": 2}
    command = [*HEADRACE, "train", *flags(**TOY | given, out=out)]
    script = f"""
import subprocess, ray
from headrace.launch.runtime.ray import private_ray
from headrace.launch.plan import Placement
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8)):
    address = ray.get_runtime_context().gcs_address
    subprocess.run({command!r} + ["--address", address], check=True)
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""
    with started([sys.executable, "-c", script]) as job:
        assert "on a Ray cluster (127.0.0.1:" in job.finish()[0]
    assert (summary(out)["eval_return"], summary(out)["actors"]) == (3, 2)


@pytest.mark.exhaustive
def test_a_scripts_factory_reaches_the_actors_and_its_crash_shows_its_own_traceback(tmp_path):
    script = f"""
import headrace
from tests.gym_toys import Echo
when = 5
try:
    headrace.train(**{TOY!r} | dict(env=lambda: Echo(crash_at=when), out={str(tmp_path)!r}))
except headrace.RunFailed as error:
    print(error)
"""
    with started([sys.executable, "-c", script]) as job:
        message = job.finish()[0].partition("env: <lambda> raised ")[2]
    assert message.startswith("ZeroDivisionError: the gearbox broke")
    assert [
        line for line in message.splitlines() if "File" in line and "gym_toys" not in line
    ] == []
