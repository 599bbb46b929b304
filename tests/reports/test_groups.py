"""Which folders a name stands for, and which runs are seeds of one another."""

import shutil

import pytest

from tests.reports.folders import write_run, write_search
from tiltyard import RunError
from tiltyard.reports.groups import read_groups
from tiltyard.reports.lookup import find


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("first", "first-2", "b[1]-10", "b[1]-2", "b[1]-old", "team/third"):
        write_run(tmp_path / "results" / name, [1])
    write_search(tmp_path / "results", {}, [])
    (tmp_path / "first").mkdir()  # such as the folder of a build
    return tmp_path / "results"


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("first", ["first"]),
        ("results/first", ["first"]),
        ("results/first/Ball", ["first"]),
        ("team/third", ["third"]),
        ("b[1]", ["b[1]-2", "b[1]-10"]),
        ("results/b[1]", ["b[1]-2", "b[1]-10"]),
        ("tune", ["tune_search"]),
        ("results", ["b[1]-2", "b[1]-10", "b[1]-old", "first", "first-2", "third", "tune_search"]),
    ],
)
def test_finding(results, typed, names):
    assert [each.name for each in find(typed, results)] == names


@pytest.mark.parametrize(
    ("typed", "message"),
    [("frist", "Did you mean 'first'"), ("x" * 999, "no run"), ("\0", "no run")],
)
def test_an_unknown_run_is_an_error(results, typed, message):
    with pytest.raises(RunError, match=message):
        find(typed, results)


def test_a_search_that_has_no_ranking_yet_stands_for_its_trials(tmp_path):
    for name in ("a_00", "a_00-1", "a_best", "a_search"):
        (tmp_path / name / "run_logs").mkdir(parents=True)
    (tmp_path / "a_search/study.log").touch()
    assert [each.name for each in find("a", tmp_path)] == ["a_00", "a_00-1"]


def test_only_settings_that_bear_on_learning_part_runs(tmp_path):
    def run(name, seed, gamma=0.9, high=2):
        sampler = {"sampler_parameters": {"seed": seed, "max_value": high}}
        return write_run(
            tmp_path / name,
            own={"gamma": gamma, "keep_checkpoints": seed},
            env_settings={"seed": seed, "base_port": 5000 + seed},
            checkpoint_settings={"run_id": name, "resume": seed == 2},
            torch_settings={"device": f"cuda:{seed}"},
            environment_parameters={"mass": {"curriculum": [{"value": sampler}]}},
        )

    folders = [run("a-0", 1), run("b", 1, gamma=0.8), run("a-1", 2), run("c", 1, high=3)]
    assert [(each.name, len(each.runs)) for each in read_groups(folders)] == [
        ("a", 2),
        ("b", 1),
        ("c", 1),
    ]


def test_runs_of_unknown_settings_or_of_two_trainers_are_not_seeds(tmp_path):
    folders = [write_run(tmp_path / name / "ppo") for name in "abcd"]
    (folders[0] / "configuration.yaml").unlink()
    (folders[1] / "configuration.yaml").write_text("behaviors: [")
    (events,) = (folders[2] / "Ball").iterdir()
    shutil.move(events, events.with_name("events.out.tfevents.1.host.1.0"))
    assert [each.name for each in read_groups(folders)] == ["a/ppo", "b/ppo", "c/ppo", "d/ppo"]
