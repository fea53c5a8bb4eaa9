"""The lock that keeps a run folder to one writer."""

import json
import shutil
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest

from headrace import BadInput, RunFailed
from headrace.runs.lock import Lock, LockTiming

QUICK = LockTiming(beat_seconds=0.2, expiry_seconds=1.0, poll_seconds=0.02)


def never():
    pytest.fail("it waited")


def test_a_live_writer_keeps_others_out_and_a_killed_one_does_not(tmp_path):
    script = (
        "import sys, pathlib; from headrace.runs.lock import Lock\n"
        "Lock(pathlib.Path(sys.argv[1])); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(BadInput, match=f"being written by process {writer.pid}"):
            Lock(tmp_path, never)
        writer.kill()
    for number in (1, 2):  # after a death, and after a release
        with closing(Lock(tmp_path, never)) as taken:
            assert taken.number == number


def test_another_machine_is_watched_and_refused_while_it_beats(tmp_path):
    timing = replace(QUICK, expiry_seconds=60.0)
    with closing(Lock(tmp_path, timing=timing)), pytest.raises(BadInput, match="being written"):
        Lock(tmp_path, timing=timing, machine_id="another")


@pytest.mark.parametrize("clock_error", [-3600, 0, 3600])
def test_a_dead_machines_lock_expires_whatever_its_clock_said(tmp_path, clock_error):
    file = tmp_path / "resume/locks/4.json"
    waits = []
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"machine": "gone", "time": time.time() + clock_error}))
    with closing(Lock(tmp_path, lambda: waits.append(1), QUICK)) as taken:
        assert waits
        assert taken.number == 5


def test_a_writer_that_was_taken_for_dead_may_commit_no_more(tmp_path):
    with closing(Lock(tmp_path)) as first:
        first.confirm()
        (tmp_path / "resume/locks/1.json").write_text("{}")
        with pytest.raises(RunFailed, match="another process has taken over"):
            first.confirm()


def test_a_copy_of_a_live_run_can_be_taken(tmp_path):
    with closing(Lock(tmp_path / "live", timing=QUICK)):
        shutil.copytree(tmp_path / "live", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
        with closing(Lock(tmp_path / "copy", timing=QUICK)) as taken:
            assert taken.number == 1


def test_a_live_process_that_could_not_write_its_release_does_not_keep_the_run(tmp_path):
    first = Lock(tmp_path, timing=QUICK)
    file = tmp_path / "resume/locks/0.json"
    last = json.loads(file.read_text())
    first.close()
    file.write_text(json.dumps(last | {"time": time.time() - 60}))
    with closing(Lock(tmp_path, timing=QUICK)) as taken:
        assert taken.number == 1
