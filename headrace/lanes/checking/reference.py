# TRANSITIONAL: benchmarks/ imports these from here.
from headrace.lanes.reference import BATCH, compile_quickly, typed  # noqa: F401
