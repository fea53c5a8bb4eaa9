"""The `doctor` command."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from typing import Any

from headrace.cli.flags import add_command, add_setting
from headrace.core.errors import BadInput


def add_commands(top: Any) -> None:
    about = "say what this machine or a cluster has, and how to mend what is wrong"
    parser = add_command(top, "doctor", doctor, about, "[options]")
    add_setting(parser, "address", "also ask the nodes of this Ray cluster, from one of them")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def doctor(options: Namespace, started: float) -> None:
    from headrace.tools.doctor import examine, in_words

    with redirect_stdout(sys.stderr):  # Ray prints the cluster's notices
        result = examine(options.address)
    print(json.dumps(result) if options.json else "\n".join(in_words(result)))
    if count := len(result["problems"]):
        raise BadInput(f"doctor found {count} problem{'s' * (count > 1)}.")
