"""The command line: how it refuses bad input, and what it prints."""

import json
import os
import pty
import re
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from headrace.cli.main import main
from headrace.launch.runtime.ray import private_ray
from headrace.system import gpus
from tests import toys
from tests.running import HEADRACE, started, training
from tests.saved import FIXTURES

FIXTURE = FIXTURES / "format-1"


@pytest.fixture
def refused(tmp_path, monkeypatch, capsys):
    """Runs a command that must exit with 2, say one line, start no Ray and write nothing."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(private_ray, "_init", lambda **_: pytest.fail("Ray was started"))
    monkeypatch.setattr(gpus, "usable", lambda: gpus.NO_GPUS)
    monkeypatch.setattr(os, "environ", os.environ.copy())

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def run(*arguments):
        before = contents()
        assert main(list(map(str, arguments))) == 2
        stdout, stderr = capsys.readouterr()
        assert (stdout, stderr.count("\n"), contents()) == ("", 1, before)
        return stderr

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("train", "env: none was given"),
        ("train --env antt", "Did you mean 'ant'"),
        ("train --env nowhere.py:make", "no file nowhere.py"),
        ("train --env no.such.module:make", "no module 'no.such.module'"),
        ("train --env ant --backend bullet", "Choose from positional"),
        ("train --env swimmer --backend spring", "swimmer does not run on spring. Use generalized"),
        ("train --env ant --stepz 5", "Did you mean '--steps'"),
        ("train --env ant --steps -5e3", "steps: '-5e3' is not allowed"),
        ("train --env ant --config none.toml", "none.toml: No such file"),
        ("train --env ant --device gpu", "JAX finds none"),
        ("train --env ant --gpus 2", "JAX finds none"),
        ("train --env ant --actors 9999", "9999 actors need a core each"),
        ("train --env ant --warmup-steps 2M", "wait for 2,000,000 rows"),
        ("train --env ant --address http://x", "Give HOST:PORT"),
        ("train --env fast --replay-capacity 900G", "GB free"),
        ("train --env fast --replay-capacity 1000", "a shard would hold 1,000"),
        ("train --env ant --env-args nonsense", "Give keywords as a=1"),
        ("train --env ant --randomize nothing", "give file.py:function"),
        ("train --env gymnasium:Pendulum-v1 --backend mjx", "Leave it out"),
        ("train --env gymnasium:Pendulum-v1 --engine xla", "needs a JAX env"),
        ("train --env <lambda>", "was a function in a Python program"),
        ("train --env ant --algo ppo --samples-per-insert off", "it is the number of epochs"),
        ("train --env ant --algo td3 --noise-min 0.3 --noise-max 0.2", "is above noise_max"),
        ("train --env ant --seed 1 --seeds 2,3", "both given"),
        ("train --env antt --seeds 2,3", "Did you mean 'ant'"),
        ("train --env ant --checkpoint best", "init_from, which is not given"),
        ("train --env gymnasium:CartPole-v1 --in-process", "Discrete(2). Use --algo ppo"),
        ("eval nowhere", "not a run folder"),
        (f"eval {FIXTURE} --episodes 0", "episodes: '0' is not allowed"),
        (f"eval {FIXTURE} --checkpoint last", "Choose from final, best"),
        ("bench env --env antt", "Did you mean 'ant'"),
    ],
)
def test_bad_input_gets_one_message(refused, arguments, message):
    assert message in refused(*arguments.split())


@pytest.mark.parametrize(
    ("factory", "more", "message"),
    [
        ("Growing", [], r"metrics\['speed'\] is missing after reset"),
        ("Nothing", [], "no function or class called 'Nothing'"),
        ("OffLanes", ["--engine", "lanes"], "lanes cannot be used"),
    ],
)
def test_a_faulty_env_gets_one_message(refused, factory, more, message):
    assert re.search(message, refused("train", "--in-process", "--env", toys.named(factory), *more))


@pytest.mark.parametrize(
    ("file", "out", "message"),
    [
        ("old/run.json", "old", "holds another run"),
        ("old/config.toml", "old", "would overwrite"),
        ("old/notes", "old/notes/run", "is a file"),
    ],
)
def test_an_out_that_is_taken_is_left_alone(refused, file, out, message):
    Path("old").mkdir()
    Path(file).write_text("mine")
    assert message in refused("train", "--env", "ant", "--out", out)


def test_a_dead_address_is_refused_at_once(refused):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        assert "no Ray cluster could be joined" in refused(
            "train", "--env", "ant", "--address", address
        )


def test_eval_refuses_an_env_of_other_shapes(refused):
    assert "the policy maps (4,)" in refused("eval", FIXTURE, "--env", "reacher", "--engine", "xla")


def test_importing_the_package_and_asking_for_help_start_neither_jax_nor_ray():
    script = (
        "import sys, contextlib, headrace.cli.main as cli\n"
        "with contextlib.suppress(SystemExit): cli.main(['train', '--help'])\n"
        "assert not {'jax', 'ray'} & set(sys.modules)"
    )
    assert "--samples-per-insert" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["lanes", "xla"])
def test_bench_env_prints_one_json_object(engine):
    with started([*HEADRACE, "bench", "env", "--env", "fast", "--json", "--engine", engine]) as job:
        result = json.loads(job.finish()[0])
    assert result["engine"] == engine
    assert result["steps_per_second"] > 0


@pytest.mark.slow
def test_a_terminal_gets_the_live_display(tmp_path):
    reader, terminal = pty.openpty()
    options = {"stdout": terminal, "env": {"TERM": "xterm", "COLUMNS": "80"}}
    out = tmp_path / "[red]run"  # rich would read this as markup
    shown = b""
    with training(out, options=options, steps=5000, in_process=True) as job:
        os.close(terminal)
        with suppress(OSError), open(reader, "rb", buffering=0) as screen:
            while data := screen.read(65536):
                shown += data
        assert job.wait() == 0
    text = re.sub(r"\x1b\[[0-9;?]*\w", "", shown.decode())
    labels = ["tracing the env", "left", "return", "env steps/s", "samples/s", "ratio"]
    labels += ["policy lag", "bottleneck"]
    assert [label for label in labels if label not in text] == []
    assert "[red]run" in text.replace("\r\n", "")
