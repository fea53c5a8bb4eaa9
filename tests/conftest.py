"""What all tests share: their caches, their compiler options and their order."""

import gc
import os
from collections.abc import Iterator
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

from tests.compiling import QUICK_XLA, shared_cache

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These keep a whole Ray at work until they stop it, and test its deadlines. Side by side they would
# starve each other, so one worker runs them in turn.
ONE_AT_A_TIME = (
    "deployment/test_ray_up.py",
    "deployment/test_compose.py",
    "launch/supervise/test_supervision.py",
    "launch/test_multi_seed.py",
)
# The longest files start first, so that no worker is left with one when the others have finished.
FIRST = (
    *ONE_AT_A_TIME,
    "docs/test_commands.py",
    "launch/runtime/ray/test_on_ray.py",
    "deployment/test_image.py",
    "benchmarks/test_gpu_stages.py",
    "examples/test_walk_in_mujoco.py",
    "envs/engines/test_selection.py",
    "envs/engines/test_wrong_kernels.py",
    "deployment/test_installs.py",
)


def pytest_configure() -> None:
    """Most of what this process and its children compile runs a few times, so XLA hurries.

    The lane check compiles its reference the same way.
    """
    flags = f"{QUICK_XLA['XLA_FLAGS']} {os.environ.get('XLA_FLAGS', '')}"
    os.environ.update(QUICK_XLA, XLA_FLAGS=flags)
    jax.config.update("jax_disable_most_optimizations", True)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Orders the files, and keeps each on one worker, since its tests share fixtures."""

    def file_of(item: pytest.Item) -> str:
        return item.nodeid.partition("::")[0].removeprefix("tests/")

    ranks = {file: rank for rank, file in enumerate(FIRST)}
    items.sort(key=lambda item: ranks.get(file_of(item), len(FIRST)))
    for item in items:
        group = "ray" if file_of(item) in ONE_AT_A_TIME else file_of(item)
        item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish() -> None:
    """Tracing makes millions of objects, and the garbage collector would walk them many times."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _shared_cache(tmp_path_factory: pytest.TempPathFactory) -> None:
    """All workers and their children share caches that start empty, and leave the user's alone."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent
    variables = shared_cache(root / "cache")
    os.environ.update(variables)
    jax.config.update("jax_compilation_cache_dir", variables["JAX_COMPILATION_CACHE_DIR"])
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture
def optimised_xla(monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
    """For a test that spends longer running XLA's code than compiling it."""
    monkeypatch.delenv("JAX_DISABLE_MOST_OPTIMIZATIONS")
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def empty_cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    """Gives this test a cache of its own, and returns the folder that its kernels will go to."""
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"
