"""The disk cache of XLA's compiles."""

import hashlib
import os

from headrace.lanes.machine import host
from headrace.system.files import cache_folder


def xla_cache() -> dict[str, str]:
    """Keeps XLA's compiles too, apart for each kind of CPU, unless the user has a cache already."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return {}
    try:
        folder = cache_folder(f"xla-{hashlib.sha256(repr(host()).encode()).hexdigest()[:12]}")
    except OSError:
        return {}
    return {
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(10**9),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.2",
    }
