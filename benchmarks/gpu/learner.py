"""The stages that need only JAX, flax, optax, NumPy and pytest: the tests, and the benchmark."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

from common.tables import figure
from gpu.stage import CHECKOUT, Machine, Result, StageFailed, run_command

_TINY_BENCHMARK = """
from headrace.tools.bench.learner import show
show(as_json=True, batches=(), seconds=0.1)
"""


def tests(machine: Machine, folder: Path) -> Result:
    """Runs the tests marked `gpu`. It collects only their files, since others need Brax or Ray."""
    paths = sorted(CHECKOUT.glob("tests/**/*.py"))
    files = [str(path) for path in paths if "mark.gpu" in path.read_text()]
    report = folder / "junit.xml"
    options = ["--noconftest", "-m", "gpu", f"--junitxml={report}"]
    done = subprocess.run([sys.executable, "-m", "pytest", *options, *files], cwd=CHECKOUT)
    if not report.exists():
        raise StageFailed(f"pytest exited with status {done.returncode}, and wrote no report.")
    return read_tests(report, done.returncode, machine.device)


def read_tests(report: Path, status: int, device: str) -> Result:
    """Counts the outcomes in pytest's report. On a GPU, at least one test must have run."""
    names: dict[str, list[str]] = {"passed": [], "skipped": [], "failed": []}
    for case in ElementTree.parse(report).iter("testcase"):
        names[_outcome(case)].append(case.attrib["name"])
    if status:
        failed = ", ".join(names["failed"]) or "none"
        raise StageFailed(f"pytest exited with status {status}. Failed tests: {failed}.")
    if device == "gpu" and not names["passed"]:
        raise StageFailed(f"All {len(names['skipped'])} tests were skipped.")
    return Result(dict(names), [{outcome.title(): len(each) for outcome, each in names.items()}])


def _outcome(case: ElementTree.Element) -> str:
    tags = {child.tag for child in case}
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"


def benchmark(machine: Machine, folder: Path) -> Result:
    """`headrace bench learner`, with a row for each batch size and a column for each key."""
    command = [sys.executable, "-m", "headrace.tools.bench_learner", "--json"]
    if machine.device == "cpu":
        command = [sys.executable, "-c", _TINY_BENCHMARK]
    figures = json.loads(run_command(command, capture=True))
    rows = [{key: _cell(value) for key, value in row.items()} for row in figures["batches"]]
    return Result(figures, rows)


def _cell(value: object) -> object:
    if value is None:
        return "-"
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return figure(value) if is_number else value
