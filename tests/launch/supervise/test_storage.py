"""Object stores, and disks that fail."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import closing

import boto3
import fsspec
import pytest
from moto.server import ThreadedMotoServer

import headrace
from headrace.cli.main import main
from headrace.launch.outputs import Waits
from headrace.runs import checkpoints, store
from headrace.runs.lock import Lock
from headrace.runs.logs import Logs, read_metrics
from tests.launch.hooks import before_each_step, train_with
from tests.running import assert_no_step_is_doubled, saved_rows, summary, train

QUICK_RETRY = Waits(before_retry=0.05)


@pytest.fixture
def bucket(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    for name in [name for name in os.environ if re.match("(?i)AWS_|.*_proxy$", name)]:
        monkeypatch.delenv(name)
    for name, value in {
        "ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()),
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    fsspec.get_filesystem_class("s3").clear_instance_cache()
    boto3.Session().client("s3").create_bucket(Bucket="runs")
    yield "s3://runs"
    server.stop()


@pytest.mark.slow
def test_a_run_lives_in_an_object_store(bucket, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = f"{bucket}/my run é"
    train(url, steps=3000)
    with pytest.raises(headrace.BadInput, match="holds another run"):
        train(url)
    lock = Lock(run := store.locate(url))
    with pytest.raises(headrace.BadInput, match="being written"):
        headrace.resume(url, steps=6000)
    with pytest.raises(FileExistsError):
        store.create(run / "run.json", b"")
    lock.close()
    result = headrace.resume(url, steps=6000)
    assert result.summary == summary(run)
    assert result.summary["env_steps"] == len(saved_rows(run)) == 6144
    assert result.metrics[0]["env_steps"] < 3000
    assert_no_step_is_doubled(run)
    assert 3 <= len([name for name in store.names(run / "checkpoints") if "json" not in name]) <= 4
    assert (run / "train.log").read_text().count("Done:") == 2
    assert main(["eval", url]) == 0
    assert not list(tmp_path.iterdir())
    with pytest.raises(headrace.BadInput, match="out: s3://nowhere/run cannot be used"):
        train("s3://nowhere/run")


@pytest.mark.slow
def test_s3_gets_only_the_new_end_of_a_long_log(bucket):
    run = store.locate(f"{bucket}/long")
    lines = [{"env_steps": n, "gradient_steps": n, "note": "x" * 10**5} for n in range(60)]
    store.write(run / "metrics.jsonl", "".join(json.dumps(line) + "\n" for line in lines).encode())
    moved_bytes = []

    def count(request, **_):
        moved_bytes.append(int(request.headers.get("Content-Length", 0)))
        moved_bytes.append(int(request.headers.get("X-Amz-Decoded-Content-Length", 0)))

    run.fs.s3.meta.events.register("before-send.s3", count)
    with closing(Logs(run, 1, lambda name, error: moved_bytes.append(error))) as logs:
        logs.rewind(57, 57)
        logs.upload()
        logs.record({"env_steps": 58})
        logs.upload()
    assert 0 < sum(moved_bytes) < 10_000
    assert read_metrics(run) == [*lines[:58], {"env_steps": 58}]


def test_a_store_that_is_not_known_is_refused():
    with pytest.raises(headrace.BadInput, match="out: nonsense://a/b cannot be opened"):
        train("nonsense://a/b")


@pytest.fixture
def disk(tmp_path, monkeypatch):
    (place := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", place]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs root, to mount a small disk")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield place
    subprocess.run(["umount", "--lazy", place], check=True)


def fill_after_a_checkpoint(disk):
    """True once it has."""
    if (disk / "run/checkpoints/manifest-copy.json").exists():
        subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=1k"], capture_output=True)
        return True
    return False


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint_and_the_result_goes_elsewhere(disk):
    filled = []

    def fill_once():
        if not any(filled):
            filled.append(fill_after_a_checkpoint(disk))

    with pytest.raises(headrace.RunFailed, match="No space left on device") as failure:
        train_with(disk / "run", before_each_step(fill_once), QUICK_RETRY, steps=20_000)
    assert checkpoints.load(disk / "run", whole=True).env_steps < 20_000
    spare = re.search(r"It is in (\S+),", str(failure.value))[1]
    assert headrace.resume(spare).summary["env_steps"] == 79 * 256


@pytest.mark.slow
def test_training_outlasts_a_disk_that_is_full_for_a_while(disk, capsys):
    filled, said = [], []

    def fill_until_it_is_noticed():
        said.append(capsys.readouterr().out)
        if not any(filled):
            filled.append(fill_after_a_checkpoint(disk))
        elif "A checkpoint could not be saved: No space left on device" in said[-1]:
            (disk / "filler").unlink()

    runtime = before_each_step(fill_until_it_is_noticed)
    result = train_with(disk / "run", runtime, QUICK_RETRY, steps=30_000)
    assert "A checkpoint has been saved again" in "".join(said)
    assert result["failed_saves"] >= 1
    assert checkpoints.load(disk / "run").env_steps == result["env_steps"] == 118 * 256


def test_a_log_that_fails_is_named_once_and_costs_nothing_else(tmp_path, capsys):
    def break_logs():
        for path in (tmp_path / "train.log", *tmp_path.glob("tensorboard/*")):
            if path.is_file():  # in one step, since another thread writes the logs
                (tmp_path / "link").symlink_to(tmp_path)
                (tmp_path / "link").replace(path)

    train_with(tmp_path, before_each_step(break_logs), steps=3000)
    assert read_metrics(tmp_path)[-1]["eval_env_steps"] == 3072
    assert capsys.readouterr().out.count("could not be written: Is a directory") == 2


@pytest.mark.slow
def test_a_run_whose_folder_is_renamed_goes_on_there_and_says_so(tmp_path, capsys):
    old, new = tmp_path / "old", tmp_path / "new"

    def rename(line):
        if old.exists() and line.get("eval_env_steps"):
            old.rename(new)

    result = train(old, progress=rename, steps=5000)
    assert list(tmp_path.iterdir()) == [new]
    assert f"headrace eval {new}" in capsys.readouterr().out
    assert checkpoints.load(new, whole=True).env_steps == 5120
    assert headrace.resume(new).metrics == result.metrics


@pytest.mark.slow
def test_seeds_that_begin_after_their_folder_is_renamed_join_the_others(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    train(old, progress=lambda line: old.exists() and old.rename(new), seeds="0,1", steps=256)
    assert list(tmp_path.iterdir()) == [new]
    assert [run["status"] for run in headrace.resume(new).summary["runs"]] == ["done", "done"]


@pytest.mark.slow
def test_a_folder_that_hangs_ends_the_run_and_its_checkpoint_goes_elsewhere(tmp_path, monkeypatch):
    """Opening a pipe that nobody reads blocks as a dead mount does."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    pipe = tmp_path / "run/metrics.jsonl"
    pipe.parent.mkdir()

    def hang():
        if not pipe.is_fifo():
            os.mkfifo(tmp_path / "pipe")
            (tmp_path / "pipe").replace(pipe)

    settings = {"steps": "1G", "stuck_seconds": 1}
    with pytest.raises(headrace.RunFailed, match="the store does not answer"):
        train_with(pipe.parent, before_each_step(hang), Waits(for_store=1), **settings)
    [rescued] = tmp_path.glob("headrace-rescued-*")
    assert checkpoints.load(rescued, whole=True).env_steps > 0
    os.close(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK))  # lets the blocked thread go


def test_a_read_that_hangs_is_given_up(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with store.bounded_waits(0), pytest.raises(TimeoutError, match="does not answer"):
        store.read(pipe)
    pipe.write_bytes(b"")  # lets the blocked thread go
