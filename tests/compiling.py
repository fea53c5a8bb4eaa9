"""The environment variables that say how a test's processes compile, and where they cache it."""

from pathlib import Path

# Compiles quickly, for code that runs only a few times.
QUICK_XLA = {
    "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
    "XLA_FLAGS": "--xla_cpu_opt_preset=FAST_COMPILE --xla_cpu_parallel_codegen_split_count=1",
}


def shared_cache(folder: Path) -> dict[str, str]:
    """The variables that keep every kernel, and every XLA compile however small, in `folder`."""
    return {
        "HEADRACE_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "xla"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        # On some CPUs XLA logs kilobytes for each cache hit, which would fill a job's pipe.
        "TF_CPP_MIN_LOG_LEVEL": "3",
    }


def first_run(folder: Path) -> dict[str, str | None]:
    """A job's variables for a user's first run: an empty cache in `folder`, and JAX's defaults."""
    return dict.fromkeys(QUICK_XLA | shared_cache(folder)) | {"HEADRACE_CACHE_DIR": str(folder)}
