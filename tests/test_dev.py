import re
import sys
import tomllib
from pathlib import Path

import pytest

import dev

ROOT = dev.ROOT


class Programs:
    """Takes the place of `dev.run`: notes each command, and fails those that hold a given word."""

    def __init__(self):
        self.commands = []
        self.failing = None

    def __call__(self, program, *args):
        command = " ".join([Path(program).stem, *map(str, args)])
        self.commands.append(command)
        return int(self.failing in command.split())

    @property
    def installs(self):
        return [command for command in self.commands if " pip install " in command]


@pytest.fixture
def programs(tmp_path, monkeypatch):
    project = "[project.optional-dependencies]\ndev = []\nray = []\n"
    (tmp_path / "pyproject.toml").write_text(project, encoding="utf-8")
    (tmp_path / "constraints.txt").write_text("numpy==2.0\n", encoding="utf-8")
    (tmp_path / ".venv").mkdir()
    monkeypatch.setattr(dev, "ROOT", tmp_path)
    monkeypatch.setattr(dev, "VENV", tmp_path / ".venv")
    monkeypatch.setattr(dev, "SCRIPTS", tmp_path / ".venv" / "bin")
    monkeypatch.setattr(dev, "run", Programs())
    return dev.run


@pytest.mark.parametrize("changed", ["pyproject.toml", "constraints.txt"])
def test_installs_again_only_after_a_change(programs, tmp_path, changed):
    dev.main(["test"])
    dev.main(["lint"])
    (install,) = programs.installs
    assert install.endswith("--constraint constraints.txt -e .[dev,ray]")

    with (tmp_path / changed).open("a", encoding="utf-8") as file:
        file.write("# edited\n")
    dev.main(["test"])
    assert len(programs.installs) == 2


def test_a_failed_install_is_tried_again(programs):
    programs.failing = "pip"
    with pytest.raises(SystemExit, match="Installing failed"):
        dev.main(["test"])
    programs.failing = None
    assert dev.main(["test"]) == 0
    assert len(programs.installs) == 2


def test_pytest_gets_the_arguments_and_gives_the_status(programs):
    programs.failing = "pytest"
    assert dev.main(["test", "-k", "ppo"]) == 1
    assert programs.commands[-1] == "python -m pytest -m not interop -k ppo"


@pytest.mark.parametrize("failing", ["check", "format", "mypy", "lint-imports"])
def test_lint_runs_every_check_and_fails_if_any_does(programs, failing):
    programs.failing = failing
    assert dev.main(["lint"]) == 1
    assert programs.commands[-4:] == ["ruff check", "ruff format --check", "mypy", "lint-imports"]


def test_interop_fails_without_a_player_instead_of_skipping(programs):
    programs.failing = "interop/build.py"
    assert dev.main(["interop"]) == 1
    assert programs.commands[-1] == "python interop/build.py"


@pytest.fixture
def rig(programs, tmp_path, monkeypatch):
    """Its setup takes only an empty folder, as the real one does."""

    def run(program, *args):
        if program == "bash":
            dev.RIG.mkdir()
            (dev.RIG / "win").touch()
        return programs(program, *args)

    (tmp_path / "setup").touch()
    monkeypatch.setattr(dev, "RIG_SETUP", tmp_path / "setup")
    monkeypatch.setattr(dev, "RIG", tmp_path / "rig")
    monkeypatch.setattr(dev, "run", run)
    return programs


def test_the_rig_is_built_again_after_a_failure_or_a_change(rig):
    rig.failing = "bash"
    with pytest.raises(SystemExit, match="Building the rig failed"):
        dev.main(["windows"])
    rig.failing = None
    for setup, builds in [("", 2), ("", 2), ("# edited", 3)]:
        dev.RIG_SETUP.write_text(setup, encoding="utf-8")
        assert dev.main(["windows"]) == 0
        assert sum(each.startswith("bash") for each in rig.commands) == builds
    assert not rig.installs


def test_a_failure_on_windows_gives_the_status_and_stops_the_rig(rig):
    rig.failing = "pytest"
    assert dev.main(["windows"]) == 1
    assert rig.commands[-1] == "win --stop"


def test_every_test_that_is_listed_for_windows_exists():
    for each in dev.WINDOWS_TESTS:
        path, _, name = each.partition("::")
        assert (ROOT / path).exists()
        assert not name or f"def {name}(" in (ROOT / path).read_text(encoding="utf-8")


def test_an_old_python_is_named(programs, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 9, 18))
        with pytest.raises(SystemExit, match=r"Python 3\.11 or newer, and this is 3\.9"):
            dev.main(["test"])
    assert not programs.commands


def test_an_unknown_command_shows_the_usage_and_installs_nothing(programs, capsys):
    assert dev.main(["tset"]) == 2
    assert "python dev.py test" in capsys.readouterr().out
    assert not programs.commands


def test_every_dependency_is_pinned_for_all_systems():
    def name(requirement):
        return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0].lower())

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    # A local version, such as torch's +cpu, exists on some systems only.
    constraints = (ROOT / "constraints.txt").read_text(encoding="utf-8")
    pins = re.findall(r"^[\w.-]+==[^+\s]+$", constraints, re.MULTILINE)
    assert {name(needed) for group in groups for needed in group} <= set(map(name, pins))
