"""TRANSITIONAL: call `headrace.agents.make_exploration`, and delete this module."""

from headrace.agents import make_exploration as behaviour

__all__ = ["behaviour"]
