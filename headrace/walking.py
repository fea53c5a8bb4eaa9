"""What a user's own walking task imports. docs/walking.md says how to change its reward."""

from headrace.envs import compat

compat.import_brax()  # in silence

from headrace.envs.walking.rewards import Step  # noqa: E402
from headrace.envs.walking.task import Walk  # noqa: E402

__all__ = ["Step", "Walk"]
