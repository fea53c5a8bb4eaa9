import os

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """Tests start from an empty kernel cache, and leave the user's alone."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["HEADRACE_CACHE_DIR"] = str(folder)
    # Many tests train the same toy, and XLA need compile its learner only once.
    jax.config.update("jax_compilation_cache_dir", str(folder / "tests"))


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache" / "kernels"
