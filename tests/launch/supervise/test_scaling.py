from collections import Counter

from headrace.config.settings import Settings
from headrace.core.status import LearnerStatus, Totals
from headrace.launch.plan import Placement
from headrace.launch.supervise.rates import Reading
from headrace.launch.supervise.scaling import Scaler


class Model:
    """A learner that takes 400k samples/s at 4 an insert, and actors of a given speed."""

    def __init__(self, most=50):
        placement = Placement(1, 1, "gpu", 1, 0, most, f"the cores allow {most}", True)
        self.scaler = Scaler(Settings(), placement)
        self.time = 0
        self.steps = 0
        self.seconds = {"learner": Counter(), "actor": Counter()}
        self.run(1, seconds=0)

    def run(self, speed, seconds=5):
        actors = self.scaler.actors
        steps = seconds * min(100_000, actors * speed)
        self.time += seconds
        self.steps += steps
        self.seconds["learner"].update(work=steps / 1e5, actors=seconds - steps / 1e5)
        self.seconds["actor"].update(work=steps / speed, learner=actors * seconds - steps / speed)
        learner = LearnerStatus(totals=Totals(env_steps=self.steps, samples=4 * self.steps))
        seconds = {kind: spent.copy() for kind, spent in self.seconds.items()}
        return self.scaler.decide(Reading(self.time, learner, seconds, 0, actors))


def test_it_starts_what_feeds_the_learner_says_why_once_and_then_asks_for_no_more():
    model = Model()
    first = model.run(16_000)
    assert first.is_starved
    assert first.explanation == (
        "8 wanted: the learner takes 400k samples/s / 4 = 100k steps/s and an actor makes 16k, "
        "so with a fifth to spare it can use 8"
    )
    assert (model.run(16_000), model.scaler.actors) == ((False, None), 8)


def test_it_stops_at_the_limit_and_names_it():
    model = Model(most=3)
    assert model.run(16_000).explanation.endswith("it can use 8, and the cores allow 3")
    assert model.scaler.actors == 3


def test_it_says_why_it_starts_fewer_than_the_learner_can_use():
    explanation = Model().run(101_000).explanation
    assert explanation.startswith("1 wanted")
    assert explanation.endswith("it can use 2, but it hardly waits for those that it has")


def test_actors_are_ended_only_after_a_minute_with_under_half_of_them_needed():
    model = Model()
    model.run(16_000)
    counts = [(model.run(50_000), model.scaler.actors)[1] for _ in range(12)]
    assert counts == [8] * 11 + [3]
