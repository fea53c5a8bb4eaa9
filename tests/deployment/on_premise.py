"""A cluster of test machines, started by a real `ray up` of the on-premise config."""

import json
import re
import shlex
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from tests import toys
from tests.deployment.machines import Machine, network, require
from tests.paths import ROOT
from tests.running import TOY, flags
from tests.waiting import exit_status, wait_for

DASHBOARD = "http://127.0.0.1:8265"
# It pays only once the test says so, and so the run ends then and no sooner.
WAITING = """
import pathlib, time, gymnasium, numpy as np

class Waiting(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        time.sleep(0.004)
        return action, float((pathlib.Path.home() / "finish").exists()), False, False, {}
"""


class Cluster(NamedTuple):
    launcher: Machine
    head: Machine
    workers: list[Machine]

    def ray(self, verb, *words, expected=0):
        """Runs one of Ray's commands that take the config, from the checkout."""
        line = f"cd {shlex.quote(str(ROOT))}; ray {verb} ~/cluster.yaml {shlex.join(words)}"
        return self.launcher.run(line, expected)

    def job(self, verb, *words, expected=0, **variables):
        command = ["ray", "job", verb, f"--address={DASHBOARD}", *words]
        return self.launcher.run(command, expected, **variables)

    def submit(self, name, *options, **settings):
        train = ["headrace", "train", "--resume", *flags(**TOY | settings)]
        return self.job(
            "submit", f"--submission-id={name}", "--working-dir=robot", *options, "--", *train
        )

    def has_workers(self):
        """Whether Ray has set all of them up. It gives up on one that is too slow to start."""
        log = self.head.read("../ray/session/logs/monitor.out")
        assert "update-failed" not in log, log[-4000:]
        return log.count("up-to-date") >= len(self.workers)

    def doctor(self):
        exit_status(self.head.start("headrace doctor --address auto --json 2>/dev/null", "doctor"))
        return json.loads(self.head.read("doctor"))

    def wait_for(self, name, condition):
        """Waits for `condition`, and fails at once if the job `name` shows an error."""

        def has_happened():
            log = self.head.read(f"../ray/session/logs/job-driver-{name}.log")
            assert not re.search(r"^(headrace: |Traceback)", log, re.MULTILINE), log
            return condition()

        return wait_for(has_happened, seconds=300)


@contextmanager
def ray_up(folder):
    """Yields a `Cluster` with two workers. The launcher holds the envs, in robot/."""
    require("sshd", "ssh", "ssh-keygen", "rsync")
    with network(folder, "launcher", "head", "one", "two") as machines:
        launcher, head, *workers = machines
        launcher.run("mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/headrace")
        launcher.write("robot/robot.py", Path(toys.__file__).read_text())
        launcher.write("robot/waiting.py", WAITING)
        for machine in (head, *workers):
            machine.serve_ssh(launcher.read(".ssh/headrace.pub"))

        config = yaml.safe_load((ROOT / "headrace/launch/clusters/on-premise.yaml").read_text())
        config["provider"] |= {"head_ip": head.address, "worker_ips": [w.address for w in workers]}
        config["auth"]["ssh_user"] = "root"
        # The machines reach no package index, so they use our venv. The script has its own test.
        config["setup_commands"] = ["test -f ~/headrace-src/headrace/launch/clusters/install.sh"]
        launcher.write("cluster.yaml", yaml.safe_dump(config))

        cluster = Cluster(launcher, head, workers)
        cluster.ray("up", "--yes")
        # Ray's own link is absolute, and so leads nowhere from outside the machine.
        head.run("cd /tmp/ray && ln -s $(basename $(readlink session_latest)) session")
        launcher.start(f"cd {shlex.quote(str(ROOT))}; ray dashboard ~/cluster.yaml", "tunnel.log")
        wait_for(cluster.has_workers)
        wait_for(lambda: cluster.doctor()["ok"] and ":8265" in launcher.run("ss -ltn"))
        yield cluster
