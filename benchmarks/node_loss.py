"""How soon a cluster's run notices that a worker has gone, and uses one that returns.

python benchmarks/node_loss.py

The cluster is the deployment tests': Linux namespaces on this machine, which need root, sshd and
rsync, and reach nothing else.
"""

import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from common.tables import print_header, print_row, spread
from tests.deployment.machines import Machine
from tests.deployment.on_premise import Cluster, ray_up

JOB = "node-loss"
# Ray first waits before it restarts a dropped worker, and then tries SSH every few seconds.
SECONDS_AWAY_AFTER_DROP = (0, 10, 45)
SECONDS_AT_WORK = 20  # before each loss; an actor that is lost before any progress gets longer


class Run:
    """A run that wants an actor on each worker. Its env sleeps, so the cores are mostly free."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        env = {"env": "waiting.py:Waiting", "samples_per_insert": 4}
        cluster.submit(JOB, "--no-wait", **env, steps="1G", out="~/runs/waiting")
        for worker in cluster.workers:
            self._wait_for_line(at_work(worker), start=0)

    def _log(self) -> str:
        return self._cluster.head.read("runs/waiting/train.log")

    def _wait_for_line(self, pattern: str, start: int) -> None:
        self._cluster.wait_for(JOB, lambda: re.search(pattern, self._log()[start:]))

    def seconds_between(self, event: Callable[[], None], pattern: str) -> float:
        """Causes the event, and waits for a new line of the log that matches."""
        start = len(self._log())
        began = time.monotonic()
        event()
        self._wait_for_line(pattern, start)
        return time.monotonic() - began


def at_work(worker: Machine) -> str:
    return rf"actor-\d+ is at work on {re.escape(worker.address)}\b"


def drops(cluster: Cluster) -> int:
    """How many times Ray has given up on a node."""
    log = cluster.head.read("../ray/session/logs/gcs_server.out")
    return log.count("Node is dead because the health check failed")


def main(cluster: Cluster) -> None:
    run = Run(cluster)
    returning, killed = cluster.workers
    lost = r"actor-\d+ was lost"
    noticed = []
    back = []
    for earlier_drops, seconds_away in enumerate(SECONDS_AWAY_AFTER_DROP):
        time.sleep(SECONDS_AT_WORK)
        noticed.append(run.seconds_between(returning.cut_off, lost))
        while drops(cluster) == earlier_drops:
            time.sleep(0.2)
        time.sleep(seconds_away)
        back.append(run.seconds_between(returning.reconnect, at_work(returning)))
    print_header("Event", "Its actor", "Seconds")
    print_row("The worker is cut off from the network", "Declared lost", spread(noticed, ".0f"))
    print_row("The worker returns, after Ray has dropped it", "At work again", spread(back, ".0f"))
    after_kill = run.seconds_between(killed.kill, lost)
    print_row("The worker is killed", "Declared lost", f"{after_kill:.0f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, ray_up(Path(folder)) as cluster:
        main(cluster)
