import json
import os
import struct
import sys

import psutil
import pytest
from PIL import Image

from headrace.core.errors import BadInput
from headrace.monitor.wandb_log import WandbLog, require
from headrace.runs import store

BLOCK_BYTES = 32768
HEADER_BYTES = 7


@pytest.fixture(autouse=True)
def _offline(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("WANDB_", "XDG_", "NETRC"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_BASE_URL", "http://localhost:9")


def records(file):
    """A .wandb file is a LevelDB log of protobufs, each in pieces that do not cross a block."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = file.read_bytes()
    offset = HEADER_BYTES
    record = b""
    while offset + HEADER_BYTES <= len(data):
        room = BLOCK_BYTES - offset % BLOCK_BYTES
        if room < HEADER_BYTES:
            offset += room
            continue
        _, size, kind = struct.unpack_from("<IHB", data, offset)
        offset += HEADER_BYTES
        record += data[offset : offset + size]
        offset += size
        if kind in (1, 4):  # whole, or the last piece
            yield Record.FromString(record)
            record = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def of_kind(found, kind):
    return [getattr(record, kind) for record in found if record.HasField(kind)]


@pytest.mark.slow
def test_it_logs_quietly_and_a_resume_repeats_steps_in_the_same_run(tmp_path, capfd, caplog):
    gif = tmp_path / "a.gif"
    Image.new("RGB", (8, 8), "red").save(gif)
    html = tmp_path / "a.html"
    html.write_text("<p>ant</p>")
    picture = gif.read_bytes()
    first = WandbLog("robots", "abc123", "ant-ppo", {"steps": 2000}, tmp_path / "first")
    first.record({"env_steps": 1000, "value": 1.5, "kl": None})
    first.record({"env_steps": 2000, "eval_env_steps": 1500, "eval_return": 7.0})
    for file in (gif, html):
        first.record_video(2000, file)
        file.unlink()
    first.close({"status": "interrupted"})
    second = WandbLog("robots", "abc123", "ant-ppo", {"steps": 4000}, tmp_path / "second")
    second.record({"env_steps": 1000, "value": 2.5})
    second.close({"status": "done", "best_eval_return": 9.0})
    assert caplog.messages == []
    assert capfd.readouterr() == ("", "")

    before, after = (
        list(records(next(tmp_path.glob(f"{name}/wandb/offline-run-*/*.wandb"))))
        for name in ("first", "second")
    )
    for found, steps, status in ((before, 2000, 1), (after, 4000, 0)):
        run = of_kind(found, "run")[0]
        assert (run.project, run.run_id, run.display_name) == ("robots", "abc123", "ant-ppo")
        assert {"steps": steps} in [values(config.update) for config in of_kind(found, "config")]
        assert of_kind(found, "exit")[0].exit_code == status
    axes = {m.name or m.glob_name: m.step_metric for m in of_kind(before, "metric")}
    assert (axes["*"], axes["eval_return"]) == ("env_steps", "eval_env_steps")
    rows = [values(row.item) for row in of_kind(before + after, "history")]
    assert [row["env_steps"] for row in rows] == [1000, 2000, 2000, 2000, 1000]
    assert (rows[0]["value"], rows[1]["eval_return"], rows[4]["value"]) == (1.5, 7.0, 2.5)
    assert "kl" not in rows[0]
    (files,) = tmp_path.glob("first/wandb/offline-run-*/files")
    assert (files / rows[2]["rollout.path"]).read_bytes() == picture
    assert (files / rows[3]["rollout_viewer.path"]).read_text() == "<p>ant</p>"
    summaries = [values(summary.update) for summary in of_kind(after, "summary")]
    assert any(summary.get("best_eval_return") == 9.0 for summary in summaries)


def test_a_stuck_client_holds_up_nothing(tmp_path, caplog):
    before = set(psutil.Process().children())
    log = WandbLog("robots", "abc123", "ant-ppo", {}, tmp_path)
    [client] = set(psutil.Process().children()) - before
    client.suspend()
    for steps in range(20_000):  # far more than a pipe holds
        log.record({"env_steps": steps})
    log.close({}, seconds=0)
    assert "wandb sync" in caplog.text
    assert not client.is_running()


def test_a_missing_extra_is_named_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(BadInput, match=r"pip install '\.\[wandb\]'"):
        require()


@pytest.mark.slow
def test_a_login_is_needed_unless_offline_and_a_project_needs_a_valid_name(tmp_path, monkeypatch):
    require("robots")
    with pytest.raises(BadInput, match="Invalid project name 'a/b'"):
        require("a/b")
    monkeypatch.delenv("WANDB_MODE")
    with pytest.raises(BadInput, match="Run `wandb login`"):
        require()
    (tmp_path / ".netrc").write_text(f"machine localhost:9 login user password {'0' * 40}\n")
    require()


@pytest.mark.slow
def test_an_offline_run_reaches_an_object_store(tmp_path, caplog):
    run = store.locate(f"memory://{tmp_path.name}")
    log = WandbLog("robots", "abc123", "ant-ppo", {}, run)
    log.record({"env_steps": 1000})
    log.close({"status": "done"})
    [file] = run.glob("wandb/offline-run-*/*.wandb")
    [row] = of_kind(list(records(file)), "history")
    assert (values(row.item)["env_steps"], caplog.messages) == (1000, [])
    store.remove(run)
