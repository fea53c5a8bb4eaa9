"""A short way to a run's settings."""

from headrace.config import loader


def resolve(file=None, **given):
    return loader.resolve({"env": "ant", **given}, file)
