"""The disk cache of XLA's compiles."""

import hashlib
import os

from headrace.lanes.machine import native_target
from headrace.system.files import cache_folder


def xla_cache() -> dict[str, str]:
    """The environment variables that make JAX keep its compiles in our cache.

    Each kind of CPU has its own folder. A user who has set up a cache keeps it.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return {}
    try:
        cpu_digest = hashlib.sha256(repr(native_target()).encode()).hexdigest()[:12]
        folder = cache_folder(f"xla-{cpu_digest}")
    except OSError:
        return {}
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(10**9),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    }
