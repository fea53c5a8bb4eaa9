"""A batch of Gymnasium envs, stepped one by one in Python."""

from headrace.envs.tasks.gymnasium_task import GymnasiumEnvs  # noqa: F401  # TRANSITIONAL
