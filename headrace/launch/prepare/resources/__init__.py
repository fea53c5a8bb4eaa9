"""Fits a run to a machine: how many of each role, their memory, and the learner's devices."""
