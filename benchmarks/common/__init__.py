"""What the benchmark scripts share. A script finds this package because it lies beside it."""
