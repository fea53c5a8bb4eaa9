"""The benchmarks use Headrace's internal names, and these tests notice when one goes away."""

import runpy

import pytest

from tests.paths import ROOT

BENCHMARKS = ROOT / "benchmarks"
SCRIPTS = sorted(path.name for path in BENCHMARKS.glob("*.py"))


@pytest.fixture
def load(monkeypatch):
    """Imports a script without running its benchmark, and gives its global names."""
    monkeypatch.syspath_prepend(BENCHMARKS)  # as Python does for the folder of a script
    return lambda script: runpy.run_path(str(BENCHMARKS / script))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_imports_and_says_how_it_is_run(load, script):
    assert f"python benchmarks/{script}" in load(script)["__doc__"]


def test_the_scripts_of_other_libraries_are_where_they_are_looked_for(load):
    assert (load("common/peer.py")["SCRIPTS"] / "turns.py").is_file()
