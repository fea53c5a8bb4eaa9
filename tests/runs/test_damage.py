"""Any one file of a run is damaged. Each command works from what is sound, or names the file."""

import random
import shutil
from contextlib import closing, contextmanager

import numpy as np
import pytest

import headrace
from headrace.cli.main import main
from headrace.core.messages import Piece
from headrace.launch.prepare.resume import request_for
from headrace.launch.prepare.stored_run import StoredRun
from headrace.monitor import announce
from headrace.monitor.summary import Summary
from headrace.report import page
from headrace.runs import checkpoints, folder, origin
from headrace.runs.checkpoints import Checkpoints
from headrace.runs.lock import Lock, LockTiming
from headrace.runs.logs import Logs
from headrace.runs.replay import SavedReplay
from headrace.runs.seeds import SeedsFolder
from tests.running import train
from tests.saved import FIXTURES

OLD = FIXTURES / "format-3"  # it has no seals, no entry.json and no copy of its config
AT_ONCE = LockTiming(beat_seconds=60, expiry_seconds=0)
BYTES_CHANGED = 4  # in turn, in each text file


def damaged_versions(data, rng, changes):
    """None, which stands for no file, and then the data emptied, cut short and changed."""
    yield from (None, b"", data[: rng.randrange(len(data))])
    for at in rng.sample(range(len(data)), changes):
        yield data[:at] + bytes([data[at] ^ 1 << rng.randrange(7)]) + data[at + 1 :]


def put(file, data):
    if data is None:
        file.unlink()
    else:
        file.write_bytes(data)


def files_of(run):
    return sorted(file.relative_to(run) for file in run.rglob("*") if file.is_file())


@contextmanager
def working_or_naming(name):
    try:
        yield
    except headrace.BadInput as error:
        if name.name not in str(error):
            raise


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    """The old run, once this release has written its records."""
    run = shutil.copytree(OLD, tmp_path_factory.mktemp("current") / "run")
    folder.store_settings(run, folder.stored_settings(run))
    Checkpoints(run).save(checkpoints.load(run, whole=True), None)
    replay = SavedReplay(run, 1000, 2, 1, lambda: None)
    replay.add(0, Piece(np.zeros((4, 12), np.float32)), 0)
    replay.commit()
    with closing(Lock(run)):
        heartbeat = (run / "resume/locks/1.json").read_text()
    (run / "resume/locks/1.json").write_text(heartbeat.replace('"time": ', '"time": -'))  # a kill
    return run


def resume_up_to_first_save(run):
    """All that a resume does with the folder. Returns the checkpoint that it goes on from."""
    stored = StoredRun(request_for(run, {}))
    if stored.is_finished:
        list(announce.finished(stored.summary, run))
    stored.refuse_format_1()
    Lock(run, timing=AT_ONCE).close()
    stored.load_checkpoint()
    start = stored.checkpoint
    Summary.continuing(stored.summary).as_json()
    sound_origin = origin.latest(OLD)
    list(origin.differences(origin.latest(run) or sound_origin, sound_origin))
    origin.record(run, sound_origin, start.env_steps)
    list(SavedReplay(run, 1000, 2, 9, lambda: None).read([0, 1], lambda file, rows: None))
    with closing(Logs(run, 9, lambda name, error: None)) as logs:
        logs.rewind(start.env_steps, start.gradient_steps)
    writer = Checkpoints(run)
    writer.go_back_to(start)
    writer.forget_damaged_best()
    writer.save(start, None)
    return start


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*is damaged")
@pytest.mark.parametrize("age", ["old", "current"])
def test_any_damaged_file_is_done_without_or_named_and_no_checkpoint_goes(age, current, tmp_path):
    sound = OLD if age == "old" else current
    saved = {"0-0": 0, "5120-144": 5120, "7680-224": 7680, "8192-256": 8192}
    saved = {name: checkpoints.load(sound, steps, whole=True) for name, steps in saved.items()}
    rng = random.Random(0)
    for name in files_of(sound):
        if name.parent.name in ("5120-144", "7680-224"):  # the best and the final stand for them
            continue
        changes = BYTES_CHANGED if name.suffix in (".json", ".jsonl", ".toml") else 1
        for data in damaged_versions((sound / name).read_bytes(), rng, changes):
            run = shutil.copytree(sound, tmp_path / "run")
            put(run / name, data)
            with working_or_naming(name):  # as `eval` and `export` do
                folder.stored_settings(folder.open_run(run))
                checkpoints.load(run, "final")
                checkpoints.load(run, "best")
            if name.parts[0] not in ("checkpoints", "resume"):
                with working_or_naming(name):
                    page([run])
            with working_or_naming(name):
                start = resume_up_to_first_save(run)
                expected = saved["7680-224" if start.env_steps < 8192 else "8192-256"]
                assert start.env_steps == 8192 or name.parent.name == "8192-256", name
                np.testing.assert_equal(start.parts, expected.parts)
                assert start.totals == expected.totals or age == "old"
            for file in files_of(sound / "checkpoints"):
                is_damaged = name.match(str(file))
                assert is_damaged or (run / "checkpoints" / file).exists(), (name, file)
            shutil.rmtree(run)


def test_a_config_that_is_cut_at_the_end_of_a_line_does_not_take_defaults(current, tmp_path):
    run = shutil.copytree(current, tmp_path / "run")
    text = (run / "config.toml").read_text()
    (run / "config.toml").write_text(text.partition("discount")[0])
    warnings = []
    assert folder.stored_settings(run, warnings.append) == folder.stored_settings(current)
    assert "config.toml is cut short" in warnings[0]


def test_a_changed_setting_that_the_checkpoints_depend_on_is_refused(current, tmp_path):
    run = shutil.copytree(current, tmp_path / "run")
    text = (run / "config.toml").read_text()
    (run / "config.toml").write_text(text.replace("batch_size = 32", "batch_size = 92"))
    with pytest.raises(headrace.BadInput, match=r"config\.toml has changed: batch_size was 32"):
        headrace.resume(run, steps="10k")


@pytest.mark.parametrize(
    ("name", "text"), [("origin.json", "trace-1"), ("source/0/env.py", "pay = 1")]
)
def test_a_changed_digit_in_the_origin_is_named_and_not_taken_for_a_new_task(name, text, tmp_path):
    trained_on = origin.Origin({"jax": "1"}, {"env.py": "pay = 1"}, "trace-1", {})
    origin.record(tmp_path, trained_on, 0)
    assert origin.latest(tmp_path, pytest.fail) == trained_on
    file = tmp_path / "resume" / name
    file.write_text(file.read_text().replace(text, text.replace("1", "2")))
    warnings = []
    stored = origin.latest(tmp_path, warnings.append)
    assert f"{file} is damaged" in warnings[0]
    assert stored is None or not origin.have_other_contents(stored, trained_on)


@pytest.mark.parametrize("name", ["run.json", "checkpoints"])
def test_train_with_resume_names_what_is_lost_and_keeps_the_metrics(name, tmp_path):
    run = shutil.copytree(OLD, tmp_path / "run", ignore=shutil.ignore_patterns(name))
    env = folder.stored_settings(OLD).env
    with pytest.raises(headrace.BadInput, match=name):
        headrace.train(env, out=run, resume=True, steps="10k", in_process=True)
    assert (run / "metrics.jsonl").read_bytes() == (OLD / "metrics.jsonl").read_bytes()


def test_a_damaged_best_gives_its_place_to_one_that_loads(current, tmp_path):
    run = shutil.copytree(current, tmp_path / "run")
    name = "checkpoints/0-0/policy.safetensors"
    assert checkpoints.load(run, "best").env_steps == 0
    put(run / name, b"")
    assert Checkpoints(run).forget_damaged_best() == [name]
    resume_up_to_first_save(run)
    assert checkpoints.load(run, "best").env_steps > 0


def test_a_damaged_list_of_seeds_gives_way_to_their_folders(tmp_path):
    for seed in (3, 10):
        shutil.copytree(OLD, tmp_path / f"seed-{seed}")
    SeedsFolder(tmp_path, [3, 10]).write_summary()
    data = (tmp_path / "seeds.json").read_bytes()
    for damaged in (b"", data[:50], data.replace(b'"seed"', b'"sead"', 1)):
        put(tmp_path / "seeds.json", damaged)
        assert SeedsFolder.open(str(tmp_path)).seeds == [3, 10]


def test_a_seed_that_the_list_has_lost_is_named(tmp_path, caplog):
    (tmp_path / "seed-3").mkdir()
    SeedsFolder(tmp_path, [7]).write_summary()
    assert SeedsFolder.open(str(tmp_path)).seeds == [7]
    assert "seeds.json does not list seed-3" in caplog.text


@pytest.mark.slow
def test_the_commands_go_on_from_a_run_that_has_lost_every_index(tmp_path, capsys):
    run = tmp_path / "run"
    first = train(run, steps=3000).summary
    for file in [*run.rglob("manifest*.json"), run / "summary.json", run / "config.toml"]:
        file.unlink()
    (run / "resume/origin.json").write_text("[{}]")
    assert main(["eval", str(run)]) == 0
    assert main(["export", str(run), f"--out={tmp_path}/policy.onnx"]) == 0
    assert main(["report", str(run), f"--out={tmp_path}/page.html"]) == 0
    assert main(["resume", str(run), "--steps=4000"]) == 0
    said = capsys.readouterr().out
    assert "its checkpoint at 3,072 steps" in said
    for name in ("checkpoints/manifest.json", "replay/manifest.json", "config.toml", "origin.json"):
        assert name in said
    assert Checkpoints(run).best_return >= first["best_eval_return"]
