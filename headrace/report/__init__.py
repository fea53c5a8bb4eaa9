"""Builds one HTML page about some runs, which is internal to the package.

It imports no JAX, Ray or env, and the page needs no network.
"""

from headrace.report.layout import page

__all__ = ["page"]
