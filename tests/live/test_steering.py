import json
import shutil
import time
from pathlib import Path

import gymnasium
import onnx
import pytest

import tiltyard
from tests.envs.unity.processes import python_program
from tests.live.conftest import SMALL, eventually, is_training, status_of
from tiltyard.cli.main import main
from tiltyard.config.files.reader import read_file
from tiltyard.runs.checkpoints import read_checkpoint
from tiltyard.runs.steering.endpoint import Endpoint
from tiltyard.runs.steering.requests import REQUEST, Call, NoAnswer, Request, asking
from tiltyard.runs.steering.state import State

RUN = Path("results/a")
NEVER = {"measure": "reward", "behavior": "Agent", "threshold": 1e9}
LESSONS = [
    {"name": "easy", "value": 1, "completion_criteria": NEVER},
    {"name": "hard", "value": 2},
]
PARAMETERS = {"environment_parameters": {"level": {"curriculum": LESSONS}, "wind": 0}}


def recording(seen):
    class Game(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(-1, 1, (2,))
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            seen.update(options or {})
            return self.observation_space.sample(), {}

        def step(self, action):
            return self.observation_space.sample(), 1.0, True, False, {}

    return Game


def write_config(**own):
    Path("c.json").write_text(json.dumps({"default_settings": SMALL} | own))
    return "c.json"


def test_a_run_is_seen_saved_played_and_stopped(command, capsys):
    trainer = command("train", write_config(), "--env=game:ball", "--run-id=a")
    running = eventually(lambda: (found := status_of())["steps_per_second"] and found)
    assert (running["state"], running["max_steps"]) == ("running", 10**9)
    expected = (10**9 - running["steps"]) / running["steps_per_second"]
    assert running["seconds_left"] == pytest.approx(expected)

    assert tiltyard.evaluate("a", episodes=5, quiet=True).episodes == 5
    assert onnx.load(tiltyard.export("a", "now.onnx")).graph.node
    assert not list(RUN.rglob("*.onnx")), "playing it must not save it"

    (model,) = tiltyard.save("a")
    assert read_checkpoint(model.with_suffix(".pt")).step >= running["steps"]
    assert main(["status"]) == 0
    assert "running" in capsys.readouterr().out

    assert main(["stop", "a"]) == 0
    stopped = status_of()
    assert stopped["state"] == "stopped"
    assert stopped["steps"] == read_checkpoint(RUN / "3DBall/checkpoint.pt").step
    assert trainer.wait(60) == 0
    assert not list(RUN.glob("run_logs/requests/*"))
    assert main(["stop", "a"]) == 0
    assert main(["save", "a"]) == 1


def test_a_killed_run_is_never_running(command, capsys):
    trainer = command("train", write_config(), "--env=game:ball", "--run-id=a")
    eventually(lambda: status_of()["state"] == "running")
    trainer.kill()  # and not waited for, so that it lingers as a zombie
    eventually(lambda: status_of()["state"] == "failed", seconds=10)
    assert main(["status", "a", "--json"]) == 0
    assert "killed" in json.loads(capsys.readouterr().out)["runs"][0]["error"]


@pytest.mark.parametrize(
    ("fields", "age", "state"),
    [
        ({"host": "elsewhere"}, 1, "running"),
        ({"host": "elsewhere"}, 100, "failed"),
        ({"pid_namespace": "a container's", "pid": 2**31 - 1}, 1, "running"),
        ({"pid_namespace": "a container's"}, 100, "failed"),
        ({}, 100, "running"),
        ({"process_started": 1.0}, 100, "failed"),  # its id now belongs to another process
    ],
)
def test_whether_a_silent_process_counts_as_alive(fields, age, state):
    (RUN / "run_logs").mkdir(parents=True)
    written = State(written=time.time() - age, **fields).model_dump_json()
    (RUN / "run_logs/state.json").write_text(written)
    assert status_of()["state"] == state


def test_a_run_can_be_stopped_while_it_waits_for_its_game(command, tmp_path):
    build = python_program(tmp_path / "silent", '-c "import time; time.sleep(200)"')
    flags = "--run-id=a", "--timeout-wait=200", "--torch-device=cpu"
    trainer = command("train", f"--env={build}", *flags)
    eventually(lambda: "Trying the game" in trainer.log.read_text())
    tiltyard.stop("a")
    assert trainer.wait(30) == 0


def test_failures_are_recorded_but_a_failed_start_leaves_the_earlier_state(start):
    with pytest.raises(tiltyard.ConfigError):
        tiltyard.train(env="game:nothing", run_id="a")
    assert (status_of()["state"], "nothing" in status_of()["error"]) == ("failed", True)
    assert start(max_steps=300).result().finished
    with pytest.raises(tiltyard.ConfigError):
        tiltyard.train(env="game:nothing", run_id="a", force=True)
    assert status_of()["state"] == "finished"


def test_runs_without_a_state_file_are_judged_by_their_checkpoints(start):
    start(max_steps=300).result()
    start(run_id="b")
    tiltyard.stop("b")
    for file in Path().rglob("state.json"):
        file.unlink()
    assert [each["state"] for each in tiltyard.status()["runs"]] == ["finished", "stopped"]
    assert status_of()["steps"] >= 300


def test_a_run_of_ml_agents_has_a_state(shared):
    shutil.copytree(shared / "real-files/results/ppo", RUN)
    assert status_of()["state"] in ("finished", "stopped")
    assert status_of()["steps"] > 0


def test_changes_reach_the_game_and_survive_a_resume_with_the_first_config(start):
    game = recording(seen := {})
    future = start(PARAMETERS, game)
    assert seen == {"level": 1, "wind": 0}
    changes = {"lesson": "hard", "wind": "2.5", "environment_parameters.new": 3, "max_steps": "2e9"}
    assert len(tiltyard.change("a", changes)) == 4
    eventually(lambda: seen == {"level": 2, "wind": 2.5, "new": 3})
    tiltyard.stop("a")
    assert not future.result().finished
    assert read_file(RUN / "configuration.yaml")[0]["behaviors"]["Agent"]["max_steps"] == 2 * 10**9

    seen.clear()
    start(PARAMETERS, game, resume=True)
    assert (seen, status_of()["max_steps"]) == ({"level": 2, "wind": 2.5, "new": 3}, 2 * 10**9)
    tiltyard.stop("a")

    start(PARAMETERS, game, resume=True, max_steps=3 * 10**9)
    assert (seen["wind"], status_of()["max_steps"]) == (2.5, 3 * 10**9), "a later edit wins"
    tiltyard.stop("a")
    start(PARAMETERS, game, force=True)
    assert (seen["wind"], status_of()["max_steps"]) == (0, 10**9)


@pytest.mark.parametrize("key", ["max_steps", "time_limit"])
def test_a_nearer_end_finishes_the_run(start, key):
    future = start(env="gym:CartPole-v1")
    for margin in (2, 3, 4, 8, 16, 32):  # until it has not yet been passed
        steps = status_of()["steps"]
        try:
            tiltyard.change("a", {key: steps + 2_000 * margin if key == "max_steps" else margin})
            break
        except tiltyard.ConfigError:
            continue
    assert future.result(120).finished
    assert status_of()["state"] == "finished"


def test_a_bad_change_is_refused_whole_and_training_goes_on(start):
    start(PARAMETERS, recording(seen := {}))
    for key, value, cause in [
        ("max_step", 5, "Did you mean 'max_steps'"),
        ("max_steps", "many", "must be a number"),
        ("max_steps", 1, "already at step"),
        ("max_steps", -1, "greater than or equal to 1"),
        ("time_limit", "1:30", "duration"),
        ("time_limit", 1e-9, "counts from the run's start"),
        ("lesson", 2, "from 0 to 1, or a name: easy, hard"),
        ("environment_parameters.x", "nan", "finite"),
        ("environment_parameters.x", 1e39, "environment_parameters.x"),
        ("learning_rate", 1, "cannot be set"),
    ]:
        with pytest.raises(tiltyard.ConfigError, match=cause):
            tiltyard.change("a", {"wind": 9, key: value})
    (RUN / "run_logs/requests/junk.request").write_bytes(b"\xff")
    tiltyard.save("a")
    assert is_training()
    assert seen["wind"] == 0
    assert not (RUN / "run_logs/changes.json").exists()


def test_a_change_fails_only_if_it_is_not_made(start):
    start()
    eventually(lambda: tiltyard.save("a"))
    (blocked := RUN / "run_logs/changes.json.partial").mkdir()
    with pytest.raises(tiltyard.ConfigError, match="Cannot write"):
        tiltyard.change("a", {"max_steps": 3e9})
    blocked.rmdir()

    (blocked := RUN / "3DBall/checkpoint.pt.partial").mkdir()
    assert "is in effect" in tiltyard.change("a", {"time_limit": "9h"})[-1]
    blocked.rmdir()
    tiltyard.stop("a")
    saved = read_file(RUN / "configuration.yaml")[0]
    assert saved["checkpoint_settings"]["time_limit"] == 9 * 3600
    assert (saved["behaviors"]["3DBall"]["max_steps"], status_of()["max_steps"]) == (10**9, 10**9)


def test_a_change_whose_caller_gave_up_is_not_made(tmp_path):
    with (endpoint := Endpoint(tmp_path, lambda: None)).serving():
        with pytest.raises(NoAnswer), asking(tmp_path, Request(command="set"), seconds=0.5):
            pass
        assert all(call.is_withdrawn for call, _ in endpoint.calls)
        Call(tmp_path).path(REQUEST).write_text(Request(command="save").model_dump_json())
        eventually(lambda: any(not call.is_withdrawn for call, _ in endpoint.calls.copy()))


def test_lifting_the_time_limit_leaves_the_end_to_auto(start):
    auto = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}}
    future = start({"default_settings": auto}, time_limit="9h")
    tiltyard.change("a", {"time_limit": "none"})
    tiltyard.stop("a")
    assert future.result().behaviors["3DBall"].max_steps == 10**7


def test_saving_a_forced_run_that_has_not_learned_keeps_the_earlier_one(start):
    start(max_steps=300).result()
    before = (RUN / "3DBall/checkpoint.pt").read_bytes()
    slow = SMALL | {"hyperparameters": {"buffer_size": 10**6}}
    start({"default_settings": slow}, "gym:CartPole-v1", force=True)
    with pytest.raises(tiltyard.RunError, match="nothing to save"):
        tiltyard.save("a")
    assert (RUN / "3DBall/checkpoint.pt").read_bytes() == before


def test_seeds_stop_one_by_one_or_all_together(command):
    words = write_config(), "--env=game:ball", "--run-id=a", "--num-runs=3", "--jobs=1"
    parent = command("train", *words)
    eventually(lambda: is_training("a-0"))
    tiltyard.stop("a-0")
    eventually(lambda: is_training("a-1"))
    eventually(lambda: status_of("a-1")["seconds_left"])
    (experiment,) = tiltyard.status("a")["experiments"]
    assert experiment["seconds_left"] > 1_000, "two runs of a thousand million steps"
    assert (experiment["state"], experiment["runs_left"]) == ("running", 2)
    assert tiltyard.change("a", {"max_steps": 2e9}) == [
        "a-1: behaviors.3DBall.max_steps=2000000000"
    ]
    tiltyard.stop("a")
    for found in (tiltyard.status("a"), tiltyard.status()):
        assert {x["id"]: x["state"] for x in found["runs"]} == {"a-0": "stopped", "a-1": "stopped"}
        assert [each["state"] for each in found["experiments"]] == ["stopped"]
    assert parent.wait(60) == 0


def test_a_search_is_seen_and_stopped(command):
    space = {"parameters": {"hyperparameters.beta": [0.1, 0.2]}, "method": "grid"}
    parent = command("search", write_config(search=space), "--env=game:ball", "--run-id=s")
    eventually(lambda: parent.poll() or is_training("s_00"))
    for found in (tiltyard.status("s"), tiltyard.status("s_search"), tiltyard.status()):
        assert [(each["id"], each["state"]) for each in found["runs"]] == [("s_00", "running")]
        assert [(x["id"], x["kind"]) for x in found["experiments"]] == [("s_search", "search")]
    for name in ("s", "s_00"):
        with pytest.raises(tiltyard.ConfigError, match="is a search"):
            tiltyard.change(name, {"max_steps": 2e9})
    tiltyard.stop("s")
    assert parent.wait(60) == 0
    assert [each["state"] for each in tiltyard.status("s")["runs"]] == ["stopped"]


def test_names_that_are_no_one_run(start, capsys):
    assert tiltyard.status() == {"runs": [], "experiments": []}
    for name in ("first", "second"):
        start(run_id=name, max_steps=50).result()
    with pytest.raises(tiltyard.RunError, match="Did you mean 'first'"):
        tiltyard.status("firts")
    with pytest.raises(tiltyard.RunError, match="several runs"):
        tiltyard.stop("results")
    with pytest.raises(SystemExit):
        main(["set", "first", "max_steps"])
    assert "KEY=VALUE" in capsys.readouterr().err
