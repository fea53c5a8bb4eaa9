from collections import Counter

import pytest

from headrace.launch.supervise.rates import bottleneck


@pytest.mark.parametrize(
    ("learner", "actors", "stage"),
    [
        ({"work": 9, "actors": 1}, {"work": 2, "learner": 8}, "learner"),
        ({"work": 3, "actors": 6, "replay": 1}, {"work": 10}, "actors"),
        ({"work": 3, "actors": 1, "replay": 6}, {"work": 2, "learner": 8}, "replay"),
        ({"work": 3, "actors": 7}, {"work": 2, "replay": 8}, "replay"),
    ],
)
def test_the_bottleneck_of_overlapping_stages_is_the_one_waited_for(learner, actors, stage):
    assert bottleneck(Counter(learner), Counter(actors), Counter(), in_process=False) == stage
