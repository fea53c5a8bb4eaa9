import json
import os
import platform
import sys
from importlib.metadata import version

import pytest

from headrace.cli.main import main
from headrace.launch.runtime.ray import node_facts
from headrace.launch.runtime.ray.node_facts import Facts, Node, absences, differences
from tests.deployment.hosts import require
from tests.running import HEADRACE, started

OURS = Facts(
    {"Python": "3.12.1", "Headrace": "0.1.0+aa", "JAX": "0.10.2"}, 8, 10**10, [], False, {}
)


def node(number, launched=None, **versions):
    facts = OURS._replace(versions=OURS.versions | versions, launched=launched or {})
    return Node(str(number), f"10.0.0.{number}", number == 1, 4, 10**10, 10**9, 0, facts, None)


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


def test_a_card_that_jax_cannot_use_gets_the_command_that_mends_it(tmp_path, monkeypatch, capsys):
    if node_facts.here().jax_has_cuda:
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
    (info := tmp_path / "mujoco-4.0.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mujoco\nVersion: 4.0.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert main(["doctor"]) == 2
    assert (
        "mujoco 4.0.0 is outside Headrace's bounds. Run: pip install 'mujoco<4,"
        in capsys.readouterr().out
    )


def test_nodes_with_the_same_difference_are_named_together():
    nodes = [node(1), node(2, JAX="0.12.1"), node(3, Headrace=None), node(4, JAX="0.12.1")]
    assert [text.partition(". Install")[0] for text in differences(nodes, OURS)] == [
        "nodes 10.0.0.2, 10.0.0.4 have JAX 0.12.1 (here: 0.10.2)",
        "node 10.0.0.3 has no Headrace (here: 0.1.0+aa)",
    ]


def test_two_nodes_expected_and_one_up_is_said():
    head = node(1, launched={"workers": 1, "addresses": ["10.0.0.2"]})
    [problem] = absences([head])
    assert problem.startswith("2 nodes were expected, and 1 came up (missing: 10.0.0.2).")
    assert not list(absences([head, node(2)]))


@pytest.mark.slow
def test_a_node_that_lacks_headrace_answers_and_a_late_one_is_not_waited_for(tmp_path):
    """Its workers start in a Python that has every package of this one but Headrace."""
    script = f"""
import functools, pathlib, subprocess, sys, sysconfig, venv
from headrace.launch.runtime.ray import node_facts, private_ray
from headrace.launch.plan import Placement

venv.create("bare")
[packages] = pathlib.Path("bare").glob("lib/*/site-packages")
for entry in pathlib.Path(sysconfig.get_path("purelib")).iterdir():
    if "headrace" not in entry.name:
        (packages / entry.name).symlink_to(entry)

private_ray._WITHOUT_AGENTS = ()  # as on a cluster, which can make a runtime environment
with private_ray.private(Placement(1, 1, "cpu", 1, 10**8)):
    import ray

    bare = dict(py_executable="env -u PYTHONPATH {tmp_path}/bare/bin/python")
    ray.remote = functools.partial(ray.remote, runtime_env=bare)
    [late] = node_facts.live_nodes(seconds=0.001)
    print(late.silence, *node_facts.differences(node_facts.live_nodes(), node_facts.here()))
"""
    with started([sys.executable, "-c", script], cwd=tmp_path) as job:
        assert "no answer in 0.001 s node 127.0.0.1 has no Headrace (" in job.finish()[0]
