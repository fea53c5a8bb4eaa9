from headrace.envs.compat import hide_warp as hide  # noqa: F401  # TRANSITIONAL
