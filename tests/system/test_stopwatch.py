from headrace.system.stopwatch import Stopwatch, WakingClock


def readings(*seconds):
    """A clock that gives these in turn."""
    return iter(seconds).__next__


def test_every_moment_is_booked_to_one_activity():
    stopwatch = Stopwatch("idle", readings(0, 1, 3, 7))
    with stopwatch.during("work"):
        pass
    assert stopwatch.totals() == {"idle": 5, "work": 2}


def test_a_long_gap_counts_only_as_the_longest_allowed():
    clock = WakingClock(2, readings(100, 101, 3701, 3702))
    assert [clock.now() for _ in range(3)] == [1, 3, 4]
