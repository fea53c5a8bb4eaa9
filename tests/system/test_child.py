import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from headrace.system.child import STDERR, Child, ChildEnded
from tests.waiting import wait_for

PATIENCE = 120


def echo(parent, greeting):
    print("noise", sys.stdin.read())
    parent.send((greeting, os.environ.get("COLOUR")))
    for message in parent.messages():
        parent.send(message)
    sys.exit(7)


def sleep_until_alone(parent):
    parent.when_gone(lambda: os._exit(5))
    time.sleep(600)


def start_a_grandchild(parent):
    grandchild = subprocess.Popen(["sleep", "600"])
    parent.send(grandchild.pid)
    grandchild.wait()


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_arguments_variables_and_messages_arrive_and_prints_stay_apart(capfd):
    child = Child(echo, "hello", variables={"COLOUR": "red"}, stdout=STDERR)
    child.send(b"x" * 10**6)
    child.hang_up()
    assert child.receive(PATIENCE) == ("hello", "red")
    assert child.receive(PATIENCE) == b"x" * 10**6
    for _ in range(2):
        with pytest.raises(ChildEnded, match="ended with 7"):
            child.receive(PATIENCE)
    assert capfd.readouterr() == ("", "noise \n")


def test_a_child_that_does_not_read_holds_up_nothing():
    child = Child(echo, "hello")
    os.kill(child.pid, signal.SIGSTOP)
    for _ in range(10):
        child.send(b"x" * 10**6)
    assert child.backlog >= 9
    assert (child.receive(0), child.wait(0)) == (None, None)
    child.kill()
    assert child.status == -signal.SIGKILL


def test_a_child_notices_that_its_parent_has_gone():
    child = Child(sleep_until_alone)
    child.hang_up()
    assert child.wait(PATIENCE) == 5


@pytest.mark.parametrize("new_session", [True, False])
def test_a_child_leads_its_own_group_which_ends_with_it(new_session):
    child = Child(start_a_grandchild, new_session=new_session)
    grandchild = child.receive(PATIENCE)
    assert os.getpgid(grandchild) == child.pid
    assert (os.getsid(child.pid) == child.pid) == new_session
    child.kill()
    wait_for(lambda: not is_running(grandchild))
