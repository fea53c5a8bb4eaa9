"""`headrace report`: what it imports, and what it refuses."""

import os
import subprocess
import sys

import pytest

from headrace.cli.main import main
from tests.report.helpers import ParsedPage, write_run
from tests.saved import FIXTURES


def test_the_command_reads_every_format_and_loads_no_simulator(tmp_path):
    out = tmp_path / "new" / "report.html"
    code = (
        "import sys; from headrace.cli.main import main; assert main() == 0; "
        "assert not {'jax', 'ray', 'brax', 'mujoco'} & set(sys.modules)"
    )
    runs = [FIXTURES / "format-1", FIXTURES / "format-2"]
    subprocess.run([sys.executable, "-c", code, "report", *runs, "--out", out], check=True)
    first, second = ParsedPage(out.read_text("utf-8")).charts["Against steps"]["traces"]
    assert (first["y"], second["y"]) == ([73, 9.5, 9], [70.5, 60, 71.5, 79])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere --out a.html", "nowhere is not a run folder: it does not exist"),
        ("run --out a.pdf", "must end in .html"),
        ("run --out run/run.json/a.html", "not a folder that you can write to"),
        ("run --out s3://bucket/a.html", "is a URL"),
        ("run", "required: --out"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    write_run(tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    assert main(["report", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert os.listdir() == ["run"]
