"""`python -m headrace.tools.bench_learner`: `headrace bench learner` on a bare GPU machine.

It needs only JAX, flax, optax and NumPy.
"""

import argparse

from headrace.tools.bench.learner import show

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    show(parser.parse_args().json)
