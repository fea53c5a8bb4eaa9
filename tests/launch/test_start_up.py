"""What a command shows and starts while its env loads, and how often it loads it."""

import json
import signal
from contextlib import closing, contextmanager, suppress
from dataclasses import replace

import psutil
import pytest

from headrace.config.settings import Settings
from headrace.core.specs import transition_layout
from headrace.launch.plan import EnvInfo
from headrace.launch.prepare.inspecting import last_env_info
from headrace.monitor.display import Display
from headrace.policies.spaces import EnvSpec
from tests import toys
from tests.running import HEADRACE, has_trained, started, summary, train, training
from tests.waiting import wait_for

# It notes each load, and does not finish one while there is a file called "hold".
ENV = """
import time
from pathlib import Path

from headrace.policies.spaces import EnvSpec
from tests import toys

HERE = Path(__file__).parent


def make():
    with (HERE / "loads").open("a") as loads:
        loads.write("x")
    while (HERE / "hold").exists():
        time.sleep(0.05)
    return {env}
"""


class EditedEnv:
    """A user's env file that a test can edit, hold while it loads, and count the loads of."""

    def __init__(self, folder):
        self.folder = folder
        self.name = f"{folder / 'edited.py'}:make"
        folder.mkdir()
        (folder / "loads").touch()
        self.edit("toys.Homing()")

    def edit(self, expression):
        (self.folder / "edited.py").write_text(ENV.format(env=expression))

    @property
    def loads(self):
        return len((self.folder / "loads").read_text())

    @contextmanager
    def held_training(self, out, **settings):
        """The command, whose load of the env waits for `release`."""
        (self.folder / "hold").touch()
        with training(out, env=self.name, **settings) as job:
            yield job

    def release(self):
        (self.folder / "hold").unlink()


@pytest.fixture
def env(tmp_path):
    return EditedEnv(tmp_path / "env")


@pytest.fixture(scope="module")
def known_env(tmp_path_factory):
    """An env that has trained before."""
    folder = tmp_path_factory.mktemp("known")
    env = EditedEnv(folder / "env")
    with training(folder / "run", env=env.name, steps=1000) as job:
        job.finish()
    assert env.loads == 1
    return env


def has_ray(job):
    names = []
    for process in job.processes():
        with suppress(psutil.Error):
            names.append(process.name())
    return "gcs_server" in names


@pytest.mark.slow
def test_a_new_env_gets_a_first_line_while_it_loads_and_is_refused_with_no_ray(env, tmp_path):
    env.edit("1 / 0")
    with env.held_training(tmp_path / "run") as job:
        assert job.stdout.readline() == f"task     {env.name}, sac, seed 0\n"
        wait_for(lambda: env.loads)
        assert not has_ray(job)
        env.release()
        stdout, stderr = job.finish(2)
    assert (stdout, stderr.count("headrace: ")) == ("", 1)
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edited", "is_alike"),
    [
        ("toys.Homing()  # edited", True),
        ("type('Slower', (toys.Homing,), {'dt': 0.2})()", False),
        pytest.param("toys.Asymmetric()", False, marks=pytest.mark.exhaustive),
    ],
    ids=["the same env info", "the same sizes", "other shapes"],
)
def test_a_known_envs_learner_starts_while_it_loads_and_stays_if_the_env_is_alike(
    edited, is_alike, known_env, tmp_path
):
    known_env.edit(edited)
    before = known_env.loads
    with known_env.held_training(tmp_path, steps="1G") as job:
        learner = wait_for(lambda: job.role("actor-0") and job.role("learner"))
        known_env.release()
        wait_for(lambda: has_trained(tmp_path))
        assert (job.role("learner") == learner) == is_alike
        job.terminate()
        stdout, _ = job.finish(128 + signal.SIGTERM)
        assert job.processes() == []
    assert (stdout.count("task   "), known_env.loads - before) == (1, 1)
    assert summary(tmp_path)["restarts"]["learner"] == 0


@pytest.mark.slow
def test_a_known_env_that_no_longer_loads_is_refused_and_leaves_nothing(known_env, tmp_path):
    known_env.edit("1 / 0")
    with known_env.held_training(tmp_path / "run", steps=1000) as job:
        wait_for(lambda: job.role("learner"))
        known_env.release()
        assert "ZeroDivisionError" in job.finish(2)[1]
        assert job.processes() == []
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_settings_that_did_not_fit_a_known_env_start_no_ray(known_env, tmp_path):
    known_env.edit("toys.Homing()")
    before = known_env.loads
    with known_env.held_training(tmp_path / "run", replay_capacity="900G") as job:
        wait_for(lambda: known_env.loads > before)
        assert not has_ray(job)
        known_env.release()
        assert "GB free" in job.finish(2)[1]


def test_the_last_env_info_serves_env_args_that_differ_in_their_numbers_alone(empty_cache):
    spec = EnvSpec({"state": (3,)}, True, 1, None, None, ())
    env_info = EnvInfo(spec, transition_layout(spec), 0, 0, 1, 1, {}, False)
    settings = Settings(env="mine.py:make", env_args={"scales": {"pose": 0.5}, "terrain": "flat"})
    last_env_info.save(settings, env_info)

    def loaded(**changes):
        return last_env_info.load(replace(settings, **changes))

    assert loaded(env_args={"terrain": "flat", "scales": {"pose": 2}}, seed=3).spec == spec
    assert loaded(env_args={"scales": {"pos": 0.5}, "terrain": "flat"}) is None
    assert loaded(env_args={"scales": {"pose": 0.5}, "terrain": "rough"}) is None
    assert loaded(env="other.py:make") is None
    assert loaded(engine="lanes") is None


@pytest.mark.slow
def test_seeds_share_one_load_of_the_env(env, tmp_path):
    result = train(tmp_path / "all", env=env.name, seeds=[1, 2])
    assert [run["status"] for run in result.summary["runs"]] == ["done", "done"]
    assert env.loads == 1


@pytest.mark.slow
def test_check_shows_each_phase_on_stderr(empty_cache):
    with started([*HEADRACE, "check", "--json", f"--env={toys.named('Homing')}"]) as job:
        stdout, stderr = job.finish()
    assert json.loads(stdout)["ok"]
    places = [stderr.index(phase) for phase in ("Loading", "for step", "Checking", "Playing")]
    assert places == sorted(places)


def test_off_a_terminal_phases_are_printed_once_asked_for_from_the_present_one(capsys):
    with closing(Display()) as display:
        display.phase("env", "loading")
        display.phase("env", "lowering")
        display.announce_phases(present="env")
        display.phase("env", "checking")
        display.announce_phases(present="env")
    assert capsys.readouterr().out == "lowering...\nchecking...\n"
