"""The steps that several commands share."""

import subprocess
import sys

from headrace.cli import shared
from headrace.config.settings import Settings

CHATTY = """
import ctypes, os, sys
from headrace.cli import shared

with shared.simulating():
    print("Python")
    print("the first stream", file=sys.__stdout__)
    os.system("echo a child")
    ctypes.CDLL(None).puts(b"C")
print("result")
"""


def test_whatever_an_env_prints_goes_to_stderr():
    ran = subprocess.run([sys.executable, "-c", CHATTY], capture_output=True, text=True)
    assert ran.stdout == "result\n"
    assert {"Python", "the first stream", "a child", "C"} <= set(ran.stderr.splitlines())


def test_the_keywords_of_a_playback_go_over_the_runs():
    stored = Settings(env="ant", env_args={"gain": 0.1, "noise": 1})
    played = shared.playback_settings(stored, {"env_args": {"noise": 0}})
    assert played.env_args == {"gain": 0.1, "noise": 0}
