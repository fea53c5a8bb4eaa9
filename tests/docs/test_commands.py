"""The commands of the README, the manual and the examples, with small budgets."""

import re
import shlex
import sys

import pytest

from headrace.cli.parser import parse
from tests.paths import EXAMPLES, ROOT
from tests.running import HEADRACE, started

BUDGETS = {  # a later flag beats an earlier one
    "train": ["--steps=4k", "--episode-length=20"],
    "resume": ["--steps=20k"],
    "eval": ["--episodes=1"],
    "render": ["--steps=3"],
}


def commands_in(text):
    """The words of each line that runs Headrace or an example."""
    joined = text.replace("\\\n", "")
    lines = re.findall(r"^(?:headrace|python examples/)\b.*", joined, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def without_ray(commands):
    """The same commands, training in one process. The README's are the ones that start Ray."""
    return [[*words, "--in-process"] if words[1] == "train" else words for words in commands]


def assert_all_succeed(commands, where):
    """Runs the commands in turn in the folder `where`, with small budgets."""
    (where / "examples").symlink_to(EXAMPLES)
    for program, *words in commands:
        start = HEADRACE if program == "headrace" else [sys.executable]
        with started([*start, *words, *BUDGETS.get(words[0], ())], cwd=where) as job:
            stdout, stderr = job.output(seconds=600)
        if "libosmesa6" in stderr:
            pytest.skip("needs OpenGL")
        has_fallen = "It fell after" in stderr  # as an untrained Barkour may
        assert job.returncode == 0 or has_fallen, f"{words}\n{stdout}{stderr}"


def test_every_command_in_the_manual_parses():
    pages = [page.read_text() for page in (ROOT / "docs").glob("*.md")]
    blocks = re.findall(r"```sh\n(.*?)```", "".join(pages), re.DOTALL)
    commands = [words for program, *words in commands_in("".join(blocks)) if program == "headrace"]
    assert len(commands) > 30
    for words in commands:
        assert callable(parse(words).command), words


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_examples_of_the_page_on_extending_work(tmp_path):
    text = (ROOT / "docs" / "extending.md").read_text()
    blocks = re.findall(r"```python\n(# (\S+)\n.*?)```", text, re.DOTALL)
    assert len(blocks) == text.count("```python")
    for code, name in blocks:
        (tmp_path / name).write_text(code)
    assert_all_succeed([*without_ray(commands_in(text)), ["python", "play.py"]], tmp_path)
    assert (tmp_path / "residual.onnx").stat().st_size


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_examples_of_the_page_on_walking_work(tmp_path):
    text = (ROOT / "docs" / "walking.md").read_text()
    (tmp_path / "tiptoe.py").write_text(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1])
    in_readme = commands_in((ROOT / "README.md").read_text())
    others = [words for words in commands_in(text) if words not in in_readme]
    assert_all_succeed(without_ray(others), tmp_path)
    assert (tmp_path / "pose.png").stat().st_size


@pytest.mark.slow
def test_the_commands_and_the_script_of_the_readme_work(tmp_path):
    text = (ROOT / "README.md").read_text()
    script = re.search(r"```python\n(.*?)```", text, re.DOTALL)[1]
    (tmp_path / "script.py").write_text(script.replace('steps="2M"', "steps=1, episode_length=20"))
    assert_all_succeed([*commands_in(text), ["python", "script.py"]], tmp_path)
    reports = "runs/ant/report.html", "runs/first/report.html"
    for made in ("pup.onnx", "ant.gif", "ant.onnx", *reports):
        assert (tmp_path / made).stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize(
    "example",
    [
        pytest.param("arm/arm.py", marks=pytest.mark.exhaustive),
        pytest.param("barkour_in_mujoco.py", marks=pytest.mark.exhaustive),
        pytest.param("barkour_randomize.py", marks=pytest.mark.exhaustive),
        "crossq.py",
        "rough/quadruped.py",
    ],
)
def test_the_commands_in_the_docstring_of_an_example_work(tmp_path, example):
    docstring = (EXAMPLES / example).read_text().split('"""')[1]
    found = commands_in(docstring)
    assert found
    assert_all_succeed(without_ray(found), tmp_path)
