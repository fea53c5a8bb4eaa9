"""Internal: tests a kernel against XLA, allowing for float32 rounding."""
