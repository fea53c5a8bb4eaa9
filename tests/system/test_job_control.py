import signal
import sys
import time

import psutil
import pytest

from tests.running import started
from tests.waiting import wait_for

LEADER = """
import subprocess, time
from headrace.system.job_control import Followers

followers = Followers()
command = ["sh", "-c", "sleep 600 & echo $!; wait"]
follower = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
followers.add(follower.pid)
print(int(follower.stdout.readline()), flush=True)
time.sleep(600)
"""


@pytest.mark.parametrize("number", [signal.SIGCONT, signal.SIGKILL])
def test_a_followers_descendant_is_stopped_until_the_leader_goes_on_or_dies(number):
    with started([sys.executable, "-c", LEADER]) as leader:
        descendant = psutil.Process(int(leader.stdout.readline()))

        def is_paused_with_the_leader():
            leader.send_signal(signal.SIGCONT)  # it may not yet have sent the follower's pid
            time.sleep(0.05)
            leader.send_signal(signal.SIGSTOP)
            time.sleep(0.5)
            return descendant.status() == psutil.STATUS_STOPPED

        wait_for(is_paused_with_the_leader)
        leader.send_signal(number)
        wait_for(lambda: descendant.status() != psutil.STATUS_STOPPED)
