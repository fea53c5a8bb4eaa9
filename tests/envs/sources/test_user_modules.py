"""A task runs on its own modules as they now are, and its record holds what ran."""

import importlib
import os
import sys

import pytest

from headrace import BadInput
from headrace.config import loader
from headrace.envs import task_files
from headrace.launch.prepare.inspecting.task_origin import load_with_origin
from tests.envs.helpers import reset_envs

ENV = """
{imports}
from tests.gym_toys import Echo

class Paying(Echo):
    def step(self, action):
        {late_imports}
        obs, _, *rest = super().step(action)
        return obs, payouts.PAY, *rest
"""


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch, tmp_path):
    """What a test imports as a user's program would is gone after it."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in str(getattr(module, "__dict__", {}).get("__file__")):
            del sys.modules[name]


def write(folder, pay, imports="import payouts", late_imports="", helper="payouts.py"):
    """Writes an env and the module that holds its reward, and returns the env's name."""
    (folder / helper).parent.mkdir(parents=True, exist_ok=True)
    folder.joinpath("paying.py").write_text(ENV.format(imports=imports, late_imports=late_imports))
    (folder / helper).write_text(f"PAY = {pay}\n")
    os.utime(folder / helper, (2e9, 2e9))  # so every edit looks the same to the bytecode cache
    return f"{folder / 'paying.py'}:Paying"


def loaded(env, **settings):
    """The reward of the env's step, and the texts in its record."""
    task, origin = load_with_origin(loader.resolve({"env": env, **settings}))
    envs, rng = reset_envs(task, 1)
    return envs.step(rng.uniform(size=(1, 1)).astype("f")).reward[0], origin.sources


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"imports": "", "late_imports": "import payouts"},
        {"imports": "from parts import payouts", "helper": "parts/payouts.py"},
        {"imports": "from . import payouts"},
        {
            "imports": "import sys; sys.path.append(__file__[:-9] + 'lib'); import payouts",
            "helper": "lib/payouts.py",
        },
    ],
)
def test_two_folders_with_the_same_names_each_run_on_their_own(tmp_path, layout):
    envs = [write(tmp_path / f"{pay}/project", pay, **layout) for pay in (1, 2)]
    assert [loaded(env)[0] for env in (*envs, *envs)] == [1, 2, 1, 2]


def test_a_module_name_is_looked_up_in_the_present_working_folder(tmp_path, monkeypatch):
    for pay in (1, 2):
        write(tmp_path / str(pay), pay)
        monkeypatch.chdir(tmp_path / str(pay))
        assert loaded("paying:Paying")[0] == pay


def test_an_edited_helper_runs_and_is_recorded(tmp_path):
    for pay in (1, 2):
        reward, sources = loaded(write(tmp_path, pay))
        assert (reward, sources["payouts.py"]) == (pay, f"PAY = {pay}\n")


def test_the_programs_own_module_of_that_name_is_not_used_and_stays(tmp_path):
    write(tmp_path / "program", 1)
    sys.path.insert(0, str(tmp_path / "program"))
    loaded(write(tmp_path / "earlier", 0, imports="import other as payouts", helper="other.py"))
    programs = importlib.import_module("payouts")
    assert loaded(write(tmp_path / "env", 2))[0] == 2
    assert importlib.reload(programs).PAY == 1


def test_a_class_from_the_program_is_recorded_as_it_was_imported(tmp_path, caplog):
    write(tmp_path, 1, imports="import imported as payouts", helper="imported.py")
    sys.path.insert(0, str(tmp_path))
    sys.modules.pop("paying", None)
    paying = importlib.import_module("paying").Paying
    loaded(paying)
    (tmp_path / "imported.py").write_text("PAY = 22\n")
    reward, sources = loaded(paying)
    assert (reward, sources["imported.py"]) == (1, "PAY = 1\n")
    assert "imported.py has been edited since this program imported it" in caplog.text
    assert loaded(f"{tmp_path / 'paying.py'}:Paying")[0] == 22


@pytest.mark.parametrize(
    "imports", ["from .. import payouts", "from carts import payouts", "from .. import *"]
)
def test_a_file_in_a_package_is_imported_there(tmp_path, imports):
    env = write(tmp_path / "carts/tasks", 3, imports, helper="../payouts.py")
    (tmp_path / "carts/__init__.py").write_text("from . import payouts\nfrom .tasks import paying")
    (tmp_path / "carts/tasks/__init__.py").touch()
    reward, sources = loaded(env)
    assert (reward, sources["carts.payouts.py"]) == (3, "PAY = 3\n")


def test_a_package_with_a_librarys_name_is_refused(tmp_path):
    with pytest.raises(BadInput, match=r"as 'json'.*Rename the folder"):
        loaded(write(tmp_path / "json", 1, "from . import payouts"))


def test_a_role_that_starts_after_an_edit_runs_the_recorded_code(tmp_path):
    _, sources = loaded(write(tmp_path, 1))
    with task_files.as_recorded(sources):
        assert loaded(write(tmp_path, 2))[0] == 1
