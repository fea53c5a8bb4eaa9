import json
import os
import platform
import sys
from importlib.metadata import version

import pytest

from headrace.cli.main import main
from headrace.launch.runtime.ray import node_facts
from tests.deployment.machines import require
from tests.running import HEADRACE, started


def doctor(*before, expected=0, **variables):
    with started([*before, *HEADRACE, "doctor"], env=variables) as job:
        return job.finish(expected)[0]


def test_it_reports_this_machine_as_one_json_object(capsys):
    assert main(["doctor", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["ok"], result["nodes"], result["problems"]) == (True, [], [])
    assert 1 <= result["cores"] <= os.cpu_count()
    assert result["simd_width"] in (4, 8, 16)
    assert result["versions"]["Python"] == platform.python_version()
    assert result["versions"]["MuJoCo"] == version("mujoco")


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() == 1, reason="needs cores to mask")
def test_a_process_held_to_one_core_is_told_of_one():
    output = doctor("taskset", "--cpu-list", str(min(os.sched_getaffinity(0))))
    assert f"cores     1 of {os.cpu_count()}," in output


def test_a_small_dev_shm_gets_the_size_to_ask_docker_for():
    require()
    mount = 'mount -t tmpfs -o size=64000000 tmpfs /dev/shm && exec "$@"'
    output = doctor("unshare", "--mount", "sh", "-c", mount, "sh")
    assert "/dev/shm holds 64 MB" in output
    assert "--shm-size=2g" in output


def test_a_card_that_jax_cannot_use_gets_the_command_that_fixes_it(tmp_path, monkeypatch, capsys):
    if node_facts.local_facts().jax_has_cuda:
        pytest.skip("needs a JAX without CUDA")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho NVIDIA L4\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["doctor"]) == 0
    output = capsys.readouterr().out
    assert "JAX cannot use this machine's NVIDIA L4" in output
    assert "pip install '.[cuda]'" in output


def test_a_cache_that_cannot_be_used_is_named_with_its_variable(empty_cache, capsys):
    empty_cache.parent.write_text("a file, where a folder should be")
    assert main(["doctor"]) == 0
    assert "Set HEADRACE_CACHE_DIR" in capsys.readouterr().out


def test_a_library_outside_our_bounds_is_a_problem(tmp_path, monkeypatch, capsys):
    info = tmp_path / "mujoco-4.0.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: mujoco\nVersion: 4.0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["doctor"]) == 2
    assert (
        "mujoco 4.0.0 is outside Headrace's bounds. Run: pip install 'mujoco<4,"
        in capsys.readouterr().out
    )
