"""What the verdict says about a run's speed."""

import pytest

from tests.report.helpers import line, verdict_text, write_run


def shares(learner, actors, /, **waits):
    return {"learner_busy": learner, "actors_busy": actors, **waits}


@pytest.mark.parametrize(
    ("figures", "settings", "sentence"),
    [
        (  # 2 actors feed 38% of the learner's time, so 100% takes 5.3
            shares(0.38, 1, actors=2, learner_wait_actors=0.62, learner_wait_replay=0),
            {},
            "waited for data 62% of the time; about 5 actors would feed it",
        ),
        (shares(0.25, 1, bottleneck="actors"), {}, "data 75% of the time; about 4 actors"),
        (shares(0.95, 0.2, actors=8), {}, "The 8 actors were busy 20% of the time; 2 would do"),
        (shares(0.95, 0.2), {}, "more actors would not help"),
        (shares(0.3, 0.4, bottleneck="replay"), {}, "replay 70% of the time; try `--shards 2`"),
        (
            shares(0.3, 0.4, learner_wait_actors=0.1, learner_wait_replay=0.6, replay_busy=0.1),
            {},
            "replay 60% of the time; try `--prefetch 4`",
        ),
        (shares(0.3, 0.2, actors_wait_replay=0.8), {}, "Actors waited for replay 80%"),
        (shares(0.3, 0.3), {}, "Try a larger `--chunk-steps`"),
        (shares(0.4, 0.6), {"algo": "ppo", "max_lag": 0}, "`--max-lag 1` would let the two"),
        (shares(0.4, 0.6), {"in_process": True}, "Drop `--in-process`"),
    ],
)
def test_the_verdict_names_the_bottleneck_and_its_remedy(tmp_path, figures, settings, sentence):
    assert sentence in verdict_text(write_run(tmp_path, [line(1000, **figures)], **settings))
