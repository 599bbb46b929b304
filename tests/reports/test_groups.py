"""Which folders a name stands for, and which runs are seeds of one another."""

import json

import pytest

from tests.reports.folders import write_run, write_search, write_seeds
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

    folders = [run("a-0", 1), run("a-2", 1, gamma=0.8), run("a-1", 2), run("a-3", 1, high=3)]
    write_seeds(*folders)
    assert [(each.name, len(each.runs)) for each in read_groups(folders)] == [
        ("a", 2),
        ("a-2", 1),
        ("a-3", 1),
    ]


def test_only_the_runs_of_one_num_runs_are_seeds(tmp_path):
    names = "before", "after", "try-1", "try-2", "a-0", "a-1", "a-2", "b-1", "b-2"
    folders = [write_run(tmp_path / name) for name in names]
    write_seeds(*folders[4:6])
    listed = {"runs": [{"run_id": f"team/b-{n}"} for n in range(3)]}  # b-0 has been deleted
    (tmp_path / "b_runs.json").write_text(json.dumps(listed))
    assert [each.name for each in read_groups(folders)] == [*names[:4], "a", "a-2", "b"]


def test_namesakes_are_told_apart_whatever_their_settings(tmp_path):
    folders = [write_run(tmp_path / name / "ppo") for name in "abc"]
    (folders[0] / "configuration.yaml").unlink()
    (folders[1] / "configuration.yaml").write_text("behaviors: [")
    assert [each.name for each in read_groups(folders)] == ["a/ppo", "b/ppo", "c/ppo"]
