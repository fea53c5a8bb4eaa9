import json
import shutil
import subprocess
import sys
import time
from contextlib import closing

import pytest

from headrace import BadInput, RunFailed
from headrace.runs import lock
from headrace.runs.lock import Lock


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.2)
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 1.0)
    monkeypatch.setattr(lock, "_POLL_SECONDS", 0.02)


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


def test_another_host_is_watched_and_refused_while_it_beats(tmp_path, quick, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 60.0)
    with closing(Lock(tmp_path)):
        monkeypatch.setattr(lock, "_machine", lambda: "another")
        with pytest.raises(BadInput, match="being written"):
            Lock(tmp_path)


@pytest.mark.parametrize("clock_error", [-3600, 0, 3600])
def test_a_dead_hosts_lock_expires_whatever_its_clock_said(tmp_path, quick, clock_error):
    file, waits = tmp_path / "resume/locks/4.json", []
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({"machine": "gone", "time": time.time() + clock_error}))
    with closing(Lock(tmp_path, lambda: waits.append(1))) as taken:
        assert waits
        assert taken.number == 5


def test_a_writer_that_was_taken_for_dead_may_commit_no_more(tmp_path):
    with closing(Lock(tmp_path)) as first:
        first.confirm()
        (tmp_path / "resume/locks/1.json").write_text("{}")
        with pytest.raises(RunFailed, match="another process has taken over"):
            first.confirm()


def test_a_copy_of_a_live_run_can_be_taken(tmp_path, quick):
    with closing(Lock(tmp_path / "live")):
        shutil.copytree(tmp_path / "live", tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
        with closing(Lock(tmp_path / "copy")) as taken:
            assert taken.number == 1


def test_a_live_process_that_could_not_write_its_release_does_not_keep_the_run(tmp_path, quick):
    first = Lock(tmp_path)
    last = json.loads((file := tmp_path / "resume/locks/0.json").read_text())
    first.close()
    file.write_text(json.dumps(last | {"time": time.time() - 60}))
    with closing(Lock(tmp_path)) as taken:
        assert taken.number == 1
