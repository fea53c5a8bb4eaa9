import logging
import threading
from contextlib import closing

from headrace.core.events import (
    Moment,
    RoleLost,
    SaveFailed,
    SaveKind,
    SaveSucceeded,
    TrainingBegan,
)
from headrace.monitor.console import Console
from headrace.monitor.display import Display


def printed(capsys, *events):
    with closing(Display()) as display:
        console = Console(display)
        for event in events:
            console.handle(event)
    return capsys.readouterr().out.splitlines()


def test_devices_left_idle_get_a_batch_size_that_divides(capsys):
    assert printed(capsys, TrainingBegan(512, ("H100",), 0)) == []
    lines = printed(capsys, TrainingBegan(512, ("H100",) * 4, 2))
    assert lines[1].endswith("2 idle. Try --batch-size 516.")


def test_a_save_that_keeps_failing_is_warned_of_once_until_it_works(capsys):
    failed = SaveFailed(SaveKind.REPLAY, "No space")
    worked = SaveSucceeded(SaveKind.REPLAY)
    warning = (
        "warning  Replay could not be saved: No space. The last good one stays, and training goes "
        "on."
    )
    lines = printed(capsys, worked, failed, failed, worked, failed)
    assert lines == [warning, "Replay has been saved again.", warning]


def test_a_traceback_that_repeats_is_cut_to_its_last_line(capsys):
    lost = RoleLost("actor-0", "Traceback:\n  in step\nValueError: no", Moment(0, 0))
    assert printed(capsys, lost, lost)[2:] == ["ValueError: no", "actor-0 was lost: ValueError: no"]


def test_runs_on_two_threads_each_log_their_own_messages():
    both_open = threading.Barrier(2)
    logs = {"first": [], "second": []}

    def run(name):
        with closing(Display()) as display:
            display.log_to(logs[name].append)
            both_open.wait()
            logging.getLogger("headrace.launch").debug(name)
            both_open.wait()

    threads = [threading.Thread(target=run, args=[name]) for name in logs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert logs == {"first": ["first"], "second": ["second"]}
