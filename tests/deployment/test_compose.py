"""The compose files. No engine runs them: their services' commands run on test machines."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import toys
from tests.deployment.machines import network
from tests.paths import ROOT
from tests.running import TOY, flags, summary
from tests.waiting import exit_status, wait_for

pytestmark = pytest.mark.slow


def compose_command():
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]):
            usage = subprocess.run([*command, "config", "--help"], capture_output=True).stdout
            if b"--format" in usage:
                return command
    pytest.skip("needs Docker Compose 2 or later")


def compose(*files, **variables):
    """Runs `compose config` on compose.yaml and these files over it."""
    command = compose_command()
    command += [f"--file={ROOT}/docker/{name}" for name in ("compose.yaml", *files)]
    env = {name: os.environ[name] for name in ("PATH", "HOME")} | variables
    return subprocess.run(
        [*command, "config", "--format=json"], env=env, capture_output=True, text=True
    )


def services(*files, **variables):
    done = compose(*files, RAY_AUTH_TOKEN="a test's token", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def test_it_does_not_start_without_a_token():
    done = compose()
    assert done.returncode != 0
    assert "RAY_AUTH_TOKEN" in done.stderr


@pytest.mark.parametrize("files", [(), ("compose.gpu.yaml",)])
def test_it_builds_stages_that_exist_and_publishes_ports_on_loopback_alone(files):
    for name, service in services(*files).items():
        build = service["build"]
        has_gpu = bool(files) and name == "head"
        assert build["target"] == ("cuda" if has_gpu else "cpu")
        assert f" AS {build['target']}\n" in Path(build["context"], build["dockerfile"]).read_text()
        assert has_gpu == ("nvidia" in str(service.get("deploy")))
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))


def test_its_services_own_commands_train_across_machines(tmp_path):
    given = TOY | {"env": "envs/robot.py:Homing", "steps": 5000, "actors": 2}
    found = services(HEADRACE_ARGS=" ".join(flags(**given)))

    def start(machine, name):
        service = found[name]
        command = [*(service["entrypoint"] or ["headrace"]), *service["command"]]
        return machine.start(command, f"{name}.log", **service["environment"])

    def is_healthy(machine, name):
        return exit_status(machine.start(found[name]["healthcheck"]["test"][1:], "health.log")) == 0

    with network(tmp_path, "head", "one", "two") as (head, *workers):
        assert not is_healthy(head, "head")
        start(head, "head")
        wait_for(lambda: is_healthy(head, "head"))
        for worker in workers:
            start(worker, "worker")
        wait_for(lambda: all(is_healthy(worker, "worker") for worker in workers))

        assert found["job"]["network_mode"] == found["job"]["pid"] == "service:head"
        head.write("envs/robot.py", Path(toys.__file__).read_text())
        assert exit_status(start(head, "job")) == 0, head.read("job.log")
        assert summary(head.home / "runs/compose")["status"] == "done"
        for worker in workers:
            assert f"is at work on {worker.address}" in head.read("runs/compose/train.log")
        assert [machine.attempts_to_leave() for machine in (head, *workers)] == [0, 0, 0]
