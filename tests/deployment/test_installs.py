"""Installs outside the checkout. They fetch from the package index that uv is set up for."""

import json
import os
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.paths import ROOT
from tests.running import TOY, flags, started, summary

pytestmark = pytest.mark.slow

UV = [sys.executable, "-m", "uv", "--quiet"]
# A built-in env, since it is Brax's physics that a newer MuJoCo breaks.
TRAIN = ["train", *flags(**TOY | {"env": "inverted_pendulum", "steps": 1000})]
# The other extras add no bound of their own, hold only models, or are for development.
BOUNDED_EXTRAS = ["gymnasium", "playground", "s3", "video", "wandb"]
OFFLINE_WANDB = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_BASE_URL": "http://localhost:9",
}


def run(command, **options):
    with started(command, **options) as job:
        return job.finish()[0]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository of the working tree, so that what is not yet committed is tested too."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("needs git, and a checkout")
    copy = tmp_path_factory.mktemp("checkout")
    run(["git", "init", copy])
    author = ["-c", "user.name=Test", "-c", "user.email=test@localhost"]
    git = ["git", f"--git-dir={copy}/.git", *author]
    run([*git, f"--work-tree={ROOT}", "add", "--all"])
    run([*git, f"--work-tree={copy}", "commit", "--no-gpg-sign", "--message=Copy the working tree"])
    run([*git, f"--work-tree={copy}", "reset", "--hard"])
    return copy


@pytest.fixture(scope="module")
def wheel(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run([*UV, "build", f"--out-dir={folder}", checkout])  # by way of the sdist
    return next(folder.glob("*.whl"))


def installed_files(venv):
    """The contents of Headrace's files, by their paths."""
    [package] = venv.glob("lib/*/site-packages/headrace")
    return {path: path.read_bytes() for path in package.rglob("*") if path.is_file()}


def test_a_wheel_and_a_git_url_install_the_same_files_which_train_without_the_pins(
    wheel, checkout, tmp_path
):
    venv = tmp_path / "venv"
    run([*UV, "venv", f"--python={sys.executable}", venv], cwd=tmp_path)
    install = [*UV, "pip", "install", f"--python={venv}", "--reinstall-package=headrace"]
    run([*install, wheel], cwd=tmp_path)
    from_wheel = installed_files(venv)
    run([*install, f"git+{checkout.as_uri()}"], cwd=tmp_path)
    assert installed_files(venv) == from_wheel
    env = {"PYTHONDONTWRITEBYTECODE": ""}  # else each process compiles JAX's source again
    run([venv / "bin/headrace", *TRAIN, "--out=run"], cwd=tmp_path, env=env)
    result = summary(tmp_path / "run")
    assert (result["status"], result["engine"]) == ("done", "lanes")
    assert result["gradient_steps"] > 0
    shutil.rmtree(venv)


def lowest_versions():
    """A pin at each lower bound. uv's `lowest-direct` would skip one that cannot be met."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = project["dependencies"]
    for extra in BOUNDED_EXTRAS:
        needs += project["optional-dependencies"][extra]
    for need in map(Requirement, needs):
        [lowest] = [bound.version for bound in need.specifier if bound.operator == ">="]
        yield f"{need.name}=={lowest}"


@pytest.mark.exhaustive
def test_it_trains_exports_and_logs_with_every_library_at_its_lower_bound(wheel, tmp_path):
    venv = tmp_path / "venv"
    run([*UV, "venv", f"--python={sys.executable}", venv], cwd=tmp_path)
    run([*UV, "pip", "install", f"--python={venv}", wheel, *lowest_versions()], cwd=tmp_path)
    env = OFFLINE_WANDB | {"PYTHONDONTWRITEBYTECODE": "", "HOME": str(tmp_path)}
    headrace = venv / "bin/headrace"
    printed = run([headrace, *TRAIN, "--wandb=robots", "--out=run"], cwd=tmp_path, env=env)
    result = summary(tmp_path / "run")
    assert (result["status"], result["engine"]) == ("done", "lanes")
    assert result["gradient_steps"] > 0
    assert not re.search("^warning", printed, re.MULTILINE)
    assert (tmp_path / "run/report.html").exists()
    assert list(tmp_path.glob("run/**/*.wandb"))
    run([headrace, "export", "run", "--out=policy.onnx"], cwd=tmp_path, env=env)
    shutil.rmtree(venv)


@pytest.mark.exhaustive
def test_the_clusters_script_gives_a_node_the_pinned_versions_and_can_run_again(checkout, tmp_path):
    ours = json.loads(run([sys.executable, "-m", "headrace", "doctor", "--json"]))["versions"]
    # This Python comes first on PATH, so uv has none to download.
    env = {
        "HOME": str(tmp_path),
        "PATH": f"{Path(sys.base_prefix, 'bin')}{os.pathsep}{os.defpath}",
        "UV_CACHE_DIR": run([*UV[:-1], "cache", "dir"]).strip(),
        "UV_PYTHON_DOWNLOADS": "never",
    }
    for _ in range(2):
        run(["bash", checkout / "headrace/launch/clusters/install.sh", ours["Python"]], env=env)
    assert (tmp_path / ".bashrc").read_text().count("export") == 1
    doctor = ["bash", "-c", "source ~/.bashrc && headrace doctor --json"]
    assert json.loads(run(doctor, env=env, cwd=tmp_path))["versions"] == ours
    shutil.rmtree(tmp_path)
