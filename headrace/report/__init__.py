"""Internal: one HTML page about some runs. It imports no JAX, Ray or env, and needs no network."""

from headrace.report.layout import page

__all__ = ["page"]
